//! Columns that are not nested, in the encodings that nearly all writers use.
//!
//! The library decodes a value, or steps over it, for every row. This goes straight to the rows
//! that are wanted, and can give their dictionary codes in place of their values.

mod page;
mod runs;
mod values;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::concat;
use bytes::{Buf, Bytes};
use lakehead_connector::Result;
use parquet::column::page::{Page, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use self::page::DataPage;
pub(super) use self::page::Piece;
pub(super) use self::values::Shape;
use self::values::Values;
use super::rows::Window;
use crate::guard::unreadable;

/// One column of one row group. Its rows are asked for in ascending order.
pub(super) struct Chunk {
    reader: SerializedPageReader<Parts>,
    shape: Shape,
    is_optional: bool,
    rows: u32,
    dictionary: Option<Arc<Values>>,
    pages: Vec<DataPage>,
    /// The row that the reader's next page starts with.
    next_row: u32,
    /// Whether pages stay once they are passed, so that their rows can be asked for again.
    pub(super) keeps_pages: bool,
}

/// Those bytes of a chunk that were fetched, each run with its place in the file.
pub(super) struct Parts(pub(super) Vec<(Range<u64>, Bytes)>);

impl Chunk {
    /// With `locations`, only the pages that will be asked for need be among the `parts`.
    pub(super) fn new(
        parts: Parts,
        column: &ColumnChunkMetaData,
        shape: Shape,
        rows: u32,
        locations: Option<Vec<PageLocation>>,
    ) -> Result<Self> {
        let reader = SerializedPageReader::new(Arc::new(parts), column, rows as usize, locations);
        Ok(Self {
            reader: reader.map_err(unreadable)?,
            shape,
            is_optional: column.column_descr().max_def_level() > 0,
            rows,
            dictionary: None,
            pages: Vec::new(),
            next_row: 0,
            keeps_pages: false,
        })
    }

    /// The rows, as one piece from each page that they lie in.
    pub(super) fn pieces(&mut self, mut window: Window<'_>) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        while let Some(row) = window.first() {
            while self.next_row <= row {
                self.advance(row)?;
            }
            let found = self.pages.partition_point(|page| page.rows.end <= row);
            let page = &mut self.pages[found];
            pieces.push(page.piece(window.take_before(page.rows.end))?);
        }
        Ok(pieces)
    }

    pub(super) fn read(&mut self, window: Window<'_>) -> Result<ArrayRef> {
        let arrays = self.pieces(window)?.into_iter().map(Piece::into_array);
        match &arrays.collect::<Result<Vec<_>>>()?[..] {
            [whole] => Ok(Arc::clone(whole)),
            several => Ok(concat(&Vec::from_iter(several.iter().map(AsRef::as_ref)))?),
        }
    }

    /// Takes the next page. One that ends before the `wanted` row is not even decompressed.
    fn advance(&mut self, wanted: u32) -> Result<()> {
        let miscounted = || unreadable("a column has more or fewer rows than its row group");
        let next = self
            .reader
            .peek_next_page()
            .map_err(unreadable)?
            .ok_or_else(miscounted)?;
        let count = next.num_rows.or(next.num_levels).filter(|_| !next.is_dict);
        if let Some(count) = count.filter(|&count| count <= (wanted - self.next_row) as usize) {
            self.next_row += count as u32;
            return self.reader.skip_next_page().map_err(unreadable);
        }
        match self
            .reader
            .get_next_page()
            .map_err(unreadable)?
            .ok_or_else(miscounted)?
        {
            Page::DictionaryPage {
                buf, num_values, ..
            } => {
                self.dictionary = Some(Arc::new(Values::new(
                    &self.shape,
                    buf,
                    num_values as usize,
                )?));
            }
            page if count == Some(page.num_values() as usize) => {
                let end = self
                    .next_row
                    .checked_add(page.num_values())
                    .filter(|&end| end <= self.rows);
                let rows = self.next_row..end.ok_or_else(miscounted)?;
                self.next_row = rows.end;
                if !self.keeps_pages {
                    self.pages.clear();
                }
                let dictionary = self.dictionary.as_ref();
                self.pages.push(DataPage::new(
                    &page,
                    rows,
                    self.is_optional,
                    &self.shape,
                    dictionary,
                )?);
            }
            _ => return Err(miscounted()),
        }
        Ok(())
    }
}

impl Parts {
    fn rest(&self, start: u64) -> Bytes {
        let found = self.0.partition_point(|(range, _)| range.end <= start);
        match self.0.get(found).filter(|(range, _)| range.start <= start) {
            Some((range, bytes)) => bytes.slice((start - range.start) as usize..),
            None => Bytes::new(),
        }
    }
}

impl Length for Parts {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(range, _)| range.end)
    }
}

impl ChunkReader for Parts {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.rest(start).reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self.rest(start) {
            rest if length <= rest.len() => Ok(rest.slice(..length)),
            _ => Err(ParquetError::EOF(
                "a page lies outside its column".to_owned(),
            )),
        }
    }
}
