//! One database's share of a scan.

use std::sync::Arc;

use lakehead::arrow::datatypes::{DataType, Field, SchemaRef};
use lakehead::connector::{
    DataFormat, Error, Partition, ReadContext, Reader, ReaderFactory, Result, Row, RowSender,
    Value, type_name,
};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use serde::{Deserialize, Serialize};

use crate::KEY;

/// The split.
#[derive(Serialize, Deserialize)]
pub struct Shard {
    pub(crate) partition: Partition,
    pub(crate) table: String,
    pub(crate) columns: SchemaRef,
}

impl ReaderFactory for Shard {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader {
        Reader::from_thread(cx, move |out| self.read(out))
    }
}

impl Shard {
    fn read(&self, out: &mut RowSender) -> Result<()> {
        let path = self.partition.location.as_deref().unwrap_or_default();
        let failed = |error| failure(path, &error);
        // SQLite takes a bare name in double quotes that is no column for text.
        let source = |field: &Arc<Field>| match field.name().as_str() {
            KEY => "?1".to_owned(),
            name => format!("t.{}", quoted(name)),
        };
        let list: Vec<_> = self
            .columns
            .fields()
            .iter()
            .map(source)
            .chain(["?1".to_owned()])
            .collect();
        let sql = format!(
            "SELECT {} FROM {} AS t",
            list.join(", "),
            quoted(&self.table)
        );

        let database = connect(path).map_err(failed)?;
        let mut query = database.prepare(&sql).map_err(failed)?;
        let mut rows = query
            .query([self.partition.values.first()])
            .map_err(failed)?;
        while let Some(row) = rows.next().map_err(failed)? {
            let columns = self.columns.fields().iter().enumerate();
            let values = columns
                .map(|(index, column)| value(row.get_ref(index).map_err(failed)?, column, path));
            out.send(Row(values.collect::<Result<_>>()?))?;
        }
        Ok(())
    }
}

/// SQLite lets any column hold any value.
fn value(stored: ValueRef<'_>, column: &Field, path: &str) -> Result<Value> {
    Ok(match (stored, column.data_type()) {
        (ValueRef::Null, _) => Value::Null,
        (ValueRef::Integer(stored), DataType::Int64) => stored.into(),
        (ValueRef::Integer(stored), DataType::Float64) => (stored as f64).into(),
        (ValueRef::Real(stored), DataType::Float64) => stored.into(),
        (ValueRef::Blob(stored), DataType::Binary) => Value::Bytes(stored.to_vec()),
        (ValueRef::Text(_), DataType::Utf8) if let Ok(text) = stored.as_str() => text.into(),
        (other, declared) => {
            return Err(Error::invalid(format!(
                "{path}: the column {} is {}, and holds a value of the type {}. Fix that row.",
                column.name(),
                type_name(declared),
                other.data_type()
            )));
        }
    })
}

pub(crate) fn connect(path: &str) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

pub(crate) fn failure(path: &str, error: &rusqlite::Error) -> Error {
    Error::invalid(format!("{path}: {error}. Fix it, or filter out its shard."))
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
