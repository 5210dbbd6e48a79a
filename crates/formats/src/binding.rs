//! Where each column of a scan comes from in one file.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use lakehead_connector::{
    Error, Predicate, ROW_ID, ReadContext, Result, Statistics, TableSchema, Value, Zone, type_name,
};

use crate::field_ids::called_as;
use crate::fixes::Fixes;
use crate::schema::is_finer;
use crate::split::narrow_schema;
use crate::types::{can_read, conform, counterpart, counterparts, keeps_order};
use crate::{FileSchema, FileSplit};

/// Where a column's values come from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// The partition column at this level.
    Key(usize),
    /// The file's column at this position.
    Stored(usize),
    /// The row's position, which the decoder puts in last.
    Position,
    /// Nowhere: the file lacks the column, so it is null unless the split implies a value.
    Missing,
}

/// A split's scan, matched to the columns that its file turned out to have.
pub(crate) struct Binding {
    split: Arc<FileSplit>,
    file_columns: Fields,
    fixes: Fixes,
    /// That of each of the table's columns, by its name.
    by_name: HashMap<String, Origin>,
    /// One for each column of the scan.
    origins: Vec<Origin>,
    /// The positions in the file of the columns to read, in order, and the scan's column for each.
    stored: Vec<usize>,
    targets: HashMap<usize, FieldRef>,
    /// The scan's, and those of the hints as they were when the file was opened.
    predicates: Vec<Predicate>,
}

impl Binding {
    /// Matches columns by name. If the file's names are `made_up`, as Hive's `_col0` is, and the
    /// table's were declared, it matches them by position.
    pub(crate) fn new(
        split: &Arc<FileSplit>,
        file: &FileSchema,
        made_up: bool,
        cx: &ReadContext,
    ) -> Result<Self> {
        let (scan, table) = (&split.scan, &split.scan.table);
        if table.inferred {
            let wider = scan.widen(table.schema.clone(), file);
            let known = table.schema.columns().fields();
            if wider.columns().fields() != known {
                let changed = wider
                    .columns()
                    .fields()
                    .iter()
                    .find(|field| !known[..].contains(field));
                let name = changed.map_or("", |field| field.name());
                return Err(narrow_schema(
                    wider.clone(),
                    &format!("its column {name} is new or wider"),
                ));
            }
        }
        let shares_a_name = |column: &FieldRef| {
            table
                .schema
                .columns()
                .fields()
                .find(column.name())
                .is_some()
        };
        let mut binding = Self {
            split: Arc::clone(split),
            file_columns: file.columns.clone(),
            fixes: file.fixes.clone(),
            by_name: origins(
                &table.schema,
                &file.columns,
                made_up && !table.inferred && !file.columns.iter().any(shares_a_name),
            ),
            origins: Vec::new(),
            stored: Vec::new(),
            targets: HashMap::new(),
            predicates: cx.hints().predicates(),
        };
        for column in scan.columns.fields() {
            let origin = binding.origin(column.name());
            if let Origin::Stored(position) = origin {
                check_types(&file.columns[position], column)?;
                binding.stored.push(position);
                binding.targets.insert(position, Arc::clone(column));
            }
            binding.origins.push(origin);
        }
        binding.predicates.extend(scan.predicates.iter().cloned());
        binding.stored.sort_unstable();
        binding.warn_of_hidden_columns(cx);
        Ok(binding)
    }

    fn origin(&self, column: &str) -> Origin {
        match self.by_name.get(column) {
            Some(origin) => *origin,
            None if column == ROW_ID => Origin::Position,
            None => Origin::Missing,
        }
    }

    fn warn_of_hidden_columns(&self, cx: &ReadContext) {
        let table = &self.split.scan.table.schema;
        for key in table.keys() {
            let hidden = counterpart(key.name(), table.columns().fields(), &self.file_columns);
            let Some(hidden) = hidden.map(|position| self.file_columns[position].data_type())
            else {
                continue;
            };
            if is_finer(hidden, key.data_type()) {
                cx.warn(format!(
                    "the partition column {} ({}) hides a {} column of that name in the files. \
                     Query a file by its own path to see that column.",
                    key.name(),
                    type_name(key.data_type()),
                    type_name(hidden)
                ));
            }
        }
    }

    /// The positions in the file of the columns to read, in order.
    pub(crate) fn stored(&self) -> &[usize] {
        &self.stored
    }

    /// The scan's column that is read from `position` in the file.
    pub(crate) fn target(&self, position: usize) -> Option<&FieldRef> {
        self.targets.get(&position)
    }

    /// The positions in the file of those of the scan's `columns` that it has.
    pub(crate) fn positions<'a>(
        &'a self,
        columns: &'a [String],
    ) -> impl Iterator<Item = usize> + 'a {
        columns
            .iter()
            .filter_map(|column| match self.origin(column) {
                Origin::Stored(position) => Some(position),
                Origin::Key(_) | Origin::Position | Origin::Missing => None,
            })
    }

    /// The scan's batch, from `rows` rows of the [`Binding::stored`] columns.
    pub(crate) fn assemble(&self, stored: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
        let schema = &self.split.scan.columns;
        let at = |position| &stored[self.stored.partition_point(|&index| index < position)];
        let column = |(field, origin): (&FieldRef, &Origin)| self.column(field, *origin, rows, at);
        let columns = schema.fields().iter().zip(&self.origins).map(column);
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(schema),
            columns.collect::<Result<_>>()?,
            &options,
        )?)
    }

    /// Only some of the scan's `columns`, from those at their [`Binding::positions`].
    pub(crate) fn assemble_only(
        &self,
        columns: &[String],
        stored: &BTreeMap<usize, ArrayRef>,
        rows: usize,
    ) -> Result<RecordBatch> {
        let column = |name: &String| {
            let field = self.split.scan.columns.field_with_name(name)?;
            Ok((
                name.clone(),
                self.column(field, self.origin(name), rows, |position| {
                    &stored[&position]
                })?,
            ))
        };
        Ok(RecordBatch::try_from_iter(
            columns.iter().map(column).collect::<Result<Vec<_>>>()?,
        )?)
    }

    fn column<'a>(
        &self,
        field: &Field,
        origin: Origin,
        rows: usize,
        stored: impl Fn(usize) -> &'a ArrayRef,
    ) -> Result<ArrayRef> {
        let repeated = |value: Option<&Value>| match value {
            None => Ok(new_null_array(field.data_type(), rows)),
            value => Ok(take(
                &Value::to_column(value, field.data_type())?,
                &UInt32Array::from_value(0, rows),
                None,
            )?),
        };
        let position = match origin {
            Origin::Position => return repeated(None),
            Origin::Missing => return repeated(self.split.implied(field.name())),
            Origin::Key(level) => return repeated(self.split.keys.get(level)),
            Origin::Stored(position) => position,
        };
        let mut values = self.fixes.apply(position, stored(position))?;
        if !self.split.scan.table.field_ids.names.is_empty() {
            values = called_as(&values, self.file_columns[position].data_type())?;
        }
        conform(&values, field.data_type()).map_err(|error| {
            Error::invalid(format!(
                "column {}: {error}. Declare a wider type for it with CREATE EXTERNAL TABLE.",
                field.name()
            ))
        })
    }

    /// Batches of `rows` rows in all, for a scan that needs no stored column.
    pub(crate) fn count(
        self: Arc<Self>,
        rows: usize,
        batch_size: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> {
        let starts = (0..rows).step_by(batch_size);
        starts.map(move |start| self.assemble(&[], batch_size.min(rows - start)))
    }

    /// What every wanted row meets.
    pub(crate) fn predicates(&self) -> &[Predicate] {
        &self.predicates
    }

    /// The stored columns whose statistics can rule rows out.
    pub(crate) fn filtered(&self) -> Vec<Filtered<'_>> {
        let scan = &self.split.scan;
        let mut names: Vec<_> = self
            .predicates
            .iter()
            .flat_map(Predicate::columns)
            .collect();
        names.sort_unstable();
        names.dedup();
        let filtered = |name| {
            let (_, field) = scan.table.schema.columns().fields().find(name)?;
            let Origin::Stored(position) = self.origin(name) else {
                return None;
            };
            let stored = self.file_columns[position].data_type();
            let is_ordered = !stored.is_nested() && !matches!(stored, DataType::Interval(_));
            let comparable = is_ordered && keeps_order(stored, field.data_type());
            comparable.then_some(Filtered {
                field,
                position,
                fixes: &self.fixes,
            })
        };
        names.into_iter().filter_map(filtered).collect()
    }

    /// Whether a part of the file may hold a wanted row, given what is known of stored columns.
    pub(crate) fn may_match(&self, stored: &impl Zone) -> bool {
        let zone = WithKeys {
            binding: self,
            stored,
        };
        self.predicates
            .iter()
            .all(|predicate| predicate.may_match(&zone))
    }
}

fn origins(table: &TableSchema, file: &Fields, by_position: bool) -> HashMap<String, Origin> {
    let (columns, mut positions) = (table.columns().fields(), 0..file.len());
    let origin = |(column, named): (&FieldRef, Option<usize>)| {
        let origin = match table.keys().find(column.name()) {
            Some((level, _)) => Some(Origin::Key(level)),
            None if by_position => positions.next().map(Origin::Stored),
            None => named.map(Origin::Stored),
        };
        (column.name().clone(), origin.unwrap_or(Origin::Missing))
    };
    columns
        .iter()
        .zip(counterparts(columns, file))
        .map(origin)
        .collect()
}

fn check_types(stored: &Field, wanted: &Field) -> Result<()> {
    if can_read(stored.data_type(), wanted.data_type()) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "column {} is {} in this file and {} in the table. Rewrite the file, leave the column \
         out, or declare it as VARCHAR with CREATE EXTERNAL TABLE.",
        wanted.name(),
        type_name(stored.data_type()),
        type_name(wanted.data_type())
    )))
}

/// A stored column that a predicate names.
pub(crate) struct Filtered<'a> {
    /// The table's column.
    pub(crate) field: &'a Field,
    /// Its position in the file.
    pub(crate) position: usize,
    pub(crate) fixes: &'a Fixes,
}

impl Filtered<'_> {
    /// Bounds from the file as values of the table's type. They are unknown if any does not fit.
    pub(crate) fn bounds(&self, bounds: &ArrayRef) -> Vec<Value> {
        let fixed = self.fixes.apply(self.position, bounds);
        let typed = fixed.and_then(|bounds| conform(&bounds, self.field.data_type()));
        let values = typed.and_then(|column| Value::from_column(&column));
        values.unwrap_or_else(|_| vec![Value::Null; bounds.len()])
    }
}

/// Adds what the path and the schema tell to what a file's statistics do.
struct WithKeys<'a, Z> {
    binding: &'a Binding,
    stored: &'a Z,
}

impl<Z: Zone> Zone for WithKeys<'_, Z> {
    fn statistics(&self, column: &str) -> Statistics {
        match self.binding.origin(column) {
            Origin::Stored(_) => self.stored.statistics(column),
            Origin::Position => Statistics::default(),
            Origin::Missing => {
                Statistics::constant(self.binding.split.implied(column).cloned().into())
            }
            Origin::Key(_) => self.binding.split.key_statistics(column),
        }
    }

    fn may_contain(&self, column: &str, value: &Value) -> bool {
        // A bloom filter knows the values as they are stored.
        matches!(self.binding.origin(column), Origin::Stored(position) if self.binding.fixes.changes(position))
            || self.stored.may_contain(column, value)
    }
}
