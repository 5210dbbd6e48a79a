//! The job that lands a stream in a table.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use lakehead_connector::{
    Consumer, ErrorKind, ReadContext, Result, Start, StreamRequest, TableDefinition, TableSchema,
};
use lakehead_planner::{Connectors, StreamMode};
use twox_hash::XxHash64;

use crate::epochs::Epochs;
use crate::landing::Setting;
use crate::planner::Planner;
use crate::rejects::Rejects;
use crate::state::State;
use crate::target::Target;
use crate::{Control, Health, Transform};

/// How long a job that does not follow waits for a server that it has lost.
const PATIENCE: Duration = Duration::from_secs(30);
/// The pauses between its tries.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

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
        let cx = &self.context(connectors, transform.is_some(), cx).await?;
        let (mut has_opened, mut lost, mut pause) = (false, None, FIRST_PAUSE);
        loop {
            let attempt = async {
                let open = async {
                    let stream = connectors
                        .stream(&self.source, StreamMode::Continuous, cx)
                        .await?;
                    has_opened = true;
                    self.resume(stream, connectors, cx).await
                };
                let Some((mut state, schema)) = control.unless_stopped(open).await.transpose()?
                else {
                    return Ok(());
                };
                let name = state.name.as_deref().unwrap_or_default();
                state.rejects = self
                    .rejects
                    .as_ref()
                    .map(|path| Rejects::open(path, name, transform.is_some()))
                    .transpose()?;
                self.land(state, schema, connectors, transform, cx, control)
                    .await
            };
            let (epochs, outcome) = (control.progress().epochs, attempt.await);
            if control.vitals().health == Health::Running {
                pause = FIRST_PAUSE;
            }
            // A copy that is cut off each time gets nowhere, though it reaches the server.
            if control.progress().epochs > epochs {
                lost = None;
            }
            let is_patient =
                self.follows || lost.get_or_insert_with(Instant::now).elapsed() < PATIENCE;
            match outcome {
                Err(error)
                    if *error.kind() == ErrorKind::Interrupted && has_opened && is_patient =>
                {
                    control.update(|progress| progress.lag = None);
                    control.vitals().health = Health::Waiting;
                    cx.warn(format!("{error} The job waits, and tries again."));
                }
                outcome => {
                    control.vitals().health = if outcome.is_ok() {
                        Health::Finished
                    } else {
                        Health::Failed
                    };
                    return outcome;
                }
            }
            control.unless_stopped(tokio::time::sleep(pause)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Opens the source and plans the job, and so finds what would stop it at its start. It changes nothing.
    pub async fn check(
        &self,
        connectors: &Connectors,
        transform: Option<&dyn Transform>,
        cx: &ReadContext,
    ) -> Result<()> {
        let cx = &self.context(connectors, transform.is_some(), cx).await?;
        let stream = connectors
            .stream(&self.source, StreamMode::Continuous, cx)
            .await?;
        let (state, schema) = self.resume(stream, connectors, cx).await?;
        let (target, metadata) = (
            Target::new(self.table.clone(), &self.source.columns),
            state.stream.metadata(),
        );
        let mut planner = Planner::new(target, transform, &metadata, connectors, cx);
        (planner.accepted, planner.source_key) = (state.known, state.stream.primary_key());
        let (plan, _) = planner.plan(&schema).await?;
        planner.mirror(&plan).map(drop)
    }

    /// `cx`, which tells the source whom it is read for.
    async fn context(
        &self,
        connectors: &Connectors,
        has_query: bool,
        cx: &ReadContext,
    ) -> Result<ReadContext> {
        let place = lakehead_store::absolute(&self.table.location)
            .unwrap_or_else(|_| self.table.location.clone());
        let job = format!(
            "{}\0{}",
            place.trim_end_matches('/'),
            self.name.as_deref().unwrap_or_default()
        );
        let id = format!("{:016x}", XxHash64::oneshot(0, job.as_bytes()));
        let mut consumer = Consumer::new(id, connectors.folder(&self.table, cx).await?);
        consumer.has_query = has_query;
        Ok(cx.clone().with_resource(consumer))
    }

    /// Lands the stream, and plans again whenever its columns change.
    async fn land(
        &self,
        mut state: State,
        mut schema: TableSchema,
        connectors: &Connectors,
        transform: Option<&dyn Transform>,
        cx: &ReadContext,
        control: &Control,
    ) -> Result<()> {
        let (stream, metadata) = (state.stream.clone(), state.stream.metadata());
        let target = Target::new(self.table.clone(), &self.source.columns);
        let mut planner = Planner::new(target, transform, &metadata, connectors, cx);
        planner.accepted = state.known.clone();
        let sinking = loop {
            planner.source_key = stream.primary_key();
            let (plan, sinking) = planner.plan(&schema).await?;
            // Columns that no record has to show make the table at once. A mirror is made with its rows.
            state.is_unsaved |= planner.target.stored.is_none()
                && planner.source_key.is_none()
                && (!schema.is_provisional() || !self.source.columns.is_empty());
            // A row that no longer meets the conditions must still be seen to go.
            let conditions = if planner.source_key.is_some() {
                Vec::new()
            } else {
                plan.step.conditions()
            };
            let mut request = StreamRequest::new(plan.source.clone(), &metadata, &conditions, cx);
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
                name: state.name.clone(),
                plan: &plan,
                sinking: sinking.as_ref(),
                mirror: planner.mirror(&plan)?,
                metadata: &metadata,
                sets_aside: self.rejects.is_some(),
                cx,
            };
            let Err(error) = state.land(epochs, &setting, &planner).await else {
                break sinking;
            };
            schema = match error.kind() {
                ErrorKind::NarrowSchema(wider)
                    if **wider != plan.source
                        || stream.primary_key() != planner.source_key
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
}
