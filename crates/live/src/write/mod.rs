//! Whatever changes a table's rows or columns. It all takes turns under the log's lock.

mod change;
mod queue;
mod retype;
mod view;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use lakehead_connector::{Advance, Error, ErrorKind, Result, Row, Value, check_not_null};
use lakehead_delta::{DataFiles, FileAction};
use lakehead_store::blocking;

pub(crate) use self::change::{Change, Dropping, is_as_asked};
pub use self::queue::BlockingCallers;
use self::queue::Request;
use self::view::{Exclusive, State};
use crate::history::History;
use crate::log::Log;
use crate::positions::Positions;
use crate::rows::{Data, Shape, packed_size};
use crate::settings::Settings;
use crate::site::Site;
use crate::upkeep::{Backlog, LOADED};

/// The most that a stream's name and position may take together.
const MAX_POSITION_BYTES: usize = 16 << 20;

/// How a write moves a stream.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// From just this position, or the write is a conflict.
    Advance(Advance),
    /// To this number. If the stream has reached it, the write is a repeat and adds nothing.
    Sequence(String, u64),
}

impl Step {
    fn stream(&self) -> &str {
        let (Self::Advance(Advance { stream, .. }) | Self::Sequence(stream, _)) = self;
        stream
    }

    /// The position that follows `current`, or `None` for a repeat.
    fn take(&self, current: Option<&String>, root: &str) -> Result<Option<String>> {
        let stream = self.stream();
        let to = match self {
            Self::Advance(Advance { from, to, .. }) if current == from.as_ref() => to.clone(),
            Self::Advance(_) => {
                return Err(Error::conflict(format!(
                    "another job has written the stream {stream} to {root}. Run only one."
                )));
            }
            Self::Sequence(_, number) => match current.map(|it| it.parse::<u64>()) {
                Some(Ok(reached)) if reached >= *number => return Ok(None),
                Some(Ok(_)) | None => number.to_string(),
                Some(Err(_)) => {
                    return Err(Error::invalid(format!(
                        "the stream {stream} of {root} belongs to an ingest, and has no sequence. Choose another name."
                    )));
                }
            },
        };
        if stream.len() + to.len() > MAX_POSITION_BYTES {
            return Err(Error::invalid(format!(
                "the position of the stream {stream:.200} takes over {} MiB. Split its source.",
                MAX_POSITION_BYTES >> 20
            )));
        }
        Ok(Some(to))
    }
}

/// One process's way to change one table. Any number of tasks may share it.
pub(crate) struct Writer {
    pub(crate) site: Arc<Site>,
    pub(crate) log: Log,
    pub(crate) settings: Settings,
    pub(crate) backlog: Backlog,
    /// The columns that are `NOT NULL`.
    pub(crate) required: Vec<String>,
    /// The table's columns, as last seen.
    shape: Mutex<Arc<Shape>>,
    /// The appends that will share the next frame.
    queue: Mutex<Vec<Request>>,
    state: Arc<tokio::sync::Mutex<State>>,
}

impl Writer {
    pub(crate) async fn open(history: &History) -> Result<Arc<Self>> {
        history.delta.check_writable()?;
        let (log, settings) = (
            history.open_log().await?,
            Settings::of(Some(&history.delta), &history.site.options)?,
        );
        Ok(Arc::new(Self {
            site: Arc::clone(&history.site),
            settings,
            backlog: Backlog::new(settings),
            required: history.delta.required_columns(),
            shape: Mutex::new(Shape::new(history.schema().clone())),
            queue: Mutex::default(),
            state: Arc::new(State::new(log.clone()).into()),
            log,
        }))
    }

    pub(crate) fn shape(&self) -> Arc<Shape> {
        Arc::clone(&locked(&self.shape))
    }

    /// Adds all of `data` or none. Returns false if `step` shows it to be a repeat.
    pub(crate) async fn append(self: &Arc<Self>, data: Data, step: Option<Step>) -> Result<bool> {
        let batches = match data {
            Data::Columns(batches) => batches,
            Data::Rows(rows) => vec![self.to_columns(rows).await?],
        };
        let shape = self.shape();
        match self
            .append_as(Arc::clone(&shape), &batches, step.clone())
            .await
        {
            // Another writer has changed a column's type.
            Err(error)
                if *error.kind() == ErrorKind::Invalid && self.shape().hash != shape.hash =>
            {
                self.append_as(self.shape(), &batches, step).await
            }
            outcome => outcome,
        }
    }

    async fn to_columns(self: &Arc<Self>, mut rows: Vec<Row>) -> Result<RecordBatch> {
        if rows
            .iter()
            .any(|Row(values)| values.len() > self.shape().schema.columns().fields().len())
        {
            // Another writer may have added a column.
            self.exclusively(|exclusive| exclusive.reload().map(drop))
                .await?;
        }
        let shape = self.shape();
        let columns = shape.schema.columns().fields();
        let least = columns
            .iter()
            .rposition(|column| shape.schema.is_key(column.name()))
            .map_or(1, |last| last + 1);
        for Row(values) in rows
            .iter_mut()
            .filter(|Row(values)| (least..columns.len()).contains(&values.len()))
        {
            values.resize(columns.len(), Value::Null);
        }
        Row::to_columns(&rows, shape.schema.columns())
    }

    async fn append_as(
        self: &Arc<Self>,
        mut shape: Arc<Shape>,
        batches: &[RecordBatch],
        step: Option<Step>,
    ) -> Result<bool> {
        for batch in batches {
            shape = shape.holding(batch.schema_ref().fields())?;
        }
        let batches: Vec<_> = batches
            .iter()
            .map(|it| shape.fit(it))
            .collect::<Result<_>>()?;
        batches
            .iter()
            .try_for_each(|batch| check_not_null(batch, &self.required))?;
        if batches.iter().map(packed_size).sum::<usize>() > self.settings.bulk_size() {
            let added = self.write_files(&shape, &batches).await?;
            return Ok(self
                .change(Change::load(shape, added, step))
                .await?
                .is_some());
        }
        let groups = shape.pack(&batches, &self.site.root)?;
        self.enqueue(shape, groups, step).await
    }

    /// Fitted batches as files for a bulk load.
    pub(crate) async fn write_files(
        &self,
        shape: &Shape,
        batches: &[RecordBatch],
    ) -> Result<Vec<FileAction>> {
        let Site {
            root, files, cx, ..
        } = self.site.as_ref();
        let mut files = DataFiles::new(root, &shape.schema, LOADED, files, cx)?;
        for batch in batches {
            if let Err(error) = files.write(batch).await {
                // What cannot be removed now goes once it is an orphan.
                let _ = files.discard().await;
                return Err(error);
            }
        }
        files.finish().await
    }

    /// Where a stream stands now.
    pub(crate) async fn position(self: &Arc<Self>, stream: &str) -> Result<Option<String>> {
        let stream = stream.to_owned();
        self.exclusively(move |it| Ok(it.view.positions.get(&stream).cloned()))
            .await
    }

    /// Where every stream stands now.
    pub(crate) async fn positions(self: &Arc<Self>) -> Result<Positions> {
        self.exclusively(|it| Ok(it.view.positions.clone())).await
    }

    /// Gives the table those of `columns` that it lacks, and sets `properties`.
    pub(crate) async fn alter(
        self: &Arc<Self>,
        columns: Fields,
        properties: BTreeMap<String, String>,
    ) -> Result<()> {
        self.exclusively(move |it| it.alter(&columns, &properties))
            .await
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
