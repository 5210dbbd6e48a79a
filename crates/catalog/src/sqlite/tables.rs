//! Table definitions.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use lakehead_connector::{NamedTable, TableDefinition};
use rusqlite::{Transaction, params};

use super::database::Outcome;

pub(crate) fn remove(db: &Transaction<'_>, name: &str) -> Outcome<bool> {
    db.execute(
        "DELETE FROM partitions WHERE folded_name = ?",
        [name.to_lowercase()],
    )?;
    Ok(db.execute(
        "DELETE FROM tables WHERE folded_name = ?",
        [name.to_lowercase()],
    )? == 1)
}

pub(crate) fn select(db: &Transaction<'_>, name: Option<&str>) -> Outcome<Vec<NamedTable>> {
    let mut query = db.prepare(
        "SELECT name, location, format, columns, keys, options FROM tables
         WHERE ?1 IS NULL OR folded_name = ?1 ORDER BY folded_name",
    )?;
    let tables = query.query_and_then([name.map(str::to_lowercase)], |row| {
        let mut definition =
            TableDefinition::new(row.get::<_, String>(1)?).with_columns(decode(row.get(3)?)?);
        definition.format = row.get(2)?;
        for key in &decode(row.get(4)?)? {
            definition = definition.with_key(
                key.name(),
                Some(key.data_type().clone()).filter(|data_type| !data_type.is_null()),
            );
        }
        for (name, value) in
            serde_json::from_str::<BTreeMap<String, String>>(&row.get::<_, String>(5)?)?
        {
            definition.options.set(&name, value);
        }
        Ok(NamedTable::new(row.get(0)?, definition))
    });
    tables?.collect()
}

/// Columns are stored as an Arrow IPC stream with no rows, whose format does not change with Arrow.
fn encode(fields: Fields) -> Outcome<Vec<u8>> {
    Ok(StreamWriter::try_new(Vec::new(), &Schema::new(fields))?.into_inner()?)
}

fn decode(bytes: Vec<u8>) -> Outcome<Fields> {
    Ok(StreamReader::try_new(&bytes[..], None)?
        .schema()
        .fields()
        .clone())
}

/// Returns false if the name is taken.
pub(crate) fn insert(
    db: &Transaction<'_>,
    name: &str,
    location: &str,
    table: &TableDefinition,
) -> Outcome<bool> {
    // The null type, which no partition column can have, stands for a type that was not declared.
    let keys = table.keys.iter().map(|key| {
        Field::new(
            &key.name,
            key.data_type.clone().unwrap_or(DataType::Null),
            true,
        )
    });

    let options = serde_json::to_string(&table.options.iter().collect::<BTreeMap<_, _>>())?;
    let (columns, keys) = (encode(table.columns.clone())?, encode(keys.collect())?);
    let row = params![
        name.to_lowercase(),
        name,
        location,
        table.format,
        columns,
        keys,
        options
    ];
    Ok(db.execute(
        "INSERT OR IGNORE INTO tables SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7 WHERE ?1 NOT IN (SELECT folded_name FROM views)",
        row,
    )? == 1)
}
