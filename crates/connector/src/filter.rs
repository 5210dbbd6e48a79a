//! Chooses partitions by their values.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::Fields;
use arrow::row::{RowConverter, SortField};

use crate::condition::OnError;
use crate::{
    Condition, Counter, Hints, Leaf, Metrics, Partition, Predicate, ReadContext, Result, Value,
    Zone,
};

/// The conditions of one scan, as they bear on partitions.
pub struct PartitionFilter {
    keys: Fields,
    /// Conditions on partition columns alone. Nothing applies them after this filter.
    on_keys: Condition,
    /// Conditions that also name data columns. The engine applies them again.
    mixed: Condition,
    hints: Hints,
    order: Option<KeyOrder>,
    metrics: Metrics,
}

impl PartitionFilter {
    /// For an engine.
    #[doc(hidden)]
    pub fn new(
        keys: &Fields,
        conditions: &[Condition],
        order: Option<KeyOrder>,
        cx: &ReadContext,
    ) -> Self {
        let is_key = |name: &&str| keys.find(name).is_some();
        let on_keys = |condition: &Condition| condition.columns().iter().all(is_key);
        let (on_keys, mixed) = conditions.iter().cloned().partition(on_keys);
        Self {
            keys: keys.clone(),
            on_keys: Condition::And(on_keys),
            mixed: Condition::And(mixed),
            hints: cx.hints().clone(),
            order,
            metrics: cx.metrics().clone(),
        }
    }

    /// The filter that keeps every partition of a table with the partition columns `keys`.
    pub fn all(keys: &Fields) -> Self {
        Self::new(keys, &[], None, &ReadContext::default())
    }

    /// The filter that keeps just these partitions, however their values are spelled.
    pub fn only(keys: &Fields, partitions: &[Partition]) -> Result<Self> {
        let prefix = |depth| {
            let values = Partition::to_columns(partitions, &keys[..depth])?;
            Ok(Condition::Leaf(Arc::new(OneOf::new(values)?)))
        };
        let prefixes: Vec<_> = (1..=keys.len()).map(prefix).collect::<Result<_>>()?;
        Ok(Self::new(keys, &prefixes, None, &ReadContext::default()))
    }

    /// Whether it has no condition, and so keeps any partition without looking at its values.
    pub fn keeps_all(&self) -> bool {
        let is_empty =
            |condition: &Condition| matches!(condition, Condition::And(parts) if parts.is_empty());
        is_empty(&self.on_keys) && is_empty(&self.mixed) && self.hints.conditions().is_empty()
    }

    /// The table's partition columns.
    pub fn keys(&self) -> &Fields {
        &self.keys
    }

    /// Where a source counts the partitions that it leaves out unasked.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// What is known to hold of every row that is wanted. Some may name other columns than the partition columns.
    pub fn predicates(&self) -> Vec<Predicate> {
        let own = [&self.on_keys, &self.mixed]
            .into_iter()
            .filter_map(Condition::implied);
        own.chain(self.hints.predicates()).collect()
    }

    /// False only if no partition can remain whose values lie within the statistics of `zone`.
    pub fn may_match(&self, zone: &impl Zone) -> bool {
        self.predicates()
            .iter()
            .all(|predicate| predicate.may_match(zone))
    }

    /// Which partitions may remain, of a batch that has a row of typed values for each.
    pub fn may_keep(&self, values: &RecordBatch) -> BooleanBuffer {
        let all = BooleanBuffer::new_set(values.num_rows());
        self.keep(values, OnError::Keep).unwrap_or(all)
    }

    /// How many of the outermost partition columns decide everything. Below that depth nothing is ruled out.
    pub fn depth(&self) -> usize {
        let hints = self.hints.conditions();
        let conditions = [&self.on_keys, &self.mixed].into_iter().chain(hints.iter());
        let named = conditions.flat_map(Condition::columns);
        let levels = named.filter_map(|name| Some(self.keys.find(name)?.0));
        levels
            .chain(self.order.map(|order| order.level))
            .max()
            .map_or(0, |level| level + 1)
    }

    /// Whether the engine wishes for an order. The filter then returns what it retains in that
    /// order, and rules out more as rows are read: ask it again before listing under a prefix.
    pub fn is_ordered(&self) -> bool {
        self.order.is_some()
    }

    /// Those of `prefixes` under which something may match, judged by their values for the
    /// outermost `depth` partition columns. A prefix is a partition that has no values yet for the
    /// other partition columns.
    pub fn retain_prefixes(
        &self,
        prefixes: Vec<Partition>,
        depth: usize,
    ) -> Result<Vec<Partition>> {
        self.choose(prefixes, depth.min(self.keys.len()), OnError::Keep)
    }

    /// Those of `partitions` that remain.
    pub fn retain(&self, partitions: Vec<Partition>) -> Result<Vec<Partition>> {
        self.choose(partitions, self.keys.len(), OnError::Fail)
    }

    fn keep(&self, values: &RecordBatch, on_error: OnError) -> Result<BooleanBuffer> {
        let all = BooleanBuffer::new_set(values.num_rows());
        let kept = self.on_keys.keep(values, all, on_error)?;
        let hints = self.hints.conditions();
        let narrow = |kept, condition: &Condition| condition.keep(values, kept, OnError::Keep);
        [&self.mixed]
            .into_iter()
            .chain(hints.iter())
            .try_fold(kept, narrow)
    }

    fn choose(
        &self,
        mut partitions: Vec<Partition>,
        depth: usize,
        on_error: OnError,
    ) -> Result<Vec<Partition>> {
        let listed = partitions.len();
        let values = Partition::to_columns(&partitions, &self.keys[..depth])?;
        let mut kept: Vec<_> = self.keep(&values, on_error)?.set_indices().collect();
        self.metrics
            .add(Counter::PartitionsPruned, listed - kept.len());
        if let Some(KeyOrder { level, descending }) = self.order.filter(|order| order.level < depth)
        {
            let key = values.column(level);
            let compare = make_comparator(key, key, SortOptions::new(descending, false))?;
            kept.sort_by(|&a, &b| compare(a, b));
        }
        Ok(kept
            .into_iter()
            .map(|index| std::mem::take(&mut partitions[index]))
            .collect())
    }
}

/// An order of partitions, by one partition column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct KeyOrder {
    /// Which partition column, counted from the outermost.
    pub level: usize,
    /// Whether the greatest value comes first.
    pub descending: bool,
}

impl KeyOrder {
    /// The order of the partition column at `level`.
    pub fn new(level: usize, descending: bool) -> Self {
        Self { level, descending }
    }
}

/// Holds for the rows whose outermost partition columns have one of some sets of values.
struct OneOf {
    values: RecordBatch,
    converter: RowConverter,
    encoded: HashSet<Box<[u8]>>,
}

impl OneOf {
    fn new(values: RecordBatch) -> Result<Self> {
        let fields = values
            .columns()
            .iter()
            .map(|column| SortField::new(column.data_type().clone()));
        let converter = RowConverter::new(fields.collect())?;
        let rows = converter.convert_columns(values.columns())?;
        let encoded = rows.iter().map(|row| row.data().into()).collect();
        Ok(Self {
            values,
            converter,
            encoded,
        })
    }
}

impl Leaf for OneOf {
    fn columns(&self) -> Vec<&str> {
        let fields = self.values.schema_ref().fields().iter();
        fields.map(|field| field.name().as_str()).collect()
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let rows = self
            .converter
            .convert_columns(&batch.columns()[..self.values.num_columns()])?;
        Ok(rows
            .iter()
            .map(|row| Some(self.encoded.contains(row.data())))
            .collect())
    }

    fn predicate(&self) -> Option<Predicate> {
        let ([name], [column]) = (&self.columns()[..], self.values.columns()) else {
            return None;
        };
        let listed = Predicate::In((*name).to_owned(), Value::from_column(column).ok()?);
        let null = (column.null_count() > 0).then(|| Predicate::IsNull((*name).to_owned()));
        Some(Predicate::Or([listed].into_iter().chain(null).collect()))
    }
}
