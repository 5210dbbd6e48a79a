//! Chooses partitions by their keys.

use arrow::array::make_comparator;
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::Fields;

use super::condition::OnError;
use crate::{Condition, Counter, Hints, KeyOrder, Metrics, Partition, ReadContext, Result};

/// The conditions of one scan, as they bear on partitions.
pub struct PartitionFilter {
    keys: Fields,
    /// Conditions on keys alone. Nothing applies them after this filter.
    on_keys: Condition,
    /// Conditions that also name data columns. The engine applies them again.
    mixed: Condition,
    hints: Hints,
    order: Option<KeyOrder>,
    metrics: Metrics,
}

impl PartitionFilter {
    pub(crate) fn new(
        keys: &Fields,
        conditions: &[Condition],
        order: Option<KeyOrder>,
        cx: &ReadContext,
    ) -> Self {
        let is_key = |name: &&str| keys.find(name).is_some();
        let on_keys = |it: &Condition| it.columns().iter().all(is_key);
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

    /// How many of the outermost keys decide everything. Below that depth nothing is ruled out.
    pub fn depth(&self) -> usize {
        let hints = self.hints.conditions();
        let conditions = [&self.on_keys, &self.mixed].into_iter().chain(hints.iter());
        let named = conditions.flat_map(Condition::columns);
        let levels = named.filter_map(|name| Some(self.keys.find(name)?.0));
        levels
            .chain(self.order.map(|it| it.level))
            .max()
            .map_or(0, |it| it + 1)
    }

    /// Whether the engine wishes for an order. The filter then returns what it retains in that
    /// order, and rules out more as rows are read: ask it again before listing under a prefix.
    pub fn is_ordered(&self) -> bool {
        self.order.is_some()
    }

    /// Those of `prefixes` under which something may match, judged by their values for the
    /// outermost `depth` keys. A prefix is a partition that has no values yet for the other keys.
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

    fn choose(
        &self,
        mut partitions: Vec<Partition>,
        depth: usize,
        on_error: OnError,
    ) -> Result<Vec<Partition>> {
        let listed = partitions.len();
        let values = Partition::to_columns(&partitions, &self.keys[..depth])?;
        let kept = self
            .on_keys
            .keep(&values, BooleanBuffer::new_set(listed), on_error)?;
        let kept = self.mixed.keep(&values, kept, OnError::Keep)?;
        let hints = self.hints.conditions();
        let narrow = |kept, hint: &Condition| hint.keep(&values, kept, OnError::Keep);
        let mut kept: Vec<_> = hints.iter().try_fold(kept, narrow)?.set_indices().collect();
        self.metrics
            .add(Counter::PartitionsPruned, listed - kept.len());
        if let Some(KeyOrder { level, descending }) = self.order.filter(|it| it.level < depth) {
            let key = values.column(level);
            let compare = make_comparator(key, key, SortOptions::new(descending, false))?;
            kept.sort_by(|&a, &b| compare(a, b));
        }
        Ok(kept
            .into_iter()
            .map(|it| std::mem::take(&mut partitions[it]))
            .collect())
    }
}
