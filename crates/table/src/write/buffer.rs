//! Gathers rows by partition in bounded memory, so that shuffled input makes few files.
//!
//! Batches are kept as they came, with a list of rows for each partition. When a run of them fills
//! its share of memory, a partition with enough for a file becomes one. The rows of the others go
//! to one temporary file, and return when their partition has enough or the task ends.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{concat_batches, interleave_record_batch};
use arrow::row::{RowConverter, SortField};
use lakehead_connector::Result;
use lakehead_store::{Spill, Spilled, cores, each_on_a_thread};

/// The most that a run holds in memory.
pub(super) const RUN_BYTES: usize = 96 << 20;
/// Rows that take this much memory are enough for a file.
const FILE_BYTES: usize = 72 << 20;
const GATHERED_ROWS: usize = 8192;

/// A batch of the run, and a row of that batch.
type Place = (u32, u32);

/// The rows of partitions, each of which has a label of type `L`.
pub(super) struct Buffer<L> {
    keys: Option<RowConverter>,
    /// The position in `partitions` for the encoded values of the partition columns.
    positions: HashMap<Box<[u8]>, usize, foldhash::fast::RandomState>,
    partitions: Vec<Waiting<L>>,
    run: Vec<RecordBatch>,
    run_bytes: usize,
    spill: Option<Spill>,
}

struct Waiting<L> {
    label: L,
    places: Vec<Place>,
    spilled: Vec<Spilled>,
    /// The memory that all its rows would take.
    bytes: usize,
}

impl<L: Clone> Buffer<L> {
    pub(super) fn new() -> Self {
        Self {
            keys: None,
            positions: HashMap::default(),
            partitions: Vec::new(),
            run: Vec::new(),
            run_bytes: 0,
            spill: None,
        }
    }

    /// Takes a batch and the `keys` of its rows. `label` is asked about each row that is the first
    /// of its partition. If it fails, no row is taken. Returns the files that are ready.
    pub(super) fn push(
        &mut self,
        batch: RecordBatch,
        keys: &[ArrayRef],
        label: impl Fn(usize) -> Result<L>,
    ) -> Result<Vec<Load<L>>> {
        let sizes = batch
            .columns()
            .iter()
            .map(|column| column.to_data().get_slice_memory_size());
        let row_bytes = sizes
            .sum::<Result<usize, _>>()?
            .div_ceil(batch.num_rows().max(1))
            + size_of::<Place>();
        let converter = match &mut self.keys {
            Some(converter) => converter,
            none => none.insert(RowConverter::new(
                keys.iter()
                    .map(|key| SortField::new(key.data_type().clone()))
                    .collect(),
            )?),
        };
        let encoded = (!keys.is_empty())
            .then(|| converter.convert_columns(keys))
            .transpose()?;
        let mut positions = Vec::with_capacity(batch.num_rows());
        for row in 0..batch.num_rows() {
            let key = encoded
                .as_ref()
                .map_or(&[][..], |keys| keys.row(row).data());
            let position = match self.positions.get(key) {
                Some(&known) => known,
                None => {
                    self.partitions.push(Waiting {
                        label: label(row)?,
                        places: Vec::new(),
                        spilled: Vec::new(),
                        bytes: 0,
                    });
                    *self
                        .positions
                        .entry(key.into())
                        .or_insert(self.partitions.len() - 1)
                }
            };
            positions.push(position);
        }
        for (row, position) in positions.into_iter().enumerate() {
            self.partitions[position]
                .places
                .push((self.run.len() as u32, row as u32));
            self.partitions[position].bytes += row_bytes;
        }
        self.run_bytes += row_bytes * batch.num_rows();
        self.run.push(batch);
        if self.run_bytes < RUN_BYTES {
            Ok(Vec::new())
        } else {
            self.end_run(FILE_BYTES)
        }
    }

    /// A file for each partition that still has rows.
    pub(super) fn finish(&mut self) -> Result<Vec<Load<L>>> {
        self.end_run(0)
    }

    fn end_run(&mut self, enough: usize) -> Result<Vec<Load<L>>> {
        let (run, mut loads, mut staying) = (
            Arc::<[_]>::from(take(&mut self.run)),
            Vec::new(),
            Vec::new(),
        );
        self.run_bytes = 0;
        for partition in self
            .partitions
            .iter_mut()
            .filter(|partition| partition.bytes > 0)
        {
            let places = take(&mut partition.places);
            if partition.bytes >= enough {
                loads.push(Load {
                    label: partition.label.clone(),
                    bytes: take(&mut partition.bytes),
                    spilled: take(&mut partition.spilled),
                    run: Arc::clone(&run),
                    places,
                });
            } else if !places.is_empty() {
                staying.push((places, &mut partition.spilled));
            }
        }
        if staying.is_empty() {
            return Ok(loads);
        }
        let spill = &*match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::new()?),
        };
        let share = staying.len().div_ceil(cores());
        each_on_a_thread(staying.chunks_mut(share), |share| {
            share.iter_mut().try_for_each(|(places, spilled)| {
                spill
                    .write(&gather(&run, places)?)
                    .map(|piece| spilled.push(piece))
            })
        })?;
        Ok(loads)
    }
}

/// The rows of one file, still where they were buffered.
pub(super) struct Load<L> {
    pub(super) label: L,
    /// The memory that they will take.
    pub(super) bytes: usize,
    spilled: Vec<Spilled>,
    run: Arc<[RecordBatch]>,
    places: Vec<Place>,
}

impl<L> Load<L> {
    pub(super) fn empty(label: L) -> Self {
        Self {
            label,
            bytes: 0,
            spilled: Vec::new(),
            run: Arc::default(),
            places: Vec::new(),
        }
    }

    /// The rows, in the order in which they came.
    pub(super) fn into_batches(self) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        for spilled in &self.spilled {
            batches.extend(spilled.read()?);
        }
        batches.extend(gather(&self.run, &self.places)?);
        // An encoder judges a column by its first batch, and is slow on small ones.
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        match &batches[..] {
            [first, _, ..] if rows <= GATHERED_ROWS => {
                Ok(vec![concat_batches(first.schema_ref(), &batches)?])
            }
            _ => Ok(batches),
        }
    }
}

fn gather(run: &[RecordBatch], places: &[Place]) -> Result<Vec<RecordBatch>> {
    if places.len() == run.iter().map(RecordBatch::num_rows).sum::<usize>() {
        return Ok(run.to_vec());
    }
    let batch = |places: &[Place]| {
        let (first, last) = (places[0].0 as usize, places[places.len() - 1].0 as usize);
        let sources: Vec<_> = run[first..=last].iter().collect();
        let places: Vec<_> = places
            .iter()
            .map(|&(batch, row)| (batch as usize - first, row as usize))
            .collect();
        Ok(interleave_record_batch(&sources, &places)?)
    };
    places.chunks(GATHERED_ROWS).map(batch).collect()
}
