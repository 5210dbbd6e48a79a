//! How one job's rows become a table's files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use lakehead_connector::{
    Error, FieldIndex, Partition, Result, TableSchema, Value, find_field, type_name,
};
use lakehead_formats::{FileEncoder, Format, normalize};
use lakehead_store::Access;
use serde::{Deserialize, Serialize};

use crate::partitioning::Transform;
use crate::partitioning::{Partitioning, spell_hidden};
use crate::{Checker, Rules, TableLocation, Values, hive};

/// S3's limit on a key, less what a file's name takes. Disks allow more, but tables get copied.
const MAX_FOLDER_BYTES: usize = 1024 - 80;

/// All that a task must know to write a table's files. It may be sent to another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    /// The table's folder.
    pub root: String,
    /// The way to its store.
    pub access: Access,
    /// The table's columns, once the files are committed.
    pub schema: TableSchema,
    /// The same, under the names that files and folders have for them.
    pub stored: TableSchema,
    /// Their partitions, unless the names of their folders tell those.
    pub partitioning: Option<Partitioning>,
    /// Encodes the stored columns, less any whose values are in the names of folders.
    pub encoder: FileEncoder,
    /// Where the files go.
    pub placement: Placement,
    /// What each row must meet.
    pub rules: Rules,
    /// Whether the table's present files could not stay beside these.
    pub redefines: bool,
    /// Whether the types come from a stream's records. A table that is made for them may widen later.
    pub is_inferred: bool,
}

/// Where a task puts its files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Placement {
    /// In their partitions' folders. They have statistics, and no reader sees them before the
    /// metadata names them.
    InPlace {
        /// The folders by which a table that is yet to be made is known. A task puts a hidden
        /// file in each, or its own files would be read as a plain folder of Parquet.
        marks: Vec<String>,
    },
    /// Out of sight, until the commit moves them.
    Staged {
        /// Each try of a task has a folder in this one.
        folder: String,
        /// Whether a job with no rows leaves a file that has only the columns.
        keeps_columns: bool,
    },
}

/// A partition, and its folder below the table's.
#[derive(Debug, Default)]
pub(crate) struct Place {
    pub(crate) values: Values,
    pub(crate) folder: String,
}

impl Layout {
    /// Parquet files in place, for a table with no rules. `stored` may have field ids as metadata.
    pub fn in_place(
        location: &TableLocation,
        schema: &TableSchema,
        stored: &TableSchema,
        partitioning: Option<Partitioning>,
    ) -> Result<Self> {
        let columns = match partitioning {
            Some(_) => stored.columns().fields().clone(),
            None => stored.data_columns(),
        };
        let encoder =
            FileEncoder::new(Format::Parquet, &columns, &location.files)?.with_field_ids(&columns);
        let keys = stored.keys().iter().map(|key| key.name());
        Ok(Self {
            root: location.root.clone(),
            access: location.files.access.clone(),
            schema: schema.clone(),
            stored: TableSchema::new(normalize(stored.columns().fields())).partitioned_by(keys)?,
            partitioning,
            encoder,
            placement: Placement::InPlace { marks: Vec::new() },
            rules: Rules::default(),
            redefines: false,
            is_inferred: false,
        })
    }

    /// `rows` as the table will give them back, unless they break one of the rules that `checker` has.
    pub fn admit(&self, rows: &RecordBatch, checker: &Checker) -> Result<RecordBatch> {
        let rows = self.fit(rows)?;
        checker.check(&rows).map(|()| rows)
    }

    /// The same for rows whose primary keys are to be deleted. Only those are kept of them.
    pub fn admit_keys(&self, rows: &RecordBatch, checker: &Checker) -> Result<RecordBatch> {
        let keys = self.fit_keys(rows)?;
        checker.check_keys(&keys).map(|()| keys)
    }

    /// The schema that asks a new table for this layout. It has the hidden levels that are plain columns among its partition columns.
    pub(crate) fn as_requested(&self) -> Result<TableSchema> {
        let Some(partitioning) = &self.partitioning else {
            return Ok(self.schema.clone());
        };
        let terms = partitioning.terms(&self.schema, &self.stored).into_iter();
        self.schema.clone().partitioned_by(
            terms
                .filter(|term| term.transform == Transform::Identity)
                .map(|term| term.column),
        )
    }

    /// The same for a table with this primary key, if it has one. A key that no table can have is refused.
    pub fn with_primary_key(mut self, names: &[String]) -> Result<Self> {
        let (columns, mut key, mut stored) =
            (self.schema.columns().fields(), Vec::new(), Vec::new());
        for name in names {
            let refusal = |problem: &str| {
                Error::invalid(format!("the primary key has the column {name}, {problem}."))
            };
            let (position, column) = find_field(columns, name).ok_or_else(|| {
                let known = Vec::from_iter(columns.iter().map(|column| column.name().as_str()));
                refusal("which the rows lack").with_hint(format!("They have {}.", known.join(", ")))
            })?;
            if column.data_type().is_nested() || column.data_type().is_floating() {
                return Err(
                    refusal(&format!("which is {}", type_name(column.data_type()))).with_hint(
                        "Use whole numbers, decimals, text, bytes, dates or timestamps.",
                    ),
                );
            }
            if key.contains(column.name()) {
                return Err(refusal("and has it twice"));
            }
            key.push(column.name().clone());
            stored.push(self.stored.columns().field(position).name().clone());
        }
        (self.rules.primary_key, self.encoder) = (key, self.encoder.with_bloom_filters(stored));
        Ok(self)
    }

    /// Whether its table has a primary key.
    pub fn has_primary_key(&self) -> bool {
        !self.rules.primary_key.is_empty()
    }

    /// The positions among its columns of those of the primary key.
    pub fn key_positions(&self) -> Vec<usize> {
        let position = |name: &String| self.schema.columns().index_of(name).ok();
        self.rules.primary_key.iter().filter_map(position).collect()
    }

    /// The partitions of rows that [fit](Layout::fit), each with the positions of its rows, in the order
    /// of their first. Values that the table cannot have are refused.
    pub fn partitions(&self, rows: &RecordBatch) -> Result<Vec<(Values, Vec<usize>)>> {
        let keys = self.partition_columns(rows)?;
        let spell = |members: Vec<usize>| Ok((self.place_of(&keys, members[0])?.values, members));
        alike(&keys, rows.num_rows())?
            .into_iter()
            .map(spell)
            .collect()
    }

    /// The values that part `rows`, which have its columns in order: those of its partition columns, and of any hidden levels.
    pub(crate) fn partition_columns(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let key = |key: &FieldRef| {
            Ok(Arc::clone(
                rows.column(self.schema.columns().index_of(key.name())?),
            ))
        };
        let mut columns: Vec<_> = self.schema.keys().iter().map(key).collect::<Result<_>>()?;
        if let Some(partitioning) = &self.partitioning {
            columns.extend(partitioning.hidden_columns(
                rows,
                &self.stored,
                self.encoder.schema(),
            )?);
        }
        Ok(columns)
    }

    /// The partition with these values, which another writer may have spelled otherwise.
    pub(crate) fn place_named(&self, values: &Values) -> Result<Place> {
        if let Some(partitioning) = &self.partitioning {
            let folder = partitioning.folder(values, self.schema.keys().len());
            return Ok(Place {
                values: values.clone(),
                folder,
            });
        }
        let keys = Partition::to_columns(&[Partition::new(values.clone())], self.schema.keys())?;
        self.place_of(keys.columns(), 0)
    }

    /// The partition of one row, given its [values](Self::partition_columns).
    pub(crate) fn place_of(&self, keys: &[ArrayRef], row: usize) -> Result<Place> {
        let named = self.schema.keys().iter().zip(keys);
        let mut values: Values = named
            .map(|(key, column)| hive::spell(key, column, row))
            .collect::<Result<_>>()?;
        if let Some(partitioning) = &self.partitioning {
            let hidden = &keys[values.len()..];
            values.extend(partitioning.mark.clone().map(Some));
            for column in hidden {
                values.extend(
                    Value::from_column(&column.slice(row, 1))?
                        .iter()
                        .map(spell_hidden),
                );
            }
            return self.place_named(&values);
        }
        let folder = hive::folder(self.stored.keys(), &values)?;
        if self.root.len() + folder.len() > MAX_FOLDER_BYTES {
            return Err(
                Error::invalid(format!("the path of the partition {folder} is too long."))
                    .with_hint("Use shorter values."),
            );
        }
        if matches!(self.placement, Placement::InPlace { .. }) {
            for (key, value) in self.schema.keys().iter().zip(&mut values) {
                *value = value
                    .take()
                    .map(|text| for_metadata(key, text))
                    .transpose()?;
            }
        }
        Ok(Place { values, folder })
    }

    /// Refuses to let files that were `written` in another layout join a table that now has this one.
    pub fn check_takes(&self, written: &Self) -> Result<()> {
        check_holds(
            self.schema.columns().fields(),
            written.schema.columns().fields(),
        )?;
        let is_same = self.rules == written.rules
            && self.stored.keys() == written.stored.keys()
            && self.partitioning == written.partitioning
            && stores_alike([self, written].map(|layout| {
                [&layout.schema, &layout.stored].map(|schema| schema.columns().fields())
            }))
            && self.encoder.format().mixes_with(written.encoder.format())
            && check_holds(
                self.stored.columns().fields(),
                written.stored.columns().fields(),
            )
            .is_ok();
        is_same.then_some(()).ok_or_else(|| redefined(&self.root))
    }
}

/// The error for files that no longer fit the table at `root`.
pub(crate) fn redefined(root: &str) -> Error {
    Error::conflict(format!(
        "another writer has changed the definition of {root}."
    ))
    .with_hint("Nothing was written. Run it again.")
}

/// Whether each name that two sets of fields share has one stored name in both. Each is given under both kinds of name.
fn stores_alike([[known, known_stored], [own, own_stored]]: [[&Fields; 2]; 2]) -> bool {
    let index = FieldIndex::new(known);
    own.iter().zip(own_stored).all(|(field, stored)| {
        index.find(field.name()).is_none_or(|(position, theirs)| {
            let within =
                [theirs, &known_stored[position], field, stored].map(|field| fields_within(field));
            known_stored[position].name() == stored.name()
                && stores_alike([[&within[0], &within[1]], [&within[2], &within[3]]])
        })
    })
}

/// The fields of a struct, of the struct that a list holds, or of a map's entries.
pub(crate) fn fields_within(field: &Field) -> Fields {
    match field.data_type() {
        DataType::Struct(fields) => fields.clone(),
        DataType::List(inner) | DataType::Map(inner, _) => fields_within(inner),
        _ => Fields::empty(),
    }
}

/// Refuses columns that a `table` lacks, or has in other types.
pub fn check_holds(table: &Fields, columns: &Fields) -> Result<()> {
    let (table, shown) = (FieldIndex::new(table), |field: &Field| {
        format!("{} {}", field.name(), type_name(field.data_type()))
    });
    columns
        .iter()
        .try_for_each(|ours| match table.find(ours.name()) {
            Some((_, theirs)) if holds(theirs, ours) => Ok(()),
            Some((_, theirs)) => Err(Error::invalid(format!(
                "the table has the column {}, not {}.",
                shown(theirs),
                shown(ours)
            ))
            .with_hint("Use the table's type.")),
            None => Err(Error::invalid(format!(
                "the table no longer has the column {}.",
                ours.name()
            ))
            .with_hint("Run it again.")),
        })
}

/// The rows that share each value of `keys`, in the order of their first.
fn alike(keys: &[ArrayRef], rows: usize) -> Result<Vec<Vec<usize>>> {
    if keys.is_empty() {
        return Ok(Vec::from_iter((rows > 0).then(|| (0..rows).collect())));
    }
    let fields = keys
        .iter()
        .map(|key| SortField::new(key.data_type().clone()));
    let encoded = RowConverter::new(fields.collect())?.convert_columns(keys)?;
    let mut positions = HashMap::<_, _, foldhash::fast::RandomState>::default();
    let mut members = Vec::<Vec<usize>>::new();
    for (row, key) in encoded.iter().enumerate() {
        let position = *positions.entry(key).or_insert(members.len());
        members.resize_with(members.len().max(position + 1), Vec::new);
        members[position].push(row);
    }
    Ok(members)
}

/// Those of `columns` that have these `names`, in that order.
pub fn columns_named(columns: &Schema, names: &[String]) -> Result<SchemaRef> {
    let positions = names.iter().map(|name| columns.index_of(name));
    Ok(Arc::new(
        columns.project(&positions.collect::<Result<Vec<_>, _>>()?)?,
    ))
}

/// Metadata spells a value as a folder does, except for an instant and an infinity.
fn for_metadata(key: &Field, text: String) -> Result<String> {
    match key.data_type() {
        time if time.is_temporal() && (text.find('-') != Some(4) || text.starts_with("0000")) => {
            Err(Error::invalid(format!(
                "the partition column {} holds {text}, and the table takes only the years 1 to 9999.",
                key.name()
            ))
            .with_hint("Fix the value."))
        }
        float if float.is_floating() => Ok(text.replace("inf", "Infinity")),
        DataType::Timestamp(_, Some(_)) => Ok(text.replace(' ', "T").replace("+00:00", "Z")),
        _ => Ok(text),
    }
}

/// Whether `wide` is `narrow`, but for further fields within it and for their order.
pub(crate) fn holds(wide: &Field, narrow: &Field) -> bool {
    use DataType::*;
    wide.name() == narrow.name()
        && match (wide.data_type(), narrow.data_type()) {
            (Struct(wide), Struct(narrow)) => {
                let wide = FieldIndex::new(wide);
                narrow.iter().all(|field| {
                    wide.find(field.name())
                        .is_some_and(|(_, other)| holds(other, field))
                })
            }
            (List(wide), List(narrow)) | (Map(wide, _), Map(narrow, _)) => holds(wide, narrow),
            (wide, narrow) => wide == narrow,
        }
}
