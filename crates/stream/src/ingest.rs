//! The job that lands a stream in a table.

use std::path::PathBuf;
use std::time::Duration;

use arrow::datatypes::Fields;
use futures::StreamExt;
use lakehead_connector::{
    Advance, Connectors, Error, ErrorKind, Offset, ReadContext, Result, Start, Stream, StreamMode,
    StreamRequest, TableDefinition, TableSchema,
};

use crate::epochs::{Epochs, Event};
use crate::landing::{Landing, Setting, Sinking};
use crate::plan::Plan;
use crate::position::Position;
use crate::rejects::Rejects;
use crate::{Control, Transform};

/// A job that lands a stream in a table, exactly once.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ingest {
    /// The stream. Its declared columns have the types given, and any others are inferred.
    pub source: TableDefinition,
    /// The table, which must lie outside the source. If it is missing it is made, as a Parquet folder
    /// unless its format says `live` or another. With no keys declared, it keeps those that it has.
    pub table: TableDefinition,
    /// The name under which the table keeps the stream's position. By default it is the source's.
    pub name: Option<String>,
    /// See [`StreamSource::start`](lakehead_connector::StreamSource::start).
    pub start: Option<Start>,
    /// Whether it waits for more rows, or ends with those that are there.
    pub follows: bool,
    /// The least time from one commit to the next, unless there is a backlog. By default it is
    /// the sink's [interval](lakehead_connector::Sink::INTERVAL).
    pub every: Option<Duration>,
    /// The file in which bad records are set aside. Without one, the first stops the job.
    pub rejects: Option<PathBuf>,
}

impl Ingest {
    /// A job that lands what `source` has now in `table`.
    pub fn new(source: TableDefinition, table: TableDefinition) -> Self {
        Self {
            source,
            table,
            name: None,
            start: None,
            follows: false,
            every: None,
            rejects: None,
        }
    }

    /// Runs it until the source ends or `control` stops it. Whether it fails or is dropped, running
    /// it again goes on from its last commit.
    pub async fn run(
        &self,
        connectors: &Connectors,
        transform: Option<&dyn Transform>,
        cx: &ReadContext,
        control: &Control,
    ) -> Result<()> {
        let Some(opened) = control.unless_stopped(self.open(connectors, cx)).await else {
            return Ok(());
        };
        let (mut state, mut schema) = opened?;
        let (stream, metadata) = (state.stream.clone(), state.stream.metadata());
        let sinking = loop {
            let (table, stored) = self.table(connectors, cx).await?;
            // A query cannot be planned for a source that has shown no column yet.
            let transform = transform.filter(|_| !schema.columns().fields().is_empty());
            let mut plan = Plan::new(schema, &metadata, transform).await?;
            if let Some(stored) = &stored {
                plan = plan
                    .fitted(stored, &self.source.columns, &metadata, transform)
                    .await;
            }
            let sinking = Sinking::begin(connectors, &table, &plan, cx).await?;
            let mut request =
                StreamRequest::new(plan.source.clone(), &metadata, &plan.step.conditions(), cx);
            (request.settled, request.follows) = (plan.settled.clone(), self.follows);
            let epochs = Epochs {
                request,
                every: self
                    .every
                    .or(sinking.as_ref().map(|it| it.job.interval()))
                    .unwrap_or_default(),
                control: control.clone(),
            };
            let setting = Setting {
                stream: &stream,
                plan: &plan,
                metadata: &metadata,
                sets_aside: self.rejects.is_some(),
                cx,
            };
            let Err(error) = state.land(epochs, &setting, sinking.as_ref()).await else {
                break sinking;
            };
            schema = match error.kind() {
                ErrorKind::NarrowSchema(wider) if **wider != plan.source => wider.as_ref().clone(),
                _ => return Err(error),
            };
        };
        if let Some(sinking) = sinking {
            stream.committed(&state.at, true).await;
            // A job that is told to stop should. Its rows are safe as they are.
            control
                .unless_stopped(sinking.job.close())
                .await
                .transpose()?;
        }
        Ok(())
    }

    async fn open(
        &self,
        connectors: &Connectors,
        cx: &ReadContext,
    ) -> Result<(State, TableSchema)> {
        if self.table.lists_partitions_in_catalog()? {
            return Err(Error::unsupported(format!(
                "the catalog lists the partitions of {}, and a stream does not add to that list. Ingest \
             into its folder, and run MSCK REPAIR TABLE.",
                self.table.location
            )));
        }
        let stream = connectors
            .stream(&self.source, StreamMode::Continuous, cx)
            .await?;
        let name = stream.identity().map(|it| self.name.clone().unwrap_or(it));
        let (mut stored, mut position) = (None, None);
        if let Some(name) = &name {
            stored = connectors.position(&self.table, name, cx).await?;
            position = stored
                .as_ref()
                .map(|it| Position::parse(it, name, stream.connector()))
                .transpose()?;
        }
        let rejects = self
            .rejects
            .as_ref()
            .map(|it| Rejects::open(it, name.as_deref().unwrap_or_default()))
            .transpose()?;
        let at = stream
            .start(position.as_ref().map(|it| &it.offset), self.start)
            .await?;
        let known = position
            .as_ref()
            .map_or_else(Fields::empty, Position::columns);
        let mut schema = stream.schema(&at, &known).await?;
        if schema.columns().fields().is_empty() && self.start == Some(Start::Latest) {
            // The rows that are passed over can still give the table its columns.
            schema = stream
                .schema(&stream.start(None, Some(Start::Earliest)).await?, &known)
                .await?;
        }
        // A start that the user chose is stored at once, or a restart would choose another.
        let is_unsaved =
            name.is_some() && self.start.is_some() && position.is_none_or(|it| it.offset != at);
        Ok((
            State {
                stream,
                name,
                stored,
                at,
                is_unsaved,
                rejects,
            },
            schema,
        ))
    }

    /// The table's definition with its keys, and its schema if it exists.
    async fn table(
        &self,
        connectors: &Connectors,
        cx: &ReadContext,
    ) -> Result<(TableDefinition, Option<TableSchema>)> {
        let mut table = self.table.clone();
        let keys = std::mem::take(&mut table.keys);
        let stored = match connectors.open(&table, cx).await {
            Ok(open) => Some(open.schema().clone()),
            Err(error) if *error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        match stored.as_ref().filter(|_| keys.is_empty()) {
            Some(stored) => {
                table = stored
                    .keys()
                    .iter()
                    .fold(table, |table, key| table.with_key(key.name(), None))
            }
            None => table.keys = keys,
        }
        Ok((table, stored))
    }
}

/// Where a job stands.
struct State {
    stream: Stream,
    /// `None` for a source that has no position.
    name: Option<String>,
    /// The position that the sink has.
    stored: Option<String>,
    at: Offset,
    is_unsaved: bool,
    rejects: Option<Rejects>,
}

impl State {
    /// Lands epochs until they end or fail.
    async fn land(
        &mut self,
        epochs: Epochs,
        setting: &Setting<'_>,
        sinking: Option<&Sinking>,
    ) -> Result<()> {
        let control = epochs.control.clone();
        let start = futures::stream::iter(self.is_unsaved.then(|| Ok(Event::End(self.at.clone()))));
        let mut events = start.chain(epochs.read(&self.stream, self.at.clone()));
        let mut open: Option<Landing<'_>> = None;
        let outcome = async {
            while let Some(event) = events.next().await.transpose()? {
                let begin = || {
                    Landing::new(
                        setting,
                        sinking,
                        control.progress().epochs,
                        self.stored.as_deref().unwrap_or_default(),
                    )
                };
                match event {
                    Event::Rows(batch) => {
                        control.update(|it| it.records += batch.num_rows() as u64);
                        open.get_or_insert_with(begin).take(batch).await?;
                        continue;
                    }
                    Event::End(offset)
                        if offset == self.at && open.is_none() && !self.is_unsaved => {}
                    Event::End(offset) => {
                        let landing = open.take().unwrap_or_else(begin);
                        self.commit(landing, offset, &setting.plan.source, &control)
                            .await?;
                    }
                    Event::Quiet => {}
                }
                let lag = self.stream.lag(&self.at);
                control.update(|it| it.lag = lag);
            }
            Ok(())
        }
        .await;
        if let Some(landing) = open {
            control.update(|it| it.records -= landing.records);
            landing.abort().await;
        }
        outcome
    }

    async fn commit(
        &mut self,
        mut landing: Landing<'_>,
        offset: Offset,
        schema: &TableSchema,
        control: &Control,
    ) -> Result<()> {
        let (rows, rejects) = (landing.rows, landing.rejects.take().unwrap_or_default());
        let rejected = rejects.len() as u64;
        if let Some(mut file) = self.rejects.take_if(|_| rejected > 0) {
            let added =
                tokio::task::spawn_blocking(move || file.add(&rejects).map(|()| file)).await;
            self.rejects =
                Some(added.map_err(|error| Error::new(ErrorKind::Io, error.to_string()))??);
        }
        let to = Position::new(self.stream.connector(), offset.clone(), schema).to_text();
        let advance = self
            .name
            .clone()
            .map(|stream| Advance::new(stream, self.stored.clone(), to));
        if landing.commit(advance.as_ref()).await? {
            (self.stored, self.is_unsaved) = (advance.map(|it| it.to), false);
            self.stream.committed(&offset, false).await;
        } else {
            self.is_unsaved = self.name.is_some();
        }
        self.at = offset;
        control.update(|it| {
            (it.rows, it.rejected, it.epochs) =
                (it.rows + rows, it.rejected + rejected, it.epochs + 1)
        });
        Ok(())
    }
}
