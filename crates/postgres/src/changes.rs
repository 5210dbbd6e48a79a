//! The messages of `pgoutput`, in version 1 of its protocol, become rows.

use std::sync::Arc;

use lakehead_connector::ChangeType;

use crate::catalog::Table;
use crate::connection::{take, take_value};
use crate::offset::Lsn;
use crate::rows::{Cell, Rows};

/// The server keeps no value apart from a smaller row.
const LARGE_ROW_BYTES: usize = 1_000;

/// What a message says, beside its rows.
pub(crate) enum Event {
    None,
    Begin,
    /// The transaction ends here.
    Commit(Lsn),
    /// The server has sent all before this, and may be waiting to hear that it has landed.
    Reached {
        lsn: Lsn,
        is_urgent: bool,
    },
    /// The rows that follow have a column that the table, as it was described, does not.
    OtherColumns,
    /// They do not say which row they change, or may have one of the table's columns under another name.
    Unreadable,
}

pub(crate) struct Decoder {
    table: Arc<Table>,
    /// For each of the table's columns, its position in the log's rows.
    positions: Vec<Option<usize>>,
}

impl Decoder {
    pub(crate) fn new(table: &Arc<Table>) -> Self {
        Self {
            table: Arc::clone(table),
            positions: Vec::new(),
        }
    }

    /// Takes one message of a replication. `None` is one that makes no sense.
    pub(crate) fn take(&mut self, mut message: &[u8], rows: &mut Rows) -> Option<Event> {
        let input = &mut message;
        if *input.split_off_first()? == b'k' {
            let (lsn, [.., is_urgent]) = (take_lsn(input)?, take::<9>(input)?);
            return Some(Event::Reached {
                lsn,
                is_urgent: is_urgent == 1,
            });
        }
        // Before its tag are two places in the log and the server's time.
        let [.., tag] = take::<25>(input)?;
        match tag {
            b'B' => return Some(Event::Begin),
            b'C' => return take::<9>(input).and(take_lsn(input)).map(Event::Commit),
            b'T' if input
                .get(5..)?
                .as_chunks()
                .0
                .contains(&self.table.oid.to_be_bytes()) =>
            {
                rows.push(ChangeType::Truncate, |_| Cell::Null)
            }
            b'R' | b'I' | b'U' | b'D' if take(input)? != self.table.oid.to_be_bytes() => {}
            b'R' => return self.learn(input),
            b'I' | b'U' | b'D' => self.change(tag, input, rows)?,
            _ => {}
        }
        Some(Event::None)
    }

    /// Reads which columns the rows that follow have.
    fn learn(&mut self, input: &mut &[u8]) -> Option<Event> {
        // The schema, the name, and the kind of replica identity.
        take_text(input)
            .and(take_text(input))
            .and(take::<1>(input))?;
        let (mut event, mut keys, mut has_stranger) = (Event::None, 0, false);
        self.positions = vec![None; self.table.columns.len()];
        for position in 0..u16::from_be_bytes(take(input)?) {
            let ([flags], name) = (take(input)?, take_text(input)?);
            let kind = (
                u32::from_be_bytes(take(input)?),
                i32::from_be_bytes(take(input)?),
            );
            let own = self
                .table
                .columns
                .iter()
                .position(|column| column.name.as_bytes() == name);
            if let Some(own) = own {
                self.positions[own] = Some(position.into());
                keys += usize::from(flags & 1 == 1 && self.table.key.contains(&own));
            }
            has_stranger |= own.is_none();
            if own.is_none_or(|own| self.table.columns[own].kind != kind) {
                event = Event::OtherColumns;
            }
        }
        Some(
            if keys < self.table.key.len() || has_stranger && self.positions.contains(&None) {
                Event::Unreadable
            } else {
                event
            },
        )
    }

    fn change(&self, tag: u8, input: &mut &[u8], rows: &mut Rows) -> Option<()> {
        // The row as it was comes first, if its key has changed or is large, or if the table logs whole rows.
        let old = if *input.first()? == b'N' {
            None
        } else {
            Some(take_row(input)?)
        };
        let new = if tag == b'D' {
            Vec::new()
        } else {
            take_row(input)?
        };
        (self.positions.len() == self.table.columns.len()).then_some(())?;
        let before = |position: usize| {
            old.as_ref()
                .map_or(Cell::Null, |old| self.cell(old, position))
        };
        let after = |position: usize| match (self.cell(&new, position), before(position)) {
            (Cell::Unchanged, known @ Cell::Text(_)) => known,
            (cell, _) => cell,
        };
        let old_key = |position: usize| {
            if self.table.key.contains(&position) {
                before(position)
            } else {
                Cell::Null
            }
        };
        match tag {
            b'I' => rows.push(ChangeType::Insert, after),
            b'D' => rows.push(ChangeType::Delete, old_key),
            _ => {
                if old.is_some()
                    && self
                        .table
                        .key
                        .iter()
                        .any(|&position| before(position) != after(position))
                {
                    rows.push(ChangeType::UpdatePreimage, old_key);
                }
                rows.push(ChangeType::UpdatePostimage, after);
                // A later update may leave a large value out, and must not get it from the row before this one.
                let bytes = new.iter().map(|cell| {
                    if let Cell::Text(text) = cell {
                        text.len()
                    } else {
                        0
                    }
                });
                if rows.is_last_bad() && bytes.sum::<usize>() > LARGE_ROW_BYTES {
                    rows.push(ChangeType::Delete, |position| {
                        if self.table.key.contains(&position) {
                            after(position)
                        } else {
                            Cell::Null
                        }
                    });
                }
            }
        }
        Some(())
    }

    fn cell<'a>(&self, row: &[Cell<'a>], position: usize) -> Cell<'a> {
        self.positions[position]
            .and_then(|own| row.get(own).copied())
            .unwrap_or(Cell::Null)
    }
}

fn take_row<'a>(input: &mut &'a [u8]) -> Option<Vec<Cell<'a>>> {
    let [_, count @ ..] = take::<3>(input)?;
    let mut cells = Vec::with_capacity(u16::from_be_bytes(count).into());
    for _ in 0..u16::from_be_bytes(count) {
        cells.push(match take(input)? {
            [b'n'] => Cell::Null,
            [b'u'] => Cell::Unchanged,
            [b't'] => Cell::Text(take_value(input)??),
            _ => return None,
        });
    }
    Some(cells)
}

fn take_lsn(input: &mut &[u8]) -> Option<Lsn> {
    take(input).map(u64::from_be_bytes).map(Lsn)
}

fn take_text<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = input.iter().position(|&byte| byte == 0)?;
    input.split_off(..=length).map(|text| &text[..length])
}
