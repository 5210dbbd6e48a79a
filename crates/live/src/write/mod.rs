//! Whatever changes a table's rows or columns. It all takes turns under the log's lock.

mod append;
mod commit;
mod pause;
mod queue;
mod tier;
mod view;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::Fields;
use lakehead_connector::Result;
use lakehead_store::blocking;
use lakehead_table::{Layout, Operation, Positions, Transaction, VersionedSnapshot, with_columns};

pub(crate) use self::commit::LiveFormat;
pub(crate) use self::pause::Pause;
pub use self::queue::BlockingCallers;
use self::queue::Request;
pub use self::tier::Tiered;
pub(crate) use self::tier::{LogEnd, Tiering};
use self::view::{Exclusive, State};
use crate::backlog::Backlog;
use crate::history::{Format, History};
use crate::log::Log;
use crate::rows::Shape;
use crate::settings::Settings;

/// One process's way to change one table. Any number of tasks may share it.
pub(crate) struct Writer {
    pub(crate) format: Format,
    pub(crate) log: Log,
    pub(crate) settings: Settings,
    pub(crate) backlog: Backlog,
    /// The table and its columns, as last seen.
    known: Mutex<(Arc<dyn VersionedSnapshot>, Arc<Shape>)>,
    /// The appends that will share the next frame.
    queue: Mutex<Vec<Request>>,
    state: Arc<tokio::sync::Mutex<State>>,
}

impl Writer {
    pub(crate) async fn open(history: &History) -> Result<Arc<Self>> {
        history.check_primary_key()?;
        let shape = Arc::new(Shape::new(Arc::new(history.layout()?)));
        let (log, settings) = (
            history.open_log().await?,
            Settings::of(Some(history.metadata()), &history.location().options)?,
        );
        Ok(Arc::new(Self {
            format: Arc::clone(&history.format),
            settings,
            backlog: Backlog::new(settings),
            known: Mutex::new((Arc::clone(&history.snapshot), shape)),
            queue: Mutex::default(),
            state: Arc::new(State::new(log.clone()).into()),
            log,
        }))
    }

    /// The table as the table layer commits to it.
    pub(crate) fn table(self: &Arc<Self>) -> LiveFormat {
        LiveFormat(Arc::clone(self), Arc::default())
    }

    pub(crate) fn shape(&self) -> Arc<Shape> {
        Arc::clone(&locked(&self.known).1)
    }

    fn snapshot(&self) -> Arc<dyn VersionedSnapshot> {
        Arc::clone(&locked(&self.known).0)
    }

    /// The latest history, if this writer may still commit to it.
    pub(crate) async fn latest(&self) -> Result<History> {
        let history = History::load(&self.format).await?;
        history.layout()?;
        history.check_current(&self.log).map(|()| history)
    }

    /// Where every stream stands now.
    pub(crate) async fn positions(self: &Arc<Self>) -> Result<Positions> {
        self.exclusively(|exclusive| Ok(exclusive.view.positions.clone()))
            .await
    }

    /// Gives the table those of `columns` that it lacks, and sets `properties`.
    pub(crate) async fn alter(
        self: &Arc<Self>,
        columns: &Fields,
        properties: BTreeMap<String, String>,
    ) -> Result<()> {
        let base = self.snapshot();
        let schema = with_columns(base.as_ref(), &base.metadata().schema, columns)?;
        let layout = base.layout_of(schema.as_ref().unwrap_or(&base.metadata().schema))?;
        self.alter_to(Arc::new(layout), properties).await
    }

    async fn alter_to(
        self: &Arc<Self>,
        layout: Arc<Layout>,
        properties: BTreeMap<String, String>,
    ) -> Result<()> {
        let table = self.table();
        let mut transaction =
            Transaction::new(&table, self.snapshot(), Operation::Alter).adding(layout, Vec::new());
        transaction.change.properties = properties;
        transaction.commit().await.map(drop)
    }

    /// Starts a new segment, so that all before it can be removed once they are tiered.
    pub(crate) async fn roll(self: &Arc<Self>) -> Result<()> {
        self.exclusively(|exclusive| exclusive.turn.roll()).await
    }

    #[cfg(test)]
    pub(crate) async fn is_trusted(&self) -> bool {
        self.state.lock().await.is_trusted()
    }

    /// Runs `work` with the log locked and repaired, and with all in it known.
    async fn exclusively<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Exclusive<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (writer, mut state) = (Arc::clone(self), Arc::clone(&self.state).lock_owned().await);
        blocking(move || state.exclusively(&writer, work)).await
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
