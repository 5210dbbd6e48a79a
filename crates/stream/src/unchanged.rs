//! Gives an update the values that its source has left out, since they did not change. They come from an earlier
//! row of the epoch, or else from the table.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListBuilder, RecordBatch, StringBuilder, UInt32Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, interleave, take_record_batch};
use futures::TryStreamExt;
use lakehead_connector::{ChangeType, Result, assign, find_field};
use lakehead_store::{Spill, Spilled};

use crate::mirror::Mirror;
use crate::plan::Step;

/// More of an epoch's rows than this wait on the disk.
const HELD_BYTES: usize = 128 << 20;

/// A batch's number, and a row of it.
type Place = (usize, usize);

/// The rows of an epoch so far.
pub(crate) struct EpochRows {
    /// The position of the column [`UNCHANGED`](lakehead_connector::UNCHANGED).
    unchanged: usize,
    batches: Vec<Kept>,
    /// For each, which of its rows are deletes.
    deletes: Vec<BooleanBuffer>,
    bytes: usize,
    spill: Option<Spill>,
    /// The last row of each key in the first `indexed` batches, unless that deletes it. Most epochs never need it.
    index: HashMap<Box<[u8]>, Option<Place>>,
    indexed: usize,
}

enum Kept {
    InMemory(RecordBatch),
    OnDisk(Spilled),
}

impl Kept {
    fn read(&self) -> Result<RecordBatch> {
        match self {
            Self::InMemory(rows) => Ok(rows.clone()),
            Self::OnDisk(spilled) => Ok(spilled.read()?.swap_remove(0)),
        }
    }
}

/// Where the row is that an update replaces.
#[derive(Clone, Copy)]
enum Before {
    SameBatch(usize),
    Epoch(Place),
    /// In the table, if anywhere. This row of the batch has its key.
    Table(usize),
    /// The epoch has deleted it.
    Gone,
}

impl EpochRows {
    pub(crate) fn new(unchanged: usize) -> Self {
        Self {
            unchanged,
            batches: Vec::new(),
            deletes: Vec::new(),
            bytes: 0,
            spill: None,
            index: HashMap::new(),
            indexed: 0,
        }
    }

    /// `rows` with the values that can be found. Each then names only the columns that `step` needs, and that are still unknown.
    pub(crate) async fn complete(
        &mut self,
        mut rows: RecordBatch,
        changes: &[ChangeType],
        mirror: &Mirror<'_>,
        step: &dyn Step,
    ) -> Result<RecordBatch> {
        let lists = Arc::clone(rows.column(self.unchanged));
        if lists.null_count() == lists.len() {
            return Ok(rows);
        }
        if any_names(&lists).next().is_some() {
            rows = self.fill(&rows, changes, mirror, step).await?;
        }
        let is_kept = |change: &ChangeType| *change != ChangeType::UpdatePreimage;
        let kept = filter_record_batch(&rows, &Vec::from_iter(changes.iter().map(is_kept)).into())?;
        self.deletes.push(
            changes
                .iter()
                .filter(|change| is_kept(change))
                .map(|change| change.removes())
                .collect(),
        );
        self.bytes += kept.get_array_memory_size();
        self.batches.push(match &mut self.spill {
            _ if self.bytes <= HELD_BYTES => Kept::InMemory(kept),
            Some(spill) => Kept::OnDisk(spill.write(&[kept])?),
            none => Kept::OnDisk(none.insert(Spill::new()?).write(&[kept])?),
        });
        Ok(rows)
    }

    async fn fill(
        &mut self,
        rows: &RecordBatch,
        changes: &[ChangeType],
        mirror: &Mirror<'_>,
        step: &dyn Step,
    ) -> Result<RecordBatch> {
        let lists = rows.column(self.unchanged);
        let needed: BTreeSet<_> = any_names(lists)
            .filter(|name| step.passes(name) || step.examines(name))
            .collect();
        let before = self.find(rows, changes, mirror)?;

        // The batch itself, then those of the epoch that it needs, then the table's.
        let (mut sources, mut numbers) = (vec![rows.clone()], HashMap::new());
        for before in before.iter().flatten() {
            if let &Before::Epoch((batch, _)) = before
                && !numbers.contains_key(&batch)
            {
                numbers.insert(batch, sources.len());
                sources.push(self.batches[batch].read()?);
            }
        }
        let (of_epoch, keys) = (sources.len(), mirror.encode(rows, rows)?);
        let sought = Vec::from_iter(before.iter().filter_map(|before| match before {
            Some(Before::Table(row)) => Some(*row),
            _ => None,
        }));
        let mut stored: HashMap<_, _> = sought
            .iter()
            .map(|&row| (keys.row(row).data(), None))
            .collect();
        let passed = Vec::from_iter(needed.iter().copied().filter(|name| step.passes(name)));
        if !sought.is_empty() && !passed.is_empty() {
            let sought = take_record_batch(
                &mirror.keys(rows)?,
                &UInt32Array::from_iter_values(sought.iter().map(|&row| row as u32)),
            )?;
            let mut batches = mirror.read(&passed, Some(&sought)).await?;
            while let Some(batch) = batches.try_next().await? {
                let mut wanted = Vec::new();
                for (row, key) in mirror.encode(&batch, rows)?.iter().enumerate() {
                    if let Some(place) = stored.get_mut(key.data()) {
                        *place = Some((sources.len(), wanted.len()));
                        wanted.push(row as u32);
                    }
                }
                if !wanted.is_empty() {
                    sources.push(take_record_batch(&batch, &UInt32Array::from(wanted))?);
                }
            }
        }

        let (mut columns, mut unknown) =
            (rows.columns().to_vec(), vec![Vec::new(); rows.num_rows()]);
        for name in needed {
            let position = rows.schema_ref().index_of(name)?;
            let lacks = |(source, row): Place| {
                names(sources[source].column(self.unchanged), row).any(|own| own == name)
            };
            let mut places: Vec<Option<Place>> = Vec::with_capacity(rows.num_rows());
            for (row, before) in before.iter().enumerate() {
                let place = match before.filter(|_| lacks((0, row))) {
                    None => Some((0, row)),
                    Some(Before::Gone) => None,
                    Some(Before::SameBatch(earlier)) => places[earlier],
                    Some(Before::Epoch((batch, row))) => {
                        Some((numbers[&batch], row)).filter(|&place| !lacks(place))
                    }
                    Some(Before::Table(row)) => {
                        stored[keys.row(row).data()].filter(|_| step.passes(name))
                    }
                };
                unknown[row].extend(place.is_none().then_some(Some(name)));
                places.push(place);
            }
            let field = rows.schema_ref().field(position);
            let values = |(number, source): (usize, &RecordBatch)| match find_field(
                source.schema_ref().fields(),
                name,
            ) {
                _ if number < of_epoch => Ok(Arc::clone(source.column(position))),
                Some((stored, _)) => assign(source.column(stored), field),
                None => Ok(new_null_array(field.data_type(), source.num_rows())),
            };
            let values = sources
                .iter()
                .enumerate()
                .map(values)
                .collect::<Result<Vec<_>>>()?;
            let places = Vec::from_iter(
                places
                    .into_iter()
                    .enumerate()
                    .map(|(row, place)| place.unwrap_or((0, row))),
            );
            columns[position] =
                interleave(&Vec::from_iter(values.iter().map(AsRef::as_ref)), &places)?;
        }
        let mut lists = ListBuilder::new(StringBuilder::new());
        lists.extend(unknown.into_iter().map(Some));
        columns[self.unchanged] = Arc::new(lists.finish());
        Ok(RecordBatch::try_new(rows.schema(), columns)?)
    }

    /// For each of `rows` that lacks a value, where its earlier self is.
    fn find(
        &mut self,
        rows: &RecordBatch,
        changes: &[ChangeType],
        mirror: &Mirror<'_>,
    ) -> Result<Vec<Option<Before>>> {
        for (number, kept) in self.batches.iter().enumerate().skip(self.indexed) {
            let keys = mirror.encode(&kept.read()?, rows)?;
            self.index.extend(keys.iter().enumerate().map(|(row, key)| {
                (
                    key.data().into(),
                    (!self.deletes[number].value(row)).then_some((number, row)),
                )
            }));
        }
        self.indexed = self.batches.len();
        let (keys, mut own) = (mirror.encode(rows, rows)?, HashMap::<_, usize>::new());
        let find = |row: usize| {
            let old = row - usize::from(row > 0 && changes[row - 1] == ChangeType::UpdatePreimage);
            let key = keys.row(old).data();
            let before = names(rows.column(self.unchanged), row).next().map(|_| {
                match (own.get(key), self.index.get(key)) {
                    (Some(&earlier), _) if changes[earlier] == ChangeType::Delete => Before::Gone,
                    (Some(&earlier), _) => Before::SameBatch(earlier),
                    (None, Some(&place)) => place.map_or(Before::Gone, Before::Epoch),
                    (None, None) => Before::Table(old),
                }
            });
            if changes[row] != ChangeType::UpdatePreimage {
                own.insert(keys.row(row).data(), row);
            }
            before
        };
        Ok((0..rows.num_rows()).map(find).collect())
    }
}

/// The columns that one row of the column [`UNCHANGED`](lakehead_connector::UNCHANGED) names.
fn names(lists: &ArrayRef, row: usize) -> impl Iterator<Item = &str> {
    within(lists, row, row + 1)
}

/// Those that any row does.
pub(crate) fn any_names(lists: &ArrayRef) -> impl Iterator<Item = &str> {
    within(lists, 0, lists.len())
}

fn within(lists: &ArrayRef, first: usize, end: usize) -> impl Iterator<Item = &str> {
    let lists = lists.as_list::<i32>();
    let (texts, offsets) = (lists.values().as_string::<i32>(), lists.value_offsets());
    (offsets[first]..offsets[end]).map(|index| texts.value(index as usize))
}
