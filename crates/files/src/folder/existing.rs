//! What a write must know of the data that is there already.

use arrow::datatypes::{FieldRef, Fields};
use lakehead_connector::{
    Error, ReadContext, Result, TableDefinition, WriteMode, WriteRequest, find_field, same_name,
    type_name,
};
use lakehead_formats::{FileOptions, FileSchema, Format, Naming};

use crate::sample::{self, Sample};
use crate::tree::Tree;

/// A sample of a table that is about to be written.
pub(super) struct Existing(pub(super) Sample);

impl Existing {
    /// What the names of its files show.
    pub(super) async fn by_names(tree: &Tree, cx: &ReadContext) -> Result<Self> {
        sample::descend(tree, None, cx).await.map(Self)
    }

    /// Goes by what a catalog says of `table`, whose partitions may each be stored otherwise. Refuses a request that this rules out.
    pub(super) fn described(
        table: &TableDefinition,
        format: Format,
        request: &WriteRequest,
    ) -> Result<Self> {
        let refuse = |problem: String, hint| {
            Err(Error::invalid(format!("{} {problem}.", table.location)).with_hint(hint))
        };
        let (declared, keys) = (lakehead_table::declared(table)?, request.schema.keys());
        if keys.len() != declared.keys().len()
            || keys
                .iter()
                .zip(declared.keys())
                .any(|(a, b)| !same_name(a.name(), b.name()))
        {
            return refuse(
                "has other partition columns than the new rows".to_owned(),
                "DESCRIBE shows them.",
            );
        }
        let (file, stored) = (
            FileSchema::new(format, declared.data_columns()),
            request.schema.data_columns(),
        );
        if let Some(column) = stored
            .iter()
            .find(|column| find_field(&file.columns, column.name()).is_none())
        {
            return refuse(
                format!("has no column {} in its catalog", column.name()),
                "Add it there, or leave it out.",
            );
        }
        // Hive finds the columns of text by their positions.
        if let Some(column) = file
            .columns
            .iter()
            .find(|column| format == Format::Csv && find_field(&stored, column.name()).is_none())
        {
            return refuse(
                format!("has the column {}, which the new rows lack", column.name()),
                "Give it, if only as null.",
            );
        }
        if let Some((column, theirs)) = stored.iter().find_map(|column| {
            Some((
                column,
                find_field(&file.columns, column.name())?.1.data_type(),
            ))
            .filter(|(column, theirs)| type_name(column.data_type()) != type_name(theirs))
        }) {
            return refuse(
                format!(
                    "has the column {} as {}, and the new rows as {}",
                    column.name(),
                    type_name(theirs),
                    type_name(column.data_type())
                ),
                "Cast it.",
            );
        }
        let mut sample = Sample::default();
        sample.schema = Some(file);
        Ok(Self(sample))
    }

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
            .map(|key| key.name().as_str())
            .collect();
        if theirs.len() != ours.len() || !theirs.iter().zip(&ours).all(|(a, b)| same_name(a, b)) {
            let (theirs, ours) = (theirs.join(", "), ours.join(", "));
            return refuse(format!(
                "is partitioned by ({theirs}), and the new rows by ({ours}). Use its partition columns, or another folder."
            ));
        }
        let Some(file) = &existing.0.schema else {
            return Ok(existing);
        };
        if let Some(format) = format.filter(|named| !named.mixes_with(file.format)) {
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

    /// Whether its files could not stay beside new ones of this `format`, with these `columns`.
    pub(super) async fn clashes_with(
        &self,
        format: Format,
        columns: &Fields,
        tree: &Tree,
        options: &FileOptions,
        cx: &ReadContext,
    ) -> bool {
        // A table that cannot be read can still be replaced.
        self.format().is_some_and(|old| !old.mixes_with(format))
            || sample::descend(tree, Some(options), cx)
                .await
                .is_ok_and(|sample| {
                    sample
                        .schema
                        .is_some_and(|file| file.clash(columns).is_some())
                })
    }

    /// `columns` in the order that the table's files have them, for tools that match by position.
    pub(super) fn ordered(&self, columns: &Fields) -> Fields {
        let position = |column: &FieldRef| {
            Some(find_field(&self.0.schema.as_ref()?.columns, column.name())?.0)
        };
        let mut columns = columns.to_vec();
        columns.sort_by_key(|column| position(column).unwrap_or(usize::MAX));
        columns.into()
    }

    pub(super) fn format(&self) -> Option<Format> {
        match (&self.0.schema, self.0.naming) {
            (Some(file), _) => Some(file.format),
            (None, Some(Naming::Says(format))) => Some(format),
            _ => None,
        }
    }
}
