//! What a job says of the files that it does not read.

use std::collections::HashSet;
use std::sync::Arc;

use lakehead_connector::Result;
use lakehead_formats::Naming;
use lakehead_store::blocking;

use super::{Memory, Poller};
use crate::chunk::Chunk;
use crate::identify::Role;
use crate::listing::Listed;

impl Poller {
    /// Of the files that were `skipped`, those in `cast` that have marks are read all the same.
    pub(super) fn skipped_by_name(
        &self,
        skipped: &[String],
        cast: &[(Listed, Role)],
    ) -> Option<String> {
        let known = cast
            .iter()
            .filter(|(file, role)| !file.is_wanted && role.id().is_some());
        let known: HashSet<_> = known.map(|(file, _)| &file.path).collect();
        let mut skipped = skipped.iter().filter(|path| !known.contains(path));
        let first = skipped.next()?;
        let others = match skipped.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        Some(format!(
            "skipped by name: {}{first}{others}. To read such files, name them with a glob.",
            self.reader.folder
        ))
    }

    pub(super) async fn why_unread(
        &self,
        file: &Listed,
        role: Role,
        chunks: &[Chunk],
        memory: &mut Memory,
    ) -> Result<Option<String>> {
        let (folder, key) = (&self.reader.folder, (file.path.clone(), file.stamp));
        if let Role::Copy(original) = role {
            return Ok(Some(format!(
                "{folder}{} is taken for a link to, or a rotation's copy of {original}, and is not read twice.",
                file.path
            )));
        }
        if !file.is_wanted || file.stamp.size == 0 {
            return Ok(None);
        }
        let rowless = match memory.learned.rowless.get(&key) {
            Some(known) => known.clone(),
            None => {
                let (reader, file) = (Arc::clone(&self.reader), file.clone());
                let found = blocking(move || reader.rowless(&file)).await?;
                memory.learned.rowless.entry(key).or_insert(found).clone()
            }
        };
        if chunks
            .first()
            .is_some_and(|other| rowless.is_unlike(&other.context.head))
        {
            return Ok(Some(format!(
                "{folder}{} has one line, which is unlike the other files' header, and has not landed. If it lacks the header, add it.",
                file.path
            )));
        }
        Ok(rowless.is_begun.then(|| self.half_written(&file.path, 1)))
    }

    pub(super) fn half_written(&self, path: &str, line: u64) -> String {
        let folder = &self.reader.folder;
        match Naming::is_compressed(path) || path.ends_with(".avro") {
            true => format!(
                "{folder}{path} is cut short, so what it has from line {line} on waits until it is whole."
            ),
            false => format!(
                "{folder}{path} ends in a record that may be half written, so that waits: from line {line} on, a \
                 line feed or a closing quote is missing. If the file is whole, set the option finished to true."
            ),
        }
    }
}
