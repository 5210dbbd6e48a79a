//! CSV, as programs and spreadsheets save it.

mod advice;
mod cells;
mod decimal;
mod dialect;
mod plain;
mod record;
mod records;
mod rows;
mod syntax;

use std::collections::HashSet;
use std::sync::{Arc, PoisonError};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use lakehead_connector::{Error, ReadContext, Result, find_field};

use self::advice::{letters, warn_of_near_names, warn_of_notation};
use self::cells::Cells;
use self::rows::Rows;
pub(crate) use self::syntax::CsvSyntax;
use crate::binding::Binding;
use crate::strays::Strays;
use crate::text::{Block, Blocks, Decoder, Fault, Fits, Place, Text, TextColumn, Typing};
use crate::types::normalize;
use crate::{FileOptions, FileScan, FileSchema, FileSplit, Format};

pub(crate) fn infer(
    text: Text,
    options: &FileOptions,
    budget: u64,
    path: &str,
    cx: &ReadContext,
) -> Result<FileSchema> {
    let mut rows = Rows::open(text, options, path, cx)?;
    let mut fits = vec![Fits::default(); rows.names.len()];
    let (mut count, mut text_bytes) = (0, 0);
    while text_bytes < budget && rows.advance()? {
        rows.observe(&mut fits);
        count += 1;
        text_bytes += rows.record.size() as u64;
    }
    let columns = normalize(&rows.columns(&fits));
    Ok(FileSchema {
        rows: count,
        text_bytes,
        ..FileSchema::new(Format::Csv, columns)
    })
}

/// Refuses a `header` that shares no name with the `known` columns, unless the user has said that
/// it is one.
pub(crate) fn check_names(header: &Fields, known: &Fields, options: &FileOptions) -> Result<()> {
    let names: HashSet<String> = known
        .iter()
        .map(|column| letters(column.name()).collect())
        .collect();
    // An empty cell gets such a name in any file.
    let is_numbered = |column: &&FieldRef| {
        column
            .name()
            .strip_prefix("column")
            .is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let mut written = header
        .iter()
        .filter(|column| !is_numbered(column))
        .peekable();
    let is_known = |column: &FieldRef| names.contains(&letters(column.name()).collect::<String>());
    if options.header.is_some()
        || written.peek().is_none()
        || known.is_empty()
        || written.any(is_known)
    {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "its first line starts with '{:.60}', and shares no name with that of another file, which \
         starts with '{:.60}'. If one of them lacks the header, add it. If both are headers, set the \
         option header to true.",
        header[0].name(),
        known[0].name()
    )))
}

pub(crate) fn decoder(
    text: Text,
    split: &Arc<FileSplit>,
    cx: &ReadContext,
) -> Result<(Binding, Box<dyn Decoder>)> {
    let (scan, table) = (&split.scan, &split.scan.table);
    let rows = Rows::open(text, &table.options, &split.file.path, cx)?;
    let is_known = |name: &str| find_field(table.schema.columns().fields(), name).is_some();
    let has_header = table.options.header != Some(false);
    if has_header
        && !table.inferred
        && !rows.names.is_empty()
        && !rows.names.iter().any(|name| is_known(name))
    {
        return Err(Error::invalid(
            "its first line names none of the table's columns. Set the option header to false if \
             the file has no header, or skip_rows to skip a title.",
        ));
    }
    // A column with no name counts only once it shows a value. Until then it is padding.
    let is_padding =
        |position: &usize| rows.unnamed.contains(position) && !is_known(&rows.names[*position]);
    let (padding, positions): (Vec<_>, Vec<_>) = (0..rows.names.len()).partition(is_padding);
    let columns: Fields = positions
        .iter()
        .map(|&position| Field::new(&rows.names[position], DataType::Null, true))
        .collect();
    let header = FileSchema::new(Format::Csv, columns);
    if table.inferred {
        header.check_header(&table.schema.data_columns(), &table.options)?;
    }
    let binding = Binding::new(split, &header, !has_header, cx)?;
    let wanted: Fields = scan
        .columns
        .fields()
        .iter()
        .filter(|field| !table.schema.is_key(field.name()))
        .cloned()
        .collect();
    if has_header {
        warn_of_near_names(&wanted, &header.columns, &split.file.path, cx);
    }
    let column = |&stored: &usize| {
        let field = Arc::clone(binding.target(stored)?);
        if table.inferred && field.data_type().is_string() {
            let hint = "Declare its type, and an error names the value that does not fit.";
            warn_of_notation(&rows, positions[stored], hint, cx);
        }
        let values = TextColumn::new(
            field.data_type(),
            rows.cells.spelling(),
            Typing::of(table.inferred),
        );
        let strays = (table.inferred && field.data_type().is_string()).then(Strays::default);
        Some(Column {
            position: positions[stored],
            field,
            values,
            strays,
        })
    };
    let columns = binding.stored().iter().filter_map(column).collect();
    let padding = padding
        .into_iter()
        .filter(|_| scan.every_column)
        .map(|position| (position, rows.names[position].clone()))
        .collect();
    Ok((
        binding,
        Box::new(CsvDecoder {
            scan: Arc::clone(scan),
            rows,
            columns,
            padding,
        }),
    ))
}

struct CsvDecoder {
    scan: Arc<FileScan>,
    rows: Rows,
    columns: Vec<Column>,
    /// Positions that must stay empty, or the table lacks a column.
    padding: Vec<(usize, String)>,
}

struct Column {
    position: usize,
    field: FieldRef,
    values: TextColumn,
    /// For a column that was inferred as text.
    strays: Option<Strays>,
}

/// Takes some rows, given the `values` at each position.
fn take<'a, V: IntoIterator<Item = (Option<&'a str>, u64)>>(
    columns: &mut [Column],
    padding: &[(usize, String)],
    cells: &Cells,
    values: impl Fn(usize) -> V,
) -> Result<(), Fault> {
    Fault::earliest(columns.iter_mut().map(|column| {
        if let Some(strays) = &mut column.strays {
            cells.show(values(column.position), strays);
        }
        let given = cells.give(values(column.position), &mut column.values);
        given.map_err(|fault| fault.within(column.field.name()))
    }))?;
    for (position, name) in padding {
        let is_filled = |(text, _): &(Option<&str>, u64)| {
            text.is_some_and(|text| !text.trim_ascii().is_empty())
        };
        if let Some((_, line)) = values(*position).into_iter().find(is_filled) {
            return Err(Fault::misfit(line, "is new".to_owned()).within(name));
        }
    }
    Ok(())
}

impl Decoder for CsvDecoder {
    fn push(&mut self, most: usize) -> Result<Option<(usize, usize)>, Fault> {
        let (rows, bytes) = self.rows.plain_rows(most, |cells, lines, count| {
            let values = |position| {
                (0..count).map(
                    #[inline(always)]
                    move |line| {
                        let text = cells.value(lines.field(line, position));
                        (text, lines.first + line as u64)
                    },
                )
            };
            take(&mut self.columns, &self.padding, cells, values)
        })?;
        if rows > 0 {
            return Ok(Some((rows, bytes)));
        }
        if !self.rows.advance()? {
            return Ok(None);
        }
        let values = |position| [self.rows.cell(Some(position))];
        take(&mut self.columns, &self.padding, &self.rows.cells, values)?;
        Ok(Some((1, self.rows.record.size())))
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>, Fault> {
        let finish = |column: &mut Column| {
            column
                .values
                .finish()
                .map_err(|fault| fault.within(column.field.name()))
        };
        Fault::earliest(self.columns.iter_mut().map(finish))
    }

    fn report(&mut self, cx: &ReadContext) {
        let mut all = self
            .scan
            .strays
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        for Column { field, strays, .. } in &mut self.columns {
            if let Some(strays) = strays {
                all.entry(field.name().clone())
                    .or_default()
                    .absorb(strays, field.name(), cx);
            }
        }
    }

    fn place(&self) -> Place {
        self.rows.place()
    }

    fn take_rest(&mut self) -> Blocks {
        self.rows.records.take_rest()
    }

    fn fork(&self, cx: &ReadContext) -> Box<dyn Decoder> {
        let typing = Typing::of(self.scan.table.inferred);
        let column = |column: &Column| Column {
            position: column.position,
            field: Arc::clone(&column.field),
            values: TextColumn::new(column.field.data_type(), self.rows.cells.spelling(), typing),
            strays: column.strays.clone(),
        };
        Box::new(Self {
            scan: Arc::clone(&self.scan),
            rows: self.rows.fork(cx),
            columns: self.columns.iter().map(column).collect(),
            padding: self.padding.clone(),
        })
    }

    fn enter(&mut self, block: &Block) {
        self.rows.records.enter(block);
    }

    fn consumed(&self) -> usize {
        self.rows.records.consumed()
    }
}
