//! A set of primary keys, made to test whole columns against.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::{cast, concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use lakehead_connector::{Comparison, InlineRows, Predicate, Result, Value};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::bounds::Measurer;
use crate::{Bounds, FileStatistics};

/// Up to this many keys are sought one by one in statistics and bloom filters, and more by their range.
const LISTED_KEYS: usize = 256;
/// The filter has this many bits for each key, within these limits.
const BITS_PER_KEY: usize = 64;
const FILTER_BITS: (usize, usize) = (1 << 9, 1 << 27);

/// Some values of a primary key.
pub struct KeySet {
    columns: SchemaRef,
    /// The keys as they came, each once.
    batches: Vec<RecordBatch>,
    /// The keys as bytes, unless they are single integers.
    encoded: Option<(RowConverter, Rows)>,
    /// Each key's fingerprint, which for an integer is itself, and its number.
    table: HashTable<(i64, u32)>,
    /// A bit for the low bits of each fingerprint. Most absent keys stop here, and sorted integers walk it in order.
    filter: Vec<u64>,
    hasher: RandomState,
    predicates: OnceLock<Vec<Predicate>>,
}

impl KeySet {
    /// An empty set of keys that have these `columns`, which is quickest for about so many.
    pub fn new(columns: SchemaRef, capacity: usize) -> Result<Self> {
        let is_integer =
            matches!(&columns.fields()[..], [only] if only.data_type().is_signed_integer());
        let fields = columns
            .fields()
            .iter()
            .map(|column| SortField::new(column.data_type().clone()));
        let converter = (!is_integer)
            .then(|| RowConverter::new(fields.collect()))
            .transpose()?;
        let bits = capacity
            .saturating_mul(BITS_PER_KEY)
            .clamp(FILTER_BITS.0, FILTER_BITS.1);
        Ok(Self {
            columns,
            batches: Vec::new(),
            encoded: converter.map(|converter| {
                let none = converter.empty_rows(0, 0);
                (converter, none)
            }),
            table: HashTable::with_capacity(capacity),
            filter: vec![0; bits.next_power_of_two() / 64],
            hasher: RandomState::default(),
            predicates: OnceLock::new(),
        })
    }

    /// The columns of its keys.
    pub fn columns(&self) -> &SchemaRef {
        &self.columns
    }

    /// How many keys it has.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether it has no key.
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// Adds the keys of `rows`, from the last to the first, and returns which were new.
    pub fn insert(&mut self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let keys = self.keys_of(rows)?;
        let (prints, given) = self.fingerprints(&keys)?;
        let mut new = BooleanBufferBuilder::new(prints.len());
        new.append_n(prints.len(), false);
        for (row, &print) in prints.iter().enumerate().rev() {
            let (number, (word, bit)) = (self.table.len() as u32, self.place(print));
            let is_same = |known: &(i64, u32)| {
                is_same(self.encoded.as_ref(), known, print, given.as_ref(), row)
            };
            let hash = |known: &(i64, u32)| self.hasher.hash_one(known.0);
            if let Entry::Vacant(entry) =
                self.table.entry(self.hasher.hash_one(print), is_same, hash)
            {
                entry.insert((print, number));
                if let Some(((_, own), given)) = self.encoded.as_mut().zip(given.as_ref()) {
                    own.push(given.row(row));
                }
                self.filter[word] |= bit;
                new.set_bit(row, true);
            }
        }
        let new = new.finish();
        self.predicates.take();
        self.batches
            .push(filter_record_batch(&keys, &new.clone().into())?);
        Ok(new)
    }

    /// Adds the keys of `other`.
    pub fn extend(&mut self, other: &Self) -> Result<()> {
        other
            .batches
            .iter()
            .try_for_each(|keys| self.insert(keys).map(drop))
    }

    /// Which of `rows` have one of its keys.
    pub fn contains(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let keys = self.keys_of(rows)?;
        let (prints, given) = self.fingerprints(&keys)?;
        let found = BooleanBuffer::collect_bool(prints.len(), |row| {
            let (print, (word, bit)) = (prints[row], self.place(prints[row]));
            let is_same = |known: &(i64, u32)| {
                is_same(self.encoded.as_ref(), known, print, given.as_ref(), row)
            };
            self.filter[word] & bit != 0
                && self
                    .table
                    .find(self.hasher.hash_one(print), is_same)
                    .is_some()
        });
        // Another writer may have stored a null.
        Ok(match keys.column(0).nulls() {
            Some(nulls) => &found & nulls.inner(),
            None => found,
        })
    }

    /// Those of `rows` whose keys it has, or with `has` false those whose keys it lacks.
    pub fn filter(&self, rows: &RecordBatch, has: bool) -> Result<RecordBatch> {
        let found = self.contains(rows)?;
        Ok(filter_record_batch(
            rows,
            &if has { found } else { !&found }.into(),
        )?)
    }

    /// What every row meets that has one of its keys.
    pub fn predicates(&self) -> &[Predicate] {
        // Without any, all rows are tested.
        self.predicates
            .get_or_init(|| self.describe().unwrap_or_default())
    }

    fn describe(&self) -> Result<Vec<Predicate>> {
        if self.table.len() <= LISTED_KEYS {
            let keys = concat_batches(&self.columns, &self.batches)?;
            let columns = self.columns.fields().iter().zip(keys.columns());
            return columns
                .map(|(column, values)| {
                    Ok(Predicate::In(
                        column.name().clone(),
                        Value::from_column(values)?,
                    ))
                })
                .collect();
        }
        let mut measurer = Measurer::new(self.columns.fields());
        self.batches.iter().for_each(|keys| measurer.observe(keys));
        let FileStatistics::Measured(columns) = measurer.finish()? else {
            return Ok(Vec::new());
        };
        let range = |Bounds {
                         column, extremes, ..
                     }| {
            let [least, greatest] = extremes?;
            Some([
                Predicate::compare(&column, Comparison::GtEq, least),
                Predicate::compare(&column, Comparison::LtEq, greatest),
            ])
        };
        Ok(columns.into_iter().filter_map(range).flatten().collect())
    }

    /// Those of the columns of `rows` that are its own.
    pub fn keys_of(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let names = self.columns.fields().iter().map(|column| column.name());
        let columns = names.map(|name| Ok(rows.column(rows.schema_ref().index_of(name)?).clone()));
        Ok(RecordBatch::try_new(
            self.columns.clone(),
            columns.collect::<Result<_>>()?,
        )?)
    }

    fn fingerprints(&self, keys: &RecordBatch) -> Result<(ScalarBuffer<i64>, Option<Rows>)> {
        let Some((converter, _)) = &self.encoded else {
            let integers = cast(keys.column(0), &DataType::Int64)?;
            return Ok((integers.as_primitive::<Int64Type>().values().clone(), None));
        };
        let rows = converter.convert_columns(keys.columns())?;
        let prints = rows
            .iter()
            .map(|row| self.hasher.hash_one(row.data()) as i64);
        Ok((prints.collect(), Some(rows)))
    }

    fn place(&self, print: i64) -> (usize, u64) {
        let low = (print ^ (print >> 32)) as usize;
        ((low / 64) & (self.filter.len() - 1), 1 << (low % 64))
    }
}

/// Whether an entry of the table is the key at `row` among those `given`, whose fingerprint is `print`.
fn is_same(
    own: Option<&(RowConverter, Rows)>,
    known: &(i64, u32),
    print: i64,
    given: Option<&Rows>,
    row: usize,
) -> bool {
    known.0 == print
        && own
            .zip(given)
            .is_none_or(|((_, own), given)| own.row(known.1 as usize) == given.row(row))
}

impl Serialize for KeySet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let keys = concat_batches(&self.columns, &self.batches).map_err(ser::Error::custom)?;
        InlineRows(detached(&keys)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for KeySet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let InlineRows(keys) = InlineRows::deserialize(deserializer)?;
        let mut set = Self::new(keys.schema(), keys.num_rows()).map_err(de::Error::custom)?;
        set.insert(&keys).map_err(de::Error::custom)?;
        Ok(set)
    }
}

/// The same keys, without the other bytes of the buffers that their text points into.
fn detached(keys: &RecordBatch) -> RecordBatch {
    let column = |values: &ArrayRef| match values.as_string_view_opt() {
        Some(texts) => Arc::new(texts.gc()) as _,
        None => values.clone(),
    };
    RecordBatch::try_new(keys.schema(), keys.columns().iter().map(column).collect())
        .unwrap_or_else(|_| keys.clone())
}
