//! All the table's rows, by `COPY` in binary.

use arrow::array::RecordBatch;
use lakehead_connector::{Counter, ReadContext, Result};
use postgres_protocol::escape::escape_identifier;

use crate::catalog::{SourceColumn, Table};
use crate::column::Column;
use crate::connection::Connection;
use crate::error::nonsense;
use crate::rows::Rows;

/// A signature, flags, and the length of an extension that no version has.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

pub(crate) struct Copy<'a> {
    connection: &'a mut Connection,
    has_header: bool,
    is_done: bool,
}

impl<'a> Copy<'a> {
    pub(crate) async fn start(connection: &'a mut Connection, table: &Table) -> Result<Self> {
        // A cast to text would spell some types otherwise than the log does.
        let value = |column: &SourceColumn| match (
            escape_identifier(&column.name),
            Column::is_binary(column.scalar, column.is_array),
        ) {
            (name, true) => name,
            (name, false) => format!("CASE num_nulls({name}) WHEN 0 THEN format('%s', {name}) END"),
        };
        let values = Vec::from_iter(table.columns.iter().map(value)).join(", ");
        let only = if table.is_partitioned { "" } else { "ONLY" };
        connection
            .start(&format!(
                "COPY (SELECT {values} FROM {only} {}) TO STDOUT (FORMAT binary)",
                table.name
            ))
            .await?;
        Ok(Self {
            connection,
            has_header: false,
            is_done: false,
        })
    }

    /// The next batch. Each message of the server's has one row.
    pub(crate) async fn next(
        &mut self,
        rows: &mut Rows,
        cx: &ReadContext,
    ) -> Result<Option<RecordBatch>> {
        while !self.is_done && !rows.is_full() {
            match self.connection.input.buffered()? {
                None => cx
                    .metrics()
                    .add(Counter::BytesRead, self.connection.input.fill().await?),
                Some((b'd', row)) if self.has_header => {
                    rows.push_copied(row).ok_or_else(nonsense)?
                }
                Some((b'd', first)) => {
                    self.has_header = true;
                    first
                        .strip_prefix(HEADER)
                        .and_then(|row| rows.push_copied(row))
                        .ok_or_else(nonsense)?;
                }
                Some((tag, _)) => self.is_done = tag == b'Z',
            }
        }
        (!rows.is_empty()).then(|| rows.finish()).transpose()
    }
}
