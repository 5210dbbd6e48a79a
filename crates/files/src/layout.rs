//! All that is known of a table once it is open.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use lakehead_connector::{
    Error, ReadContext, Result, Storage, TableDefinition, TableSchema, find_field, same_name,
};
use lakehead_formats::{FileOptions, FileTable, Format, Naming, narrow_schema, widen_key};
use lakehead_table::hive::Segment;

use crate::sample::Siblings;
use crate::tree::{Candidate, Tree};

pub(crate) struct Layout {
    pub(crate) tree: Tree,
    pub(crate) table: FileTable,
    /// Whether the partition columns were found in the folders, so that more may turn up.
    pub(crate) keys_inferred: bool,
    /// The partition columns whose types were inferred.
    pub(crate) untyped_keys: Vec<String>,
    /// Whether a file such as `a.txt` is data, and not a note beside the data.
    pub(crate) takes_any_text: bool,
    pub(crate) siblings: Siblings,
    pub(crate) definition: TableDefinition,
}

impl Layout {
    pub(crate) fn schema(&self) -> &TableSchema {
        &self.table.schema
    }

    /// Whether a file is one of the table's. One that may hold its rows, and cannot be read, is an error.
    pub(crate) fn takes(&self, file: &Candidate, cx: &ReadContext) -> Result<bool> {
        self.takes_as(self.table.format, file, cx)
    }

    /// The same in a partition whose files have this `format`.
    pub(crate) fn takes_as(
        &self,
        format: Format,
        file: &Candidate,
        cx: &ReadContext,
    ) -> Result<bool> {
        let path = &file.path;
        let is_chosen = self.tree.root.format.is_some();
        match file.naming {
            Naming::Says(said) if said.mixes_with(format) => return Ok(true),
            Naming::Text if self.takes_any_text && format.is_text() => return Ok(true),
            // Its first bytes will tell.
            Naming::Silent => return Ok(true),
            Naming::Unknown if !format.is_text() => return Ok(true),
            Naming::Other => return Ok(false),
            Naming::Text if !format.is_text() => return Ok(false),
            Naming::Says(_) | Naming::Text if is_chosen || Naming::is_note(file.name()) => {}
            Naming::Says(_) | Naming::Text | Naming::Doubtful | Naming::Unknown => {
                return Err(Error::invalid(format!(
                    "{path} may hold data, and is not named as the table's {format} files are. Rename or \
                     move it, or choose files with a glob such as '*.{}'.",
                    format.to_string().to_lowercase()
                )));
            }
        }
        cx.warn(format!(
            "skipped {path}: the table's files are {format}. The option format chooses others."
        ));
        Ok(false)
    }

    /// The table as it is read in a partition that has a `storage` of its own.
    pub(crate) fn stored_as(&self, storage: &Storage) -> Result<FileTable> {
        let mut options = self
            .definition
            .options
            .clone()
            .only(|option| !FileOptions::TEXT_OPTIONS.contains(&option));
        options.extend(&storage.options);
        let format = Format::named(&storage.format).ok_or_else(|| {
            Error::unsupported(format!(
                "it is stored as {}, which Lakehead does not read.",
                storage.format
            ))
            .with_hint("Rewrite it as Parquet, or filter it out.")
        })?;
        Ok(FileTable {
            format,
            options: FileOptions::new(&options)?,
            ..self.table.clone()
        })
    }

    /// Checks that the folders in one listing name the column `key`, with values of its type.
    pub(crate) fn check_level(&self, key: &FieldRef, folders: &[(Segment, String)]) -> Result<()> {
        if let Some((_, path)) = folders
            .iter()
            .find(|(segment, _)| !same_name(&segment.key, key.name()))
        {
            return Err(self.out_of_order(path));
        }
        if !self.untyped_keys.contains(key.name()) {
            return Ok(());
        }
        let wider = widen_key(
            key.data_type(),
            folders.iter().filter_map(|(segment, _)| segment.evidence()),
        );
        if wider == *key.data_type() {
            return Ok(());
        }
        let is_misfit = |(segment, _): &&(Segment, String)| {
            widen_key(key.data_type(), segment.evidence().into_iter()) != *key.data_type()
        };
        let path = folders.iter().find(is_misfit).map_or("", |(_, path)| path);
        let wider = self.schema().clone().with_column(key.name(), wider);
        Err(narrow_schema(
            wider,
            &format!(
                "{path}: the partition column {} needs a wider type",
                key.name()
            ),
        ))
    }

    /// The error for data in the folder `path`, which names a partition column below the last known one.
    pub(crate) fn deeper_key(&self, segment: &Segment, path: &str) -> Error {
        let schema = self.schema();
        if find_field(schema.keys(), &segment.key).is_some() {
            return self.out_of_order(path);
        }
        let column = find_field(schema.columns().fields(), &segment.key).map(|(_, field)| field);
        let name = column.map_or(&segment.key, |field| field.name());
        let data_type = match column {
            Some(declared) if !self.table.inferred => declared.data_type().clone(),
            _ => or_text(widen_key(&DataType::Null, segment.evidence().into_iter())),
        };
        match with_key(schema.clone(), name, data_type) {
            Ok(wider) => narrow_schema(
                wider,
                &format!("{path}: the partition column {name} is new"),
            ),
            Err(error) => error.at(path),
        }
    }

    fn out_of_order(&self, path: &str) -> Error {
        let keys: String = self
            .schema()
            .keys()
            .iter()
            .map(|key| format!("{}=…/", key.name()))
            .collect();
        Error::invalid(format!(
            "the keys of {path} are out of order: the table's folders are {keys}. \
             Move that folder, or choose folders with a glob."
        ))
    }
}

/// A partition column that has shown nothing but nulls is text.
pub(crate) fn or_text(key_type: DataType) -> DataType {
    if key_type.is_null() {
        DataType::Utf8View
    } else {
        key_type
    }
}

/// `schema` with one more partition column. If it has a column of that name, that keeps its place.
pub(crate) fn with_key(
    schema: TableSchema,
    name: &str,
    data_type: DataType,
) -> Result<TableSchema> {
    let mut columns = schema.columns().fields().to_vec();
    let found = find_field(schema.columns().fields(), name);
    let name = found.map_or(name, |(_, field)| field.name());
    let key = Arc::new(arrow::datatypes::Field::new(name, data_type, true));
    match found {
        Some((position, _)) => columns[position] = key,
        None => columns.push(key),
    }
    let keys = schema
        .keys()
        .iter()
        .map(|key| key.name().as_str())
        .chain([name]);
    Ok(TableSchema::new(columns)
        .partitioned_by(keys)?
        .provisional(schema.is_provisional()))
}
