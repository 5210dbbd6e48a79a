//! Plans a query and starts it.

mod block;
mod expansion;
mod logical;
mod star;
mod start;

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields, SchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use futures::future;
use lakehead_connector::{ErrorKind, Result};
use lakehead_planner::Table;

use self::block::{Block, Reader};
use self::logical::Planner;
use self::start::{Planned, blocks, has_small_limit};
use crate::catalogs::Scope;
use crate::error::Failure;
use crate::names::Renames;
use crate::relation::Relation;
use crate::replan::{Attempt, Setback};
use crate::scan::{Pace, ScanSettings};
use crate::typing::series_named_apart;
use crate::{Rows, Session, Statement, memory, optimize};

/// The table that stands for a stream's rows.
pub(crate) const SOURCE: &str = "source";
/// The table that stands for the one whose rows a statement edits.
pub(crate) const TARGET: &str = "the table to edit";
/// More rows than a stream gives at once, so that the engine does not cut them up.
const STREAM_BATCH_ROWS: usize = 1 << 16;
pub(crate) async fn run(session: &Session, statement: &Statement) -> Result<Rows> {
    let query = Query::new(session, statement).await?;
    session
        .replan(query.relations.clone(), None, |attempt| {
            query.start(attempt)
        })
        .await
}

/// Plans a query in which [`SOURCE`] is an empty table with these `columns`, of which `*` leaves out
/// the `hidden`. Gives the engine, the plan, and the aliases as they were typed.
pub(crate) async fn over_stream(
    session: &Session,
    statement: &Statement,
    columns: &SchemaRef,
    hidden: &[FieldRef],
) -> Result<(SessionState, LogicalPlan, Renames)> {
    let mut reader = Reader::new(session);
    reader.has_source = true;
    let mut query = Query::of(reader.block(statement.clone()).await?, reader);
    // It cannot be started again for a table that proves wider.
    query
        .relations
        .iter_mut()
        .for_each(|relation| _ = relation.sample_widely());
    let tables = session
        .replan(query.relations.clone(), None, |attempt| {
            future::ok(attempt.tables)
        })
        .await?;
    let mut engine = session.engine().as_ref().clone();
    let pace = Arc::new(Pace::new(STREAM_BATCH_ROWS));
    pace.decide();
    let settings = ScanSettings {
        cx: session.cx.clone(),
        pace,
        preferred_format: session.state().settings.preferred_format,
        settle_first: true,
        every_column: false,
        wants_estimates: false,
    };
    engine.config_mut().set_extension(Arc::new(settings));
    *engine.config_mut() = engine
        .config()
        .clone()
        .with_target_partitions(1)
        .with_batch_size(STREAM_BATCH_ROWS);
    let (plan, renames) = query
        .logical(&tables, Some((columns, hidden)), &mut engine)
        .await
        .map_err(|failure| failure.error)?;
    Ok((engine, plan, renames))
}

pub(crate) struct Query<'a> {
    session: &'a Session,
    block: Block,
    pub(crate) relations: Vec<Relation>,
    /// Whether it mentions several tables.
    may_join: bool,
    has_wildcard: bool,
}

impl<'a> Query<'a> {
    pub(crate) async fn new(session: &'a Session, statement: &Statement) -> Result<Self> {
        let mut reader = Reader::new(session);
        Ok(Self::of(reader.block(statement.clone()).await?, reader))
    }

    /// A query in which [`TARGET`] stands for `target`.
    pub(crate) async fn editing(
        session: &'a Session,
        statement: &Statement,
        target: &'a Relation,
    ) -> Result<Self> {
        let mut reader = Reader::new(session);
        reader.target = Some(target);
        Ok(Self::of(reader.block(statement.clone()).await?, reader))
    }

    pub(crate) async fn of_view(session: &'a Session, view: &Scope) -> Result<Self> {
        let mut reader = Reader::new(session);
        Ok(Self::of(reader.view(view.clone()).await?, reader))
    }

    fn of(block: Block, reader: Reader<'a>) -> Self {
        let Reader {
            session,
            relations,
            mentions,
            has_wildcard,
            ..
        } = reader;
        Self {
            session,
            block,
            relations,
            may_join: mentions > 1,
            has_wildcard,
        }
    }

    /// The columns that it would give. No row is read.
    pub(crate) async fn columns(&self) -> Result<Fields> {
        let plan = |attempt: Attempt| async move {
            let planned = self
                .plan(&attempt)
                .await
                .map_err(|error| unplanned(error, &attempt.tables))?;
            Ok(planned.schema().fields().clone())
        };
        self.session
            .replan(self.relations.clone(), None, plan)
            .await
    }

    /// Plans it for the tables of one attempt, and runs it as far as its first rows.
    pub(crate) async fn start(&self, attempt: Attempt) -> Result<Rows, Setback> {
        let planned = self
            .plan(&attempt)
            .await
            .map_err(|error| unplanned(error, &attempt.tables))?;
        let (pace, batch_rows) = (
            Arc::clone(&planned.pace),
            planned.task.session_config().batch_size(),
        );
        match (planned.start(&attempt.cx).await, pace.decide()) {
            (_, fewer) if fewer < batch_rows => Err(Setback::LongRows(fewer)),
            (rows, _) => Ok(rows?),
        }
    }

    /// The plan as it was written.
    async fn logical(
        &self,
        tables: &[Table],
        source: Option<(&SchemaRef, &[FieldRef])>,
        engine: &mut SessionState,
    ) -> Result<(LogicalPlan, Renames), Failure> {
        let (plan, renames) = Planner {
            relations: &self.relations,
            tables,
        }
        .plan(&self.block, source, engine)
        .await?;
        Ok((series_named_apart(plan)?, renames))
    }

    async fn plan(&self, attempt: &Attempt) -> Result<Planned, Failure> {
        let Attempt {
            tables,
            cx,
            restarts,
            batch_rows,
        } = attempt;
        let mut engine = self.session.engine().as_ref().clone();
        engine.mark_start_execution();
        let (logical, renames) = self.logical(tables, None, &mut engine).await?;
        let mut logical = engine.optimize(&logical)?;
        if self.session.state().settings.optimizes {
            logical = optimize::finish(logical)?;
        }
        // A scan need not look ahead if the query can be started again with no row lost.
        let holds_rows =
            tables.iter().any(|table| table.schema().is_provisional()) && has_small_limit(&logical);
        let can_restart = if holds_rows {
            *restarts < 2
        } else {
            *restarts == 0 && blocks(&logical)
        };
        if let Some(rows) = *batch_rows {
            *engine.config_mut() = engine.config().clone().with_batch_size(rows);
        }
        let pace = Arc::new(Pace::new(engine.config().batch_size()));
        engine.config_mut().set_extension(Arc::new(ScanSettings {
            cx: cx.clone(),
            pace: Arc::clone(&pace),
            preferred_format: self.session.state().settings.preferred_format,
            settle_first: !can_restart,
            every_column: self.has_wildcard,
            wants_estimates: self.may_join,
        }));
        let physical = engine
            .query_planner()
            .create_physical_plan(&logical, &engine)
            .await?;
        Ok(Planned {
            physical,
            task: memory::limited(&engine, self.session.memory_limit())?,
            renames,
            holds_rows,
            pace,
        })
    }
}

fn unplanned(failure: Failure, tables: &[Table]) -> Setback {
    if matches!(failure.error.kind(), ErrorKind::NarrowSchema(_)) {
        return Setback::Failed(failure);
    }
    let Failure {
        error,
        lacks_column,
        ..
    } = failure;
    Setback::Unplanned(
        match lacks_column && tables.iter().any(|table| table.schema().is_provisional()) {
            true => error.with_hint(
                "These come from a sample of the files. The option merge_schema looks at them all.",
            ),
            false => error,
        },
    )
}
