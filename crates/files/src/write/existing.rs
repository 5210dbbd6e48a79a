//! What a write must know of the data that is there already.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{FieldRef, Fields};
use lakehead_connector::{
    Error, ReadContext, Result, WriteMode, WriteRequest, same_name, type_name,
};
use lakehead_formats::{FileOptions, Format, Naming};

use super::task::StagedFile;
use crate::hive::{self, Segment};
use crate::sample::{self, Sample};
use crate::tree::{Candidate, Frontier, Tree};

/// The values of the keys above a folder, as Lakehead would spell them.
type Prefix = Vec<Option<String>>;

/// A sample of a table that is about to be written.
pub(super) struct Existing(Sample);

impl Existing {
    /// Refuses a request that the table's data rules out. `format` is the one that was asked for.
    pub(super) async fn check(
        tree: &Tree,
        request: &WriteRequest,
        format: Option<Format>,
        options: &FileOptions,
        cx: &ReadContext,
    ) -> Result<Self> {
        let refuse =
            |problem: String| Err(Error::invalid(format!("{} {problem}", tree.root.folder)));
        let keeps_rows = matches!(
            request.mode,
            WriteMode::Append | WriteMode::ReplacePartitions
        );
        let existing = Self(sample::descend(tree, keeps_rows.then_some(options), cx).await?);
        if tree.follows_spark() {
            return refuse("belongs to a Spark stream, whose log would hide new files. Write to another folder.".into());
        }
        if existing.0.naming.is_none() {
            return Ok(existing);
        }
        if request.mode == WriteMode::Create {
            return refuse(
                "has data already. Set the option mode to append, replace_partitions or replace."
                    .into(),
            );
        }
        let theirs: Vec<_> = existing
            .0
            .keys
            .0
            .iter()
            .map(|(name, _)| name.as_str())
            .collect();
        let ours: Vec<_> = request
            .schema
            .keys()
            .iter()
            .map(|it| it.name().as_str())
            .collect();
        if theirs.len() != ours.len() || !theirs.iter().zip(&ours).all(|(a, b)| same_name(a, b)) {
            let (theirs, ours) = (theirs.join(", "), ours.join(", "));
            return refuse(format!(
                "is partitioned by ({theirs}), and the new rows by ({ours}). Use its keys, or another folder."
            ));
        }
        let Some(file) = &existing.0.schema else {
            return Ok(existing);
        };
        if let Some(format) = format.filter(|it| !it.mixes_with(file.format)) {
            return refuse(format!(
                "holds {}, which cannot mix with {format}. Write that, or replace it all.",
                file.format
            ));
        }
        let stored: Fields = request
            .schema
            .columns()
            .fields()
            .iter()
            .filter(|it| !request.schema.is_key(it.name()))
            .cloned()
            .collect();
        match file.clash(&stored) {
            Some((column, theirs)) => refuse(format!(
                "has the column {} as {}, and the new rows as {}. Cast it.",
                column.name(),
                type_name(theirs),
                type_name(column.data_type())
            )),
            None => Ok(existing),
        }
    }

    pub(super) fn format(&self) -> Option<Format> {
        match (&self.0.schema, self.0.naming) {
            (Some(file), _) => Some(file.format),
            (None, Some(Naming::Says(format))) => Some(format),
            _ => None,
        }
    }

    /// The files that give way to `written`, which are in `format`.
    pub(super) async fn replaced(
        &self,
        tree: &Tree,
        request: &WriteRequest,
        written: &[StagedFile],
        format: Format,
        cx: &ReadContext,
    ) -> Result<Vec<String>> {
        let keys = match request.mode {
            WriteMode::Replace => &[][..],
            WriteMode::ReplacePartitions => request.schema.keys(),
            _ => return Ok(Vec::new()),
        };
        let prefixes = written
            .iter()
            .flat_map(|it| (0..=keys.len()).map(|depth| &it.place.values[..depth]));
        let prefixes: HashSet<&[_]> = prefixes.chain([&[][..]]).collect();
        let (mut frontier, mut replaced) = (Frontier::<Prefix>::new(), Vec::new());
        frontier.prepend(vec![(tree.root.folder.clone(), Vec::new())]);
        while let Some(round) = frontier.next(tree, |it| it.len() == keys.len(), cx).await? {
            let mut deeper = Vec::new();
            for (prefix, listing) in round {
                // A file above the last level belongs to the partition that is null from there on.
                let mut values = prefix.clone();
                values.resize(keys.len(), None);
                if prefixes.contains(&values[..]) {
                    replaced.extend(
                        listing
                            .files
                            .into_iter()
                            .filter(|it| self.is_data(it, format))
                            .map(|it| it.path),
                    );
                }
                deeper.extend(
                    listing
                        .folders
                        .into_iter()
                        .map(|path| (path, prefix.clone())),
                );
                for (segment, path) in listing.partitions {
                    let below = match keys.get(prefix.len()) {
                        Some(key) => {
                            respelled(&segment, key).map(|value| [&prefix[..], &[value]].concat())
                        }
                        None => Some(prefix.clone()),
                    };
                    deeper.extend(
                        below
                            .filter(|it| prefixes.contains(&it[..]))
                            .map(|it| (path, it)),
                    );
                }
            }
            frontier.prepend(deeper);
        }
        Ok(replaced)
    }

    /// Whether a file is data of the table as it is or as it will be, and not a note beside it.
    fn is_data(&self, file: &Candidate, format: Format) -> bool {
        match file.naming {
            Naming::Says(said) => {
                said.mixes_with(format) || self.format().is_some_and(|it| it.mixes_with(said))
            }
            Naming::Text => self.0.naming == Some(Naming::Text),
            Naming::Silent => true,
            Naming::Other => false,
        }
    }
}

/// A folder's value as Lakehead would spell it, so that `day=06` is found as `6`. `None` if it is
/// no value of `key`.
fn respelled(segment: &Segment, key: &FieldRef) -> Option<Option<String>> {
    let text = Some(segment)
        .filter(|it| same_name(&it.key, key.name()))?
        .value(key.data_type());
    let column: ArrayRef = Arc::new(StringArray::from(vec![text]));
    let value = hive::spell(key, &cast(&column, key.data_type()).ok()?, 0).ok()?;
    (value.is_some() == text.is_some()).then_some(value)
}
