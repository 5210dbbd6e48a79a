//! What a write must know of the data that is there already.

use std::collections::HashSet;

use arrow::datatypes::{FieldRef, Fields};
use lakehead_connector::{
    Error, Partition, ReadContext, Result, WriteMode, WriteRequest, find_field, same_name,
    type_name,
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
                "has data already. Set the option mode to append, replace_partitions or replace, as in OPTIONS (mode 'append')."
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
        let stored = request.schema.data_columns();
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

    /// `columns` in the order that the table's files have them, for tools that match by position.
    pub(super) fn ordered(&self, columns: &Fields) -> Fields {
        let position =
            |it: &FieldRef| Some(find_field(&self.0.schema.as_ref()?.columns, it.name())?.0);
        let mut columns = columns.to_vec();
        columns.sort_by_key(|it| position(it).unwrap_or(usize::MAX));
        columns.into()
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
                    let mut below = prefix.clone();
                    below.extend(
                        keys.get(prefix.len())
                            .map(|key| respelled(&segment, key, &path))
                            .transpose()?,
                    );
                    deeper.extend(prefixes.contains(&below[..]).then_some((path, below)));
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

/// A folder's value as Lakehead would spell it, so that `day=06` is found as `6`. A folder that is
/// no value of `key` shows that the table's key has another type, in which those two may differ.
fn respelled(segment: &Segment, key: &FieldRef, path: &str) -> Result<Option<String>> {
    if !same_name(&segment.key, key.name()) {
        return Err(Error::invalid(format!(
            "{path} is out of order: the key there is {}. Move it.",
            key.name()
        )));
    }
    let values = vec![segment.value(key.data_type()).map(str::to_owned)];
    let partition = [Partition::new(values).with_location(path.to_owned())];
    hive::spell(
        key,
        Partition::to_columns(&partition, std::slice::from_ref(key))?.column(0),
        0,
    )
}
