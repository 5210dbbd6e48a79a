//! Chooses the row groups and pages that may hold a wanted row.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use lakehead_connector::{Counter, Metrics, Result, Statistics, Value};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{RowSelection, RowSelector};
use parquet::basic::{ColumnOrder, SortOrder, Type};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::bloom::Blooms;
use super::footer::Footer;
use super::positions::between;
use crate::FileSplit;
use crate::binding::{Binding, Filtered};
use crate::input::Input;

/// A row group to read, with the rows to read if some are ruled out.
#[derive(Clone)]
pub(super) struct Chosen {
    pub(super) row_group: usize,
    pub(super) rows: Option<RowSelection>,
}

/// The split's row groups that remain, and the footer to read them with. The tests run from the
/// cheapest: statistics are in the footer, and bloom filters and the page index must be fetched.
pub(super) async fn choose(
    input: &Input,
    footer: Arc<Footer>,
    split: &FileSplit,
    binding: &Binding,
    metrics: &Metrics,
) -> Result<(Arc<Footer>, Vec<Chosen>)> {
    let row_groups = footer.arrow.metadata().row_groups();
    let is_ours = |&index: &usize| split.range.contains(&start(&row_groups[index]));
    let ours: Vec<_> = (0..row_groups.len()).filter(is_ours).collect();
    let columns: Vec<_> = binding
        .filtered()
        .into_iter()
        .filter_map(|filtered| Column::new(filtered, &footer))
        .collect();

    let mut remaining = Vec::new();
    for &index in &ours {
        let row_group = &row_groups[index];
        let known: Vec<_> = columns
            .iter()
            .map(|column| column.in_row_group(row_group))
            .collect();
        let zone = |name: &str| {
            find(&columns, name)
                .map(|index| known[index].clone())
                .unwrap_or_default()
        };
        if row_group.num_rows() > 0 && binding.may_match(&zone) {
            let blooms = Blooms::fetch(input, row_group, &columns, binding.predicates()).await;
            if binding.may_match(&blooms.over(&zone)) {
                remaining.push(index);
            }
        }
    }

    let is_indexed = |&index: &usize| {
        columns.iter().any(|column| {
            row_groups[index]
                .column(column.leaf)
                .column_index_offset()
                .is_some()
        })
    };
    // Like statistics, the index is an aid. If it is damaged, the data may still be sound.
    let indexed = match remaining.iter().any(is_indexed) {
        true => footer.with_page_index(input).await.ok(),
        false => None,
    };
    let mut chosen = Vec::new();
    for row_group in remaining {
        let rows = indexed
            .as_ref()
            .and_then(|metadata| select_pages(metadata, row_group, &columns, binding));
        if rows.as_ref().is_none_or(RowSelection::selects_any) {
            metrics.add(
                Counter::PageRowsSkipped,
                rows.as_ref().map_or(0, RowSelection::skipped_row_count),
            );
            let only = split.picked.only.as_ref();
            let rows = match (rows, only.map(|only| picked(row_groups, row_group, only))) {
                (Some(pages), Some(picked)) => Some(pages.intersection(&picked)),
                (pages, picked) => pages.or(picked),
            };
            if rows.as_ref().is_none_or(RowSelection::selects_any) {
                chosen.push(Chosen { row_group, rows });
            }
        }
    }
    metrics.add(Counter::RowGroupsRead, chosen.len());
    metrics.add(Counter::RowGroupsSkipped, ours.len() - chosen.len());
    let indexed = indexed.filter(|_| chosen.iter().any(|group| group.rows.is_some()));
    Ok((indexed.unwrap_or_else(|| Arc::clone(&footer)), chosen))
}

/// The position in the file of a row group's first row.
pub(super) fn first_row(row_groups: &[RowGroupMetaData], index: usize) -> u64 {
    let before = row_groups[..index].iter();
    before.fold(0, |rows, group| {
        rows.saturating_add(group.num_rows() as u64)
    })
}

/// The rows of one row group that are at these `positions` in the file.
fn picked(row_groups: &[RowGroupMetaData], index: usize, positions: &[u64]) -> RowSelection {
    let (first, end) = (
        first_row(row_groups, index),
        first_row(row_groups, index + 1),
    );
    let runs = between(positions, first..end).chunk_by(|row, next| row + 1 == *next);
    let runs = runs.map(|run| (run[0] - first) as usize..(run[0] - first) as usize + run.len());
    RowSelection::from_consecutive_ranges(runs, (end - first) as usize)
}

fn start(row_group: &RowGroupMetaData) -> u64 {
    row_group
        .columns()
        .first()
        .map_or(0, |chunk| chunk.data_page_offset().max(0) as u64)
}

/// Cuts a row group wherever any filtered column starts a page, and tests each piece. So a
/// predicate over several columns works, although their pages do not line up.
fn select_pages(
    footer: &Footer,
    row_group: usize,
    columns: &[Column<'_>],
    binding: &Binding,
) -> Option<RowSelection> {
    let rows = usize::try_from(footer.arrow.metadata().row_group(row_group).num_rows()).ok()?;
    let pages: Vec<_> = columns
        .iter()
        .map(|column| column.in_pages(footer, row_group, rows).unwrap_or_default())
        .collect();
    let mut cuts: Vec<_> = pages
        .iter()
        .flatten()
        .map(|page| page.first_row)
        .chain([0, rows])
        .collect();
    cuts.sort_unstable();
    cuts.dedup();
    let selector = |piece: &[usize]| {
        let zone = |name: &str| {
            let pages = find(columns, name).map_or(&[][..], |index| &pages[index]);
            let page = pages.iter().rfind(|page| page.first_row <= piece[0]);
            page.map(|page| page.statistics.clone()).unwrap_or_default()
        };
        match binding.may_match(&zone) {
            true => RowSelector::select(piece[1] - piece[0]),
            false => RowSelector::skip(piece[1] - piece[0]),
        }
    };
    let selection: RowSelection = cuts.windows(2).map(selector).collect();
    (selection.skipped_row_count() > 0).then_some(selection)
}

fn find(columns: &[Column<'_>], name: &str) -> Option<usize> {
    columns
        .iter()
        .position(|column| column.filtered.field.name() == name)
}

struct Page {
    first_row: usize,
    statistics: Statistics,
}

/// A filtered column, and the way to its statistics.
pub(super) struct Column<'a> {
    pub(super) filtered: Filtered<'a>,
    pub(super) leaf: usize,
    pub(super) converter: StatisticsConverter<'a>,
    order: ColumnOrder,
}

impl<'a> Column<'a> {
    pub(super) fn new(filtered: Filtered<'a>, footer: &'a Footer) -> Option<Self> {
        let parquet = footer.arrow.parquet_schema();
        let leaf = footer.leaf(filtered.position)?;
        let field = footer.arrow.schema().field(filtered.position);
        let converter = StatisticsConverter::from_column_index(leaf, field, parquet).ok()?;
        Some(Self {
            filtered,
            leaf,
            converter: converter.with_missing_null_counts_as_zero(false),
            order: footer.arrow.metadata().file_metadata().column_order(leaf),
        })
    }

    pub(super) fn in_row_group(&self, row_group: &RowGroupMetaData) -> Statistics {
        let chunk = row_group.column(self.leaf);
        let known = || {
            let bounds = [
                self.converter.row_group_mins([row_group]).ok()?,
                self.converter.row_group_maxes([row_group]).ok()?,
            ];
            let nulls = self.converter.row_group_null_counts([row_group]).ok()?;
            let is_legacy = chunk.statistics()?.is_min_max_deprecated();
            let rows = [usize::try_from(row_group.num_rows()).ok()?];
            self.statistics(&bounds, self.has_order(chunk, is_legacy), &nulls, rows)
                .next()
        };
        known().unwrap_or_default()
    }

    fn in_pages(&self, footer: &Footer, row_group: usize, rows: usize) -> Option<Vec<Page>> {
        let metadata = footer.arrow.metadata();
        let (index, offsets) = (metadata.column_index()?, metadata.offset_index()?);
        let chunk = metadata.row_group(row_group).column(self.leaf);
        chunk.column_index_offset()?;
        let locations = offsets.get(row_group)?.get(self.leaf)?.page_locations();
        let mut edges: Vec<_> = locations
            .iter()
            .map(|location| location.first_row_index as usize)
            .collect();
        edges.push(rows);
        let bounds = [
            self.converter
                .data_page_mins(index, offsets, &[row_group])
                .ok()?,
            self.converter
                .data_page_maxes(index, offsets, &[row_group])
                .ok()?,
        ];
        if !edges.is_sorted() || bounds[0].len() != locations.len() {
            return None;
        }
        let nulls = self
            .converter
            .data_page_null_counts(index, offsets, &[row_group])
            .ok()?;
        let sizes = edges.windows(2).map(|pair| pair[1] - pair[0]);
        let known = self.statistics(&bounds, self.has_order(chunk, false), &nulls, sizes);
        let page = |(statistics, &first_row)| Page {
            first_row,
            statistics,
        };
        Some(known.zip(&edges).map(page).collect())
    }

    /// Whether the bounds were found in the order that SQL uses. Old writers compared everything
    /// as signed, text and decimals included, and INT96 has never had an order.
    fn has_order(&self, chunk: &ColumnChunkMetaData, is_legacy: bool) -> bool {
        let is_signed_number = chunk.column_descr().sort_order() == SortOrder::SIGNED
            && matches!(
                chunk.column_type(),
                Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE
            );
        let is_defined = matches!(
            self.order,
            ColumnOrder::TYPE_DEFINED_ORDER(SortOrder::SIGNED | SortOrder::UNSIGNED)
        );
        let is_unstated = self.order == ColumnOrder::UNDEFINED;
        (is_defined || is_unstated) && is_signed_number
            || is_defined && !is_legacy && chunk.column_type() != Type::INT96
    }

    fn statistics(
        &self,
        bounds: &[ArrayRef; 2],
        has_order: bool,
        nulls: &UInt64Array,
        rows: impl IntoIterator<Item = usize>,
    ) -> impl Iterator<Item = Statistics> {
        let [mins, maxes] = bounds.each_ref().map(|values| match has_order {
            true => self.filtered.bounds(values),
            false => vec![Value::Null; values.len()],
        });
        let nulls = nulls.iter().chain(std::iter::repeat(None));
        mins.into_iter()
            .zip(maxes)
            .zip(nulls.zip(rows))
            .map(|((min, max), (nulls, rows))| {
                // Some writers compare decimals as unsigned bytes, so a negative one ends up on top.
                let mut known = match min.compare(&max) {
                    Some(Ordering::Greater) => Statistics::default(),
                    _ => Statistics::between(min, max),
                };
                known.may_hold_null = nulls != Some(0);
                known.may_hold_value = nulls != Some(rows as u64);
                known
            })
    }
}
