//! Chooses partitions by their keys.

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Fields;

use super::condition::OnError;
use crate::{Condition, Counter, Metrics, Partition, Result};

/// The conditions of one scan, as they bear on partitions.
pub struct PartitionFilter {
    keys: Fields,
    /// Conditions on keys alone. Nothing applies them after this filter.
    on_keys: Condition,
    /// Conditions that also name data columns. The engine applies them again.
    mixed: Condition,
    metrics: Metrics,
}

impl PartitionFilter {
    pub(crate) fn new(keys: &Fields, conditions: &[Condition], metrics: &Metrics) -> Self {
        let is_key = |name: &&str| keys.find(name).is_some();
        let on_keys = |it: &Condition| it.columns().iter().all(is_key);
        let (on_keys, mixed) = conditions.iter().cloned().partition(on_keys);
        Self {
            keys: keys.clone(),
            on_keys: Condition::And(on_keys),
            mixed: Condition::And(mixed),
            metrics: metrics.clone(),
        }
    }

    /// How many of the outermost keys decide everything. Below that depth nothing is ruled out.
    pub fn depth(&self) -> usize {
        let named = [&self.on_keys, &self.mixed]
            .into_iter()
            .flat_map(Condition::columns);
        let depths = named.filter_map(|name| Some(self.keys.find(name)?.0 + 1));
        depths.max().unwrap_or(0)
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
        let mut kept = kept.iter();
        partitions.retain(|_| kept.next() == Some(true));
        self.metrics
            .add(Counter::PartitionsPruned, listed - partitions.len());
        Ok(partitions)
    }
}
