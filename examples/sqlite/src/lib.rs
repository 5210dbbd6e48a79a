//! A folder of SQLite databases, such as one for each customer, as one table.
//!
//! `sqlite://tenants/orders` is the table `orders` in every `tenants/*.db`. The partition column `shard`
//! is each file's name, so a query that names some shards reads no others. The columns are those
//! that the first file declares.

mod split;

use std::fs;
use std::path::{self, Path};

use lakehead::arrow::datatypes::{DataType, Field};
use lakehead::connector::{
    Error, Partition, ReadContext, Result, Scan, ScanRequest, Source, TableDefinition, TableSchema,
};

use self::split::{Shard, connect, failure};

const KEY: &str = "shard";

/// The connector.
pub struct Shards {
    table: String,
    schema: TableSchema,
    shards: Vec<Partition>,
}

impl Source for Shards {
    const NAME: &str = "sqlite";
    const SCHEMES: &[&str] = &["sqlite"];

    type Split = Shard;

    async fn open(definition: &TableDefinition, _: &ReadContext) -> Result<Self> {
        let location = definition.location.trim_start_matches("sqlite://");
        let (folder, table) = location
            .rsplit_once('/')
            .ok_or_else(|| Error::invalid("write it as sqlite://FOLDER/TABLE"))?;
        let shards =
            list(folder).map_err(|error| Error::not_found(format!("{folder}: {error}")))?;
        let Some(first) = shards.first().and_then(|shard| shard.location.as_deref()) else {
            return Err(Error::not_found(format!(
                "{folder} has no .db files. Check the path."
            )));
        };
        let mut columns = columns(first, table).map_err(|error| failure(first, &error))?;
        if columns.is_empty() {
            return Err(Error::not_found(format!(
                "{first} has no table {table}. Check the name."
            )));
        }
        columns.retain(|column| !column.name().eq_ignore_ascii_case(KEY));
        columns.push(Field::new(KEY, DataType::Utf8, true));
        let schema = TableSchema::new(columns).partitioned_by([KEY])?;
        Ok(Self {
            table: table.to_owned(),
            schema,
            shards,
        })
    }

    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn scan(&self, request: ScanRequest) -> Scan<Shard> {
        let table = self.table.clone();
        Scan::of_partitions(self.shards.clone(), move |partition| {
            [Shard {
                partition,
                table: table.clone(),
                columns: request.columns.clone(),
            }]
        })
    }
}

/// The paths are absolute, since a split may be read in another process.
fn list(folder: &str) -> std::io::Result<Vec<Partition>> {
    let paths = fs::read_dir(path::absolute(folder)?)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "db"));
    paths.sort();
    let partition = |path: &Path| {
        Partition::new(vec![
            path.file_stem()
                .map(|stem| stem.to_string_lossy().into_owned()),
        ])
        .with_location(path.to_string_lossy().into_owned())
    };
    Ok(paths.iter().map(|path| partition(path)).collect())
}

fn columns(path: &str, table: &str) -> rusqlite::Result<Vec<Field>> {
    let database = connect(path)?;
    let mut query = database.prepare("SELECT name, upper(type) FROM pragma_table_info(?)")?;
    let field = |row: &rusqlite::Row<'_>| {
        let (name, declared): (String, String) = (row.get(0)?, row.get(1)?);
        let is = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
        let data_type = match () {
            () if is(&["INT", "BOOL"]) => DataType::Int64,
            () if is(&["REAL", "FLOA", "DOUB", "NUMERIC", "DECIMAL"]) => DataType::Float64,
            () if is(&["BLOB"]) => DataType::Binary,
            () => DataType::Utf8,
        };
        Ok(Field::new(name, data_type, true))
    };
    query.query_map([table], field)?.collect()
}
