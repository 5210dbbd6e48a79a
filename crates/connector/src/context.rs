//! What the engine lends to a connector while it reads or writes.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use crate::{Hints, Metrics, Options, Result};

/// A statement that has more to say than this is not read to the end.
const MAX_WARNINGS: usize = 100;

/// Everything that belongs to the reading process and not to a split: the batch size, counters,
/// warnings, credentials and other resources. Clones are cheap.
#[derive(Clone)]
pub struct ReadContext {
    batch_size: usize,
    metrics: Metrics,
    hints: Hints,
    warnings: Arc<Mutex<Vec<String>>>,
    credentials: Arc<Options>,
    resources: Arc<[Arc<dyn Any + Send + Sync>]>,
    /// `None` outside a statement.
    snapshots: Option<Arc<Snapshots>>,
}

/// For each table, and each type in which its connectors keep one, a statement's snapshot.
type Snapshots = Mutex<HashMap<(String, TypeId), Arc<dyn Any + Send + Sync>>>;

impl Default for ReadContext {
    fn default() -> Self {
        Self {
            batch_size: 8192,
            metrics: Metrics::default(),
            hints: Hints::default(),
            warnings: Arc::default(),
            credentials: Arc::default(),
            resources: Arc::default(),
            snapshots: None,
        }
    }
}

impl ReadContext {
    /// How many rows the engine would like in each item. It is at least one.
    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    /// Sets the batch size.
    #[must_use]
    pub fn with_batch_size(mut self, rows: usize) -> Self {
        self.batch_size = rows.max(1);
        self
    }

    /// Where to count what was read and skipped.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// Counts in `metrics` from now on.
    #[must_use]
    pub fn with_metrics(mut self, metrics: Metrics) -> Self {
        self.metrics = metrics;
        self
    }

    /// What the engine has learned so far about the rows that this scan should deliver.
    pub fn hints(&self) -> &Hints {
        &self.hints
    }

    /// Sets the hints. They name one table's columns, so a connector that reads another table,
    /// or renames columns, must not pass them on.
    #[must_use]
    #[doc(hidden)]
    pub fn with_hints(mut self, hints: Hints) -> Self {
        self.hints = hints;
        self
    }

    /// Where a split or a writer that came from another process finds its secrets, under the
    /// names of the table's options.
    pub fn credentials(&self) -> &Options {
        &self.credentials
    }

    /// Sets the credentials.
    #[must_use]
    pub fn with_credentials(mut self, options: Options) -> Self {
        self.credentials = Arc::new(options);
        self
    }

    /// The resource of type `T` that was given last, if any.
    pub fn resource<T: Any>(&self) -> Option<&T> {
        self.resources
            .iter()
            .rev()
            .find_map(|resource| resource.downcast_ref())
    }

    /// Lends connectors a resource, which they find by its type.
    #[must_use]
    pub fn with_resource<T: Any + Send + Sync>(mut self, resource: T) -> Self {
        let added: Arc<dyn Any + Send + Sync> = Arc::new(resource);
        self.resources = self.resources.iter().cloned().chain([added]).collect();
        self
    }

    /// Starts a statement, which has taken no [snapshot](ReadContext::snapshot) yet.
    #[must_use]
    #[doc(hidden)]
    pub fn for_statement(mut self) -> Self {
        self.snapshots = Some(Arc::default());
        self
    }

    /// Lets go of the statement's snapshots, which may hold locks, and clones of this context.
    #[doc(hidden)]
    pub fn end_statement(&self) {
        if let Some(snapshots) = &self.snapshots {
            let mut snapshots = snapshots.lock().unwrap_or_else(PoisonError::into_inner);
            snapshots.clear();
        }
    }

    /// The statement's one snapshot of a table, however often and by whatever names it is opened.
    /// Only the first call awaits `take`. `table` is the same for every spelling of its location.
    pub async fn snapshot<T: Clone + Send + 'static>(
        &self,
        table: &str,
        take: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        type Slot<T> = futures::lock::Mutex<Option<T>>;
        let slot = self.snapshots.as_ref().and_then(|snapshots| {
            let mut snapshots = snapshots.lock().unwrap_or_else(PoisonError::into_inner);
            let slot = snapshots.entry((table.to_owned(), TypeId::of::<T>()));
            Arc::clone(slot.or_insert_with(|| Arc::new(Slot::<T>::new(None))))
                .downcast::<Slot<T>>()
                .ok()
        });
        let Some(slot) = slot else {
            return take.await;
        };
        match &mut *slot.lock().await {
            Some(taken) => Ok(taken.clone()),
            none => Ok(none.insert(take.await?).clone()),
        }
    }

    /// Tells the user of something that does not stop the read. Repeats are dropped.
    pub fn warn(&self, message: String) {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&message) {
            warnings.push(message);
        }
    }

    /// Removes and returns the warnings so far.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl fmt::Debug for ReadContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadContext")
            .field("batch_size", &self.batch_size)
            .finish_non_exhaustive()
    }
}
