//! What an engine learns about the wanted rows while it runs.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;

use crate::{Condition, Predicate};

/// A sieve that keeps more than this share of its rows costs more than it saves.
const USEFUL_SHARE: f64 = 0.5;
/// Such a sieve is tried again after this many times the rows that it was tried on.
const REST: usize = 32;

/// Conditions on the requested columns of one scan, such as the keys that a join can match, or the
/// bound that a top-k has reached. Rows that fail any of them make no difference to the result.
///
/// They only ever tighten, and a source may ignore them, because the query applies its filters again.
/// The default has none. Clones are cheap.
#[derive(Clone, Default)]
pub struct Hints(Option<Arc<Shared>>);

struct Shared {
    current: Box<dyn Fn() -> Arc<[Condition]> + Send + Sync>,
    /// How the sieve on each set of columns last did.
    trials: Mutex<HashMap<Vec<String>, Trial>>,
}

#[derive(Clone, Copy, Default)]
struct Trial {
    kept_share: f64,
    rows_to_rest: usize,
}

impl Hints {
    /// For an engine. `current` is asked often, for the conditions as they are by then.
    #[doc(hidden)]
    pub fn new(current: impl Fn() -> Arc<[Condition]> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(Shared {
            current: Box::new(current),
            trials: Mutex::default(),
        })))
    }

    pub(crate) fn conditions(&self) -> Arc<[Condition]> {
        self.0
            .as_ref()
            .map_or_else(Arc::default, |source| (source.current)())
    }

    /// Predicates that every wanted row meets, to be tested against statistics.
    pub fn predicates(&self) -> Vec<Predicate> {
        self.conditions()
            .iter()
            .filter_map(Condition::implied)
            .collect()
    }

    /// The sieves that are worth their time on the next `rows` rows, the finest first. A reader of
    /// columns can apply each before it decodes any other column.
    pub fn sieves(&self, rows: usize) -> Vec<Sieve> {
        let Some(shared) = &self.0 else {
            return Vec::new();
        };
        let mut alike = BTreeMap::<Vec<String>, Vec<Condition>>::new();
        for condition in self.conditions().iter() {
            let mut columns: Vec<_> = condition.columns().into_iter().map(String::from).collect();
            columns.sort_unstable();
            columns.dedup();
            alike.entry(columns).or_default().push(condition.clone());
        }
        let (mut trials, mut sieves) = (shared.trials(), Vec::new());
        for (columns, conditions) in alike.into_iter().filter(|group| !group.0.is_empty()) {
            let trial = trials.entry(columns.clone()).or_default();
            trial.rows_to_rest = trial.rows_to_rest.saturating_sub(rows);
            if trial.rows_to_rest == 0 {
                let (condition, shared) = (Condition::And(conditions), Arc::clone(shared));
                sieves.push((
                    trial.kept_share,
                    Sieve {
                        columns,
                        condition,
                        shared,
                        rows,
                    },
                ));
            }
        }
        sieves.sort_by(|a, b| a.0.total_cmp(&b.0));
        sieves.into_iter().map(|(_, sieve)| sieve).collect()
    }
}

impl Shared {
    fn trials(&self) -> MutexGuard<'_, HashMap<Vec<String>, Trial>> {
        self.trials.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Those of some [`Hints`] that read the same columns.
pub struct Sieve {
    columns: Vec<String>,
    condition: Condition,
    shared: Arc<Shared>,
    /// The rows that it was asked for, of which earlier sieves may leave few.
    rows: usize,
}

impl Sieve {
    /// The columns that it reads.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// Which rows may be wanted, of a batch that has those columns. It is never null.
    pub fn keep(&self, batch: &RecordBatch) -> BooleanArray {
        let kept = self.test(batch);
        self.record(kept.count_set_bits(), kept.len());
        BooleanArray::new(kept, None)
    }

    /// The same for values that need not be rows, such as a dictionary's.
    #[doc(hidden)]
    pub fn test(&self, batch: &RecordBatch) -> BooleanBuffer {
        self.condition.may_match(batch)
    }

    /// Notes that such tests have `kept` so many of some `rows`.
    #[doc(hidden)]
    pub fn record(&self, kept: usize, rows: usize) {
        let kept_share = kept as f64 / rows.max(1) as f64;
        let rows_to_rest = if kept_share > USEFUL_SHARE {
            self.rows * REST
        } else {
            0
        };
        let trial = Trial {
            kept_share,
            rows_to_rest,
        };
        self.shared.trials().insert(self.columns.clone(), trial);
    }
}

impl fmt::Debug for Hints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Hints").field(&self.predicates()).finish()
    }
}

impl fmt::Debug for Sieve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sieve").field(&self.columns).finish()
    }
}
