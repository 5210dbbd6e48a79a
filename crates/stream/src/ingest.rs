//! The job that lands a stream in a table.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use arrow::datatypes::Fields;
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{
    Advance, CHANGE_TYPE, DataFormat, Error, ErrorKind, PRIMARY_KEY, ReadContext, Result, Start,
    StreamRequest, TableDefinition, TableSchema,
};
use lakehead_planner::{Connectors, Offset, Query, Stream, StreamMode};

use crate::epochs::{Epochs, Event};
use crate::landing::{Landing, Setting};
use crate::planner::Planner;
use crate::position::Position;
use crate::rejects::{Reject, Rejects};
use crate::sinking::{Sinking, plan_again};
use crate::target::Target;
use crate::{Control, Transform};

/// A job that lands a stream in a table, exactly once.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ingest {
    /// The stream. Its declared columns have the types given, and any others are inferred.
    pub source: TableDefinition,
    /// The table, which must lie outside the source. If it is missing it is made, as a Parquet folder
    /// unless its format says `live` or another. With no partition columns declared, it keeps those
    /// that it has.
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
        let mut planner = Planner {
            connectors,
            cx,
            transform,
            metadata: &metadata,
            target: Target::new(self.table.clone(), &self.source.columns),
            accepted: state.known.clone(),
            released: HashSet::new(),
            refused: Vec::new(),
        };
        let sinking = loop {
            let (plan, sinking) = planner.plan(&schema).await?;
            // Columns that no record has to show make the table at once.
            state.is_unsaved |= planner.target.stored.is_none()
                && (!schema.is_provisional() || !self.source.columns.is_empty());
            let mut request =
                StreamRequest::new(plan.source.clone(), &metadata, &plan.step.conditions(), cx);
            (request.settled, request.follows) = (plan.settled.clone(), self.follows);
            request.takes_changes = sinking
                .as_ref()
                .is_some_and(|sinking| sinking.job.has_primary_key());
            request.target = planner
                .target
                .stored
                .iter()
                .flat_map(|stored| stored.columns().fields().iter().cloned())
                .collect();
            request.refused.clone_from(&planner.refused);
            let epochs = Epochs {
                request,
                every: self
                    .every
                    .or(sinking.as_ref().map(|sinking| sinking.job.interval()))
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
            let Err(error) = state
                .land(epochs, &setting, sinking.as_ref(), &planner)
                .await
            else {
                break sinking;
            };
            schema = match error.kind() {
                ErrorKind::NarrowSchema(wider)
                    if **wider != plan.source
                        || sinking.is_some_and(|sinking| planner.review(&sinking)) =>
                {
                    wider.as_ref().clone()
                }
                // The table's rows rule the wider types out, so the records that need them are bad.
                ErrorKind::Invalid
                    if std::mem::take(&mut state.is_commit_refused) && !plan.widened.is_empty() =>
                {
                    planner.target.rigid.extend(plan.widened);
                    plan.source
                }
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
        let stream = connectors
            .stream(&self.source, StreamMode::Continuous, cx)
            .await?;
        let name = stream
            .identity()
            .map(|identity| self.name.clone().unwrap_or(identity));
        let (mut stored, mut position) = (None, None);
        if let Some(name) = &name {
            stored = connectors.position(&self.table, name, cx).await?;
            if stored.is_none() && self.name.is_none() {
                self.check_is_new(&stream, connectors, cx).await?;
            }
            position = stored
                .as_ref()
                .map(|text| Position::parse(text, name, stream.connector()))
                .transpose()?;
        }
        let rejects = self
            .rejects
            .as_ref()
            .map(|path| Rejects::open(path, name.as_deref().unwrap_or_default()))
            .transpose()?;
        let at = stream
            .start(
                position.as_ref().map(|position| &position.offset),
                self.start,
            )
            .await?;
        let starts_over = self.start == Some(Start::Earliest)
            && position
                .as_ref()
                .is_some_and(|position| position.offset != at);
        if starts_over && stream.metadata().find(CHANGE_TYPE).is_some() {
            self.check_mirrors_nothing(connectors, cx).await?;
        }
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
        if schema.columns().fields().is_empty()
            && self.start == Some(Start::Latest)
            && name.is_some()
            && position.is_none()
        {
            return Err(Error::invalid(
                "the source has no record to show its columns, so there is no table to remember where \
                 --start latest is. Declare the columns with --schema, or leave --start out.",
            ));
        }
        // A start that the user chose is stored at once, or a restart would choose another.
        let is_unsaved = name.is_some()
            && self.start.is_some()
            && position.is_none_or(|position| position.offset != at);
        Ok((
            State {
                stream,
                name,
                stored,
                at,
                known,
                is_unsaved,
                is_commit_refused: false,
                rejects,
            },
            schema,
        ))
    }

    /// Refuses to read a table anew into a mirror that has rows, some of which it may have deleted since.
    async fn check_mirrors_nothing(&self, connectors: &Connectors, cx: &ReadContext) -> Result<()> {
        let table = connectors.open(&self.table, cx).await?;
        if table
            .details()
            .iter()
            .all(|(label, _)| label != PRIMARY_KEY)
        {
            return Ok(());
        }
        let plan = table.plan(&Query::new(Vec::new()), cx)?;
        let mut batches = plan
            .splits
            .map_ok(|split| plan.reader.read(&split, DataFormat::Columnar, cx))
            .try_flatten();
        while let Some(batch) = batches.try_next().await? {
            if batch.num_rows() > 0 {
                return Err(Error::invalid(format!(
                    "{} would keep the rows that its source has deleted since they were read.",
                    self.table.location
                ))
                .with_hint("Empty it with TRUNCATE, and run this again."));
            }
        }
        Ok(())
    }

    /// Refuses a source that the table has read under another spelling of its location.
    async fn check_is_new(
        &self,
        stream: &Stream,
        connectors: &Connectors,
        cx: &ReadContext,
    ) -> Result<()> {
        for (name, stored) in connectors.positions(&self.table, cx).await? {
            if let Ok(position) = Position::parse(&stored, &name, stream.connector())
                && stream.overlaps(&name, &position.offset).await?
            {
                return Err(Error::invalid(format!(
                    "{} has landed from this source already, as the stream {name}. To go on from there, add \
                     --name '{name}'. To land it a second time, give a new --name.",
                    self.table.location
                )));
            }
        }
        Ok(())
    }
}

/// Refuses to set a stream's first `records` aside, if one fault has made `rejects` of them all.
fn check_some_can_pass(rejects: &[Reject], records: u64) -> Result<()> {
    match rejects {
        [first, _, ..]
            if rejects.len() as u64 == records
                && rejects.iter().all(|other| other.reason == first.reason) =>
        {
            Err(Error::invalid(format!(
                "{}: {}. All {records} records so far fail in that way, so none was set aside.",
                first.origin.place,
                first.reason.trim_end_matches('.')
            )))
        }
        _ => Ok(()),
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
    /// The columns that the position had when the job started.
    known: Fields,
    is_unsaved: bool,
    /// Whether the sink has failed a commit that can be tried again.
    is_commit_refused: bool,
    rejects: Option<Rejects>,
}

impl State {
    /// Lands epochs until they end or fail.
    async fn land(
        &mut self,
        epochs: Epochs,
        setting: &Setting<'_>,
        sinking: Option<&Sinking>,
        planner: &Planner<'_>,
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
                        control.update(|progress| progress.records += batch.num_rows() as u64);
                        open.get_or_insert_with(begin).take(batch).await?;
                        continue;
                    }
                    Event::End(offset)
                        if offset == self.at && open.is_none() && !self.is_unsaved => {}
                    Event::End(offset) => {
                        let source = &setting.plan.source;
                        let rejects = open
                            .as_ref()
                            .and_then(|landing| landing.rejects.as_deref())
                            .unwrap_or_default();
                        if self.stored.is_none() && control.progress().rows == 0 {
                            check_some_can_pass(
                                rejects,
                                open.as_ref().map_or(0, |landing| landing.records),
                            )?;
                        }
                        // The epoch is read again, without the columns that only bad records have.
                        if !rejects.is_empty()
                            && self.name.is_some()
                            && sinking.is_some_and(|sinking| !planner.to_hold(sinking).is_empty())
                        {
                            return Err(plan_again(source));
                        }
                        let accepted = sinking
                            .map_or_else(|| source.clone(), |sinking| sinking.accepted(source));
                        let (landing, records) = (
                            open.take().unwrap_or_else(begin),
                            control.progress().records,
                        );
                        let before = records - landing.records;
                        let committed = self.commit(landing, offset, &accepted, &control).await;
                        if committed.is_err() {
                            self.is_commit_refused = self.name.is_some();
                            control.update(|progress| progress.records = before);
                        }
                        committed?;
                    }
                    Event::Quiet => {}
                }
                let lag = self.stream.lag(&self.at);
                control.update(|progress| progress.lag = lag);
            }
            Ok(())
        }
        .await;
        if let Some(landing) = open {
            control.update(|progress| progress.records -= landing.records);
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
            (self.stored, self.is_unsaved) = (advance.map(|advance| advance.to), false);
            self.stream.committed(&offset, false).await;
        } else {
            self.is_unsaved = self.name.is_some();
        }
        self.at = offset;
        control.update(|progress| {
            (progress.rows, progress.rejected, progress.epochs) = (
                progress.rows + rows,
                progress.rejected + rejected,
                progress.epochs + 1,
            )
        });
        Ok(())
    }
}
