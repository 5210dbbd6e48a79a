//! CSV rows that come as records of their own, in the dialect of their file's start.

use std::io::Cursor;

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, Fields};
use lakehead_connector::{Error, ReadContext, Result, find_field};

use super::advice::{warn_of_near_names, warn_of_notation};
use super::cells::Cells;
use super::rows::Rows;
use crate::record::Syntax;
use crate::strays::Strays;
use crate::text::{Fault, Fits, TextColumn, Typing};
use crate::types::counterpart;
use crate::{Context, RawRecord};

pub(crate) struct CsvSyntax {
    rows: Rows,
    /// The first line that is data.
    first_line: u64,
    /// Whether its names and its first values have been looked over for a warning.
    is_checked: bool,
    /// Whether what it infers gives the columns their first types.
    is_sampling: bool,
    declared: Fields,
}

impl CsvSyntax {
    pub(crate) fn new(context: &Context, is_sampling: bool, cx: &ReadContext) -> Result<Self> {
        let (mut options, declared) = (context.options.clone(), &context.declared);
        let head = context
            .head
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&context.head);
        let mut head = head
            .split_inclusive(|&byte| byte == b'\n')
            .skip(options.skip_rows)
            .collect::<Vec<_>>()
            .concat();
        // Messages have no file, so their dialect is what the options say and their names are declared.
        let has_file = !context.head.is_empty();
        if !has_file {
            if declared.is_empty() {
                return Err(Error::invalid(
                    "records of CSV have no header here. Name their columns with --schema.",
                ));
            }
            options.header = Some(false);
            options.decimal.get_or_insert(b'.');
            head = vec![&b"x"[..]; declared.len()].join(&*options.delimiter.get_or_insert(b','));
        }
        let mut rows = Rows::open(Box::new(Cursor::new(head)), &options, &context.path, cx)?;
        let has_header = !std::mem::take(&mut rows.is_pending);
        if !has_header {
            let own = declared.iter().filter(|column| {
                !context
                    .constants
                    .iter()
                    .any(|(key, _)| lakehead_connector::same_name(key, column.name()))
            });
            rows.names
                .iter_mut()
                .zip(own)
                .for_each(|(name, column)| name.clone_from(column.name()));
        } else if !declared.is_empty()
            && !rows
                .names
                .iter()
                .any(|name| find_field(declared, name).is_some())
        {
            return Err(Error::invalid(
                "its first line names none of the declared columns. Set the option header to false \
                 if the file has no header, or skip_rows to skip a title.",
            ));
        }
        let first_line = if has_file {
            rows.first_line + u64::from(has_header)
        } else {
            0
        };
        Ok(Self {
            rows,
            first_line,
            is_checked: false,
            is_sampling,
            declared: declared.clone(),
        })
    }

    /// Makes `record` the current one. Returns false if it is no row.
    fn take(&mut self, record: &RawRecord) -> Result<bool> {
        let Some(bytes) = record
            .bytes
            .clone()
            .filter(|_| record.line >= self.first_line)
        else {
            self.rows.record = Default::default();
            return Ok(record.bytes.is_none());
        };
        // In a file of one column, a blank line is a null.
        if bytes.is_empty() && self.rows.names.len() == 1 {
            self.rows.record = Default::default();
            return Ok(true);
        }
        self.rows
            .records
            .restart(Box::new(Cursor::new(bytes)), record.line);
        let is_row = self.rows.advance()?;
        match self.rows.records.next(&mut Default::default())? {
            true => Err(Error::invalid(
                "it holds several rows. End each with a line feed, or send each alone.",
            )),
            false => Ok(is_row),
        }
    }
}

impl Syntax for CsvSyntax {
    fn infer(&mut self, records: &[RawRecord]) -> Fields {
        let mut fits = vec![Fits::default(); self.rows.names.len()];
        let mut strays: Vec<_> = fits.iter().map(|_| Strays::default()).collect();
        for record in records {
            if self.take(record).unwrap_or(false) {
                self.rows.observe(&mut fits);
                for (position, strays) in strays.iter_mut().enumerate() {
                    self.rows
                        .cells
                        .show([self.rows.cell(Some(position))], strays);
                }
            }
        }
        for ((name, fits), strays) in self.rows.names.iter().zip(&fits).zip(&mut strays) {
            if self.is_sampling
                && fits.data_type().is_string()
                && find_field(&self.declared, name).is_none()
            {
                strays.tell(name, &self.rows.cells.cx);
            }
        }
        self.rows.columns(&fits)
    }

    fn decode(
        &mut self,
        records: &[RawRecord],
        columns: &Fields,
        typings: &[Option<Typing>],
        is_closed: bool,
    ) -> Result<(Vec<ArrayRef>, Vec<bool>), Fault> {
        let header: Fields = self
            .rows
            .names
            .iter()
            .map(|name| Field::new(name, arrow::datatypes::DataType::Null, true))
            .collect();
        if !std::mem::replace(&mut self.is_checked, true) {
            let Cells { path, cx, .. } = &self.rows.cells;
            let wanted: Fields = columns
                .iter()
                .zip(typings)
                .filter(|(_, typing)| typing.is_some())
                .map(|(column, _)| column.clone())
                .collect();
            warn_of_near_names(&wanted, &header, path, cx);
            for (column, typing) in columns.iter().zip(typings) {
                if *typing == Some(Typing::Known)
                    && column.data_type().is_string()
                    && let Some(position) = counterpart(column.name(), columns, &header)
                {
                    let hint = "A table's types never change, so start a new one, and declare the \
                                column's type with --schema.";
                    warn_of_notation(&self.rows, position, hint, cx);
                }
            }
        }
        let read = columns.iter().zip(typings).filter_map(|(column, typing)| {
            let values =
                TextColumn::new(column.data_type(), self.rows.cells.spelling(), (*typing)?);
            Some((
                column.name(),
                counterpart(column.name(), columns, &header),
                values,
            ))
        });
        let mut read: Vec<_> = read.collect();
        let is_unknown = |&position: &usize| {
            is_closed && counterpart(header[position].name(), &header, columns).is_none()
        };
        let unknown: Vec<_> = (0..header.len()).filter(is_unknown).collect();
        let mut gave_row = Vec::with_capacity(records.len());
        for record in records {
            gave_row.push(self.take(record)?);
            if gave_row.last() != Some(&true) {
                continue;
            }
            if let Some(&new) = unknown.iter().find(|&&position| {
                self.rows
                    .value(position)
                    .is_some_and(|text| !text.trim_ascii().is_empty())
            }) {
                return Err(
                    Fault::misfit(record.line, "is new".to_owned()).within(&self.rows.names[new])
                );
            }
            for (name, position, values) in &mut read {
                self.rows
                    .cells
                    .give([self.rows.cell(*position)], values)
                    .map_err(|fault| fault.within(name))?;
            }
        }
        let finished = read
            .iter_mut()
            .map(|(name, _, values)| values.finish().map_err(|fault| fault.within(name)));
        Ok((finished.collect::<Result<_, _>>()?, gave_row))
    }
}
