//! What a table is, without reading its rows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray, UInt64Array};
use arrow::compute::{SortOptions, take_record_batch};
use arrow::datatypes::{Fields, Schema};
use arrow::row::{RowConverter, SortField};
use datafusion::sql::sqlparser::ast::Ident;
use futures::TryStreamExt;
use lakehead_connector::{
    CatalogEntry, Condition, Error, Partition, ReadContext, Result, Size, TableDefinition,
    TableSchema, type_name,
};
use lakehead_planner::Table;

use crate::catalogs::{Named, Place};
use crate::parse::template;
use crate::query::Query;
use crate::relation::Relation;
use crate::replan::{Attempt, Setback};
use crate::{Session, Statement, parse};

/// A table's partitions, sorted by their partition columns.
#[non_exhaustive]
pub struct PartitionSizes {
    /// The table, with partition columns as wide as its partitions need.
    pub table: Table,
    /// The values of the partition columns, with a row for each partition. A table with no
    /// partition columns has one.
    pub keys: RecordBatch,
    /// The size of each, if the connector can tell.
    pub sizes: Option<Vec<Size>>,
}

impl Session {
    /// Opens a table by its name, or else as a location.
    pub async fn table(&self, table: &str) -> Result<Table> {
        self.open(&self.name_or_location(table, None).await?).await
    }

    /// Opens it with a `definition` that was made from its [declaration](Session::declaration).
    #[doc(hidden)]
    pub async fn table_as(&self, table: &str, definition: TableDefinition) -> Result<Table> {
        let mut relation = match definition.entry {
            Some(_) => Relation::new(
                table.to_owned(),
                table.to_owned(),
                TableDefinition::default(),
            ),
            None => self.name_or_location(table, None).await?,
        };
        relation.definition = definition;
        self.open(&relation).await
    }

    /// What a catalog has under a name, or else the location with nothing declared.
    pub async fn declaration(&self, table: &str) -> Result<TableDefinition> {
        Ok(self.name_or_location(table, None).await?.definition)
    }

    /// The context for a process that reads the splits of a table, or runs its writers. They find its catalog there.
    #[doc(hidden)]
    pub async fn context_for(&self, table: &str) -> Result<ReadContext> {
        let Place { catalog, name, .. } = self.place(table).await?;
        Ok(self
            .cx
            .clone()
            .with_resource(CatalogEntry::new(catalog, name)))
    }

    /// Reads a list of columns, such as `id BIGINT, day DATE`.
    #[doc(hidden)]
    pub fn columns(&self, list: &str) -> Result<Fields> {
        parse::columns(parse::tokenize(list)?, &self.engine())
    }

    /// What [`Session::table`] would open, [resolved](lakehead_planner::Connectors::resolve).
    pub async fn definition(&self, table: &str) -> Result<TableDefinition> {
        self.connectors
            .resolve(&self.declaration(table).await?, &self.cx)
            .await
    }

    /// The partitions of a table that an SQL `condition` on its partition columns leaves, or all of them.
    pub async fn partitions(&self, table: &str, condition: Option<&str>) -> Result<PartitionSizes> {
        self.list(self.name_or_location(table, None).await?, condition, true)
            .await
    }

    pub(crate) async fn describe(&self, name: &Ident) -> Result<RecordBatch> {
        if name.quote_style != Some('\'')
            && let Named::View(_) = self.named(&name.value, None).await?
        {
            return self
                .describe_query(&Statement(template::filled(
                    "SELECT * FROM ?",
                    &[&template::name(&name.value)],
                )?))
                .await;
        }
        Self::described_columns(self.open_named(name).await?.schema())
    }

    pub(crate) async fn describe_query(&self, query: &Statement) -> Result<RecordBatch> {
        let columns = Query::new(self, query).await?.columns().await?;
        Self::described_columns(&TableSchema::new(columns))
    }

    fn described_columns(schema: &TableSchema) -> Result<RecordBatch> {
        let columns = || schema.columns().fields().iter();
        let is_key: BooleanArray = columns()
            .map(|column| Some(schema.is_key(column.name())))
            .collect();
        Ok(RecordBatch::try_from_iter([
            ("column", texts(columns().map(|column| Some(column.name())))),
            (
                "type",
                texts(columns().map(|column| Some(type_name(column.data_type())))),
            ),
            ("key", Arc::new(is_key)),
        ])?)
    }

    pub(crate) async fn show_partitions(&self, name: &Ident) -> Result<RecordBatch> {
        let keys = self
            .list(Relation::resolve(self, name).await?, None, false)
            .await?
            .keys;
        if keys.num_columns() == 0 {
            return Err(Error::invalid(format!(
                "{name} has no partition columns, or only hidden ones. DESCRIBE shows its columns."
            )));
        }
        Ok(keys)
    }

    async fn list(
        &self,
        relation: Relation,
        condition: Option<&str>,
        measure: bool,
    ) -> Result<PartitionSizes> {
        let list = |mut attempt: Attempt| async move {
            let table = attempt.tables.remove(0);
            let condition = condition
                .map(|text| self.on_keys(&table, text))
                .transpose()
                .map_err(Setback::Unplanned)?;
            Ok(self.sizes(table, condition.as_slice(), measure).await?)
        };
        self.replan(vec![relation], None, list).await
    }

    fn on_keys(&self, table: &Table, condition: &str) -> Result<Condition> {
        let keys = Schema::new(table.schema().keys().clone());
        let condition = self.condition(condition, &keys, SystemTime::now());
        condition.map_err(|error| error.at("the condition on the partition columns"))
    }

    async fn sizes(
        &self,
        table: Table,
        conditions: &[Condition],
        measure: bool,
    ) -> Result<PartitionSizes> {
        let partitions: Vec<Partition> =
            table.partitions(conditions, &self.cx)?.try_concat().await?;
        let sizes = match table.measure().filter(|_| measure) {
            Some(ability) => Some(ability.sizes(&partitions, &self.cx).await?),
            None => None,
        };
        let keys = Partition::to_columns(&partitions, table.schema().keys())?;
        let groups = group(&keys)?;
        let total = |rows: &[usize], sizes: &[Size]| {
            rows.iter().filter_map(|&row| sizes.get(row)).copied().sum()
        };
        let firsts: UInt64Array = groups.iter().map(|rows| rows[0] as u64).collect();
        Ok(PartitionSizes {
            keys: if keys.num_columns() == 0 {
                keys
            } else {
                take_record_batch(&keys, &firsts)?
            },
            sizes: sizes.map(|sizes| groups.iter().map(|rows| total(rows, &sizes)).collect()),
            table,
        })
    }
}

/// The rows that share each value, in the order of the values. `day=6` and `day=06` are one.
fn group(keys: &RecordBatch) -> Result<Vec<Vec<usize>>> {
    if keys.num_columns() == 0 {
        return Ok((0..keys.num_rows()).map(|row| vec![row]).collect());
    }
    let order = SortOptions::default().nulls_last();
    let fields = keys
        .columns()
        .iter()
        .map(|column| SortField::new_with_options(column.data_type().clone(), order));
    let values = RowConverter::new(fields.collect())?.convert_columns(keys.columns())?;
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (row, value) in values.iter().enumerate() {
        groups.entry(value).or_default().push(row);
    }
    Ok(groups.into_values().collect())
}

fn texts(values: impl Iterator<Item = Option<impl AsRef<str>>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}
