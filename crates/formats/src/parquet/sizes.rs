//! Checks the counts and sizes that the library takes on trust. It reserves memory by them, and a
//! reservation that fails ends the process. Any other damage is left for the library to find.

use bytes::Bytes;
use lakehead_connector::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};

use super::thrift::Thrift;
use crate::guard::unreadable;

/// A page may claim this size whatever the footer says, since some writers get that wrong.
const HARMLESS_PAGE_BYTES: u64 = 64 << 20;
/// The numbers of `PLAIN`, `PLAIN_DICTIONARY` and `RLE_DICTIONARY`.
const PLAIN_OR_CODED: [u64; 3] = [0, 2, 8];
const BIT_PACKED: u64 = 4;

/// Checks the counts of columns and of row groups. It reads no further than the first row group.
pub(super) fn check_footer(bytes: &[u8]) -> Result<()> {
    const SCHEMA: i64 = 2;
    const ROW_GROUPS: i64 = 4;
    let mut largest: u64 = 0;
    let _ = Thrift(bytes).fields(|thrift, id, kind| match id {
        SCHEMA => {
            for _ in 0..thrift.list()?.0 {
                largest = largest.max(fields(thrift, [5])?[0]);
            }
            Some(())
        }
        ROW_GROUPS => {
            largest = largest.max(thrift.list()?.0);
            None
        }
        _ => thrift.skip(kind),
    });
    match largest > bytes.len() as u64 {
        true => Err(unreadable("its footer counts more than it holds")),
        false => Ok(()),
    }
}

/// Checks each row group's count of rows, which is all that `count(*)` reads. It is refused only if
/// the file's total and the group's first column both disagree.
pub(super) fn check_rows(file: &ParquetMetaData) -> Result<()> {
    let groups = file.row_groups();
    let total: i128 = groups
        .iter()
        .map(|group| i128::from(group.num_rows()))
        .sum();
    let is_contradicted = |group: &RowGroupMetaData| match group.columns().first() {
        Some(chunk) if chunk.column_descr().max_rep_level() == 0 => {
            chunk.num_values() != group.num_rows()
        }
        Some(chunk) => !(0..=chunk.num_values()).contains(&group.num_rows()),
        None => true,
    };
    let adds_up = total == i128::from(file.file_metadata().num_rows());
    match !adds_up && groups.iter().any(is_contradicted) {
        true => Err(unreadable("its footer's counts of rows disagree")),
        false => Ok(()),
    }
}

/// Checks the counts of pages in a page index, whose `bytes` lie at `start` in the file.
pub(super) fn check_index(bytes: &[u8], start: u64, file: &ParquetMetaData) -> Result<()> {
    let pages = |offset: i64| -> Option<u64> {
        let mut thrift = Thrift(bytes);
        // The list of pages follows a field's header of one byte.
        thrift.advance(u64::try_from(offset).ok()?.checked_sub(start)? + 1)?;
        Some(thrift.list()?.0)
    };
    let chunks = file.row_groups().iter().flat_map(|group| group.columns());
    let mut counts = chunks.filter_map(|chunk| pages(chunk.offset_index_offset()?));
    match counts.any(|count| count > bytes.len() as u64) {
        true => Err(unreadable("its page index counts more than it holds")),
        false => Ok(()),
    }
}

/// Checks the headers of pages. Each of `parts` is a run of whole pages of `group`.
pub(super) fn check_pages(parts: &[Bytes], group: &RowGroupMetaData) -> Result<Encodings> {
    let mut used = Encodings::default();
    let fits = |size: u64| {
        let mut chunks = group.columns().iter();
        size <= HARMLESS_PAGE_BYTES
            || chunks.any(|chunk| size <= chunk.uncompressed_size().unsigned_abs())
    };
    for part in parts {
        let mut thrift = Thrift(&part[..]);
        while let Some(page) = PageHeader::read(&mut thrift) {
            if !fits(page.size) || page.entries > page.size.max(1) {
                return Err(unreadable("a page counts more than it holds"));
            }
            used.has_other_values |= !PLAIN_OR_CODED.contains(&page.encoding);
            used.has_packed_levels |= page.level_encoding == BIT_PACKED;
            if thrift.advance(page.stored).is_none() {
                break;
            }
        }
    }
    Ok(used)
}

/// What the pages show of their encodings. Some writers list others in the footer.
#[derive(Default)]
pub(super) struct Encodings {
    has_other_values: bool,
    has_packed_levels: bool,
}

impl Encodings {
    /// Whether the values are plain or dictionary codes, and any nulls are told in runs.
    pub(super) fn are_plain_or_coded(&self, column: &ColumnChunkMetaData) -> bool {
        !self.has_other_values
            && (!self.has_packed_levels || column.column_descr().max_def_level() == 0)
    }
}

#[derive(Default)]
struct PageHeader {
    /// Its bytes, once it is decompressed.
    size: u64,
    /// Its bytes in the file.
    stored: u64,
    /// Its values, if it is a dictionary.
    entries: u64,
    encoding: u64,
    level_encoding: u64,
}

impl PageHeader {
    fn read(thrift: &mut Thrift<'_>) -> Option<Self> {
        let mut page = Self::default();
        thrift.fields(|thrift, id, kind| {
            match id {
                2 => page.size = thrift.magnitude()?,
                3 => page.stored = thrift.magnitude()?,
                5 => [page.encoding, page.level_encoding] = fields(thrift, [2, 3])?,
                7 => [page.entries] = fields(thrift, [1])?,
                8 => [page.encoding] = fields(thrift, [4])?,
                _ => thrift.skip(kind)?,
            }
            Some(())
        })?;
        Some(page)
    }
}

/// Reads a struct for some of its integers, each of which is zero if it is left out. A schema's node
/// has the count of its children at 5, and a dictionary that of its values at 1.
fn fields<const N: usize>(thrift: &mut Thrift<'_>, wanted: [i64; N]) -> Option<[u64; N]> {
    let mut values = [0; N];
    thrift.fields(|thrift, id, kind| {
        match wanted.iter().position(|&wanted| wanted == id) {
            Some(index) => values[index] = thrift.magnitude()?,
            None => thrift.skip(kind)?,
        }
        Some(())
    })?;
    Some(values)
}
