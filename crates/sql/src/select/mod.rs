//! A query over a stream, whose rows are the table `source`. It is run on each batch alone.

mod analysis;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use datafusion::physical_plan::{ExecutionPlan, collect};
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{Condition, Error, Result, TableSchema, find_field};
use lakehead_stream::{Step, Transform};

use self::analysis::{conditions, examined, is_inconstant, is_source, passes, streams};
use crate::error::from_engine;
use crate::names::{Renames, renamed};
use crate::query;
use crate::{Session, Statement};

/// A query that works on a stream row by row. [`Session::select`] makes one.
pub struct Select<'a> {
    session: &'a Session,
    statement: Statement,
}

impl Session {
    /// A `SELECT` from the table `source`, as a stream's transform. It may join that to other
    /// tables, which are read into memory each time that it is planned.
    pub fn select(&self, query: &str) -> Result<Select<'_>> {
        let [statement] = <[_; 1]>::try_from(Statement::split(query)?).map_err(|_| {
            Error::invalid("the query must be one statement, such as SELECT * FROM source")
        })?;
        let statement = statement.spelled_once_for_all()?;
        crate::parse::Parsed::new(statement.0.clone())?.query()?;
        Ok(Select {
            session: self,
            statement,
        })
    }

    /// The rows of `source` that meet an SQL condition, as a stream's transform. They may say what has
    /// become of them.
    #[doc(hidden)]
    pub fn filter(&self, condition: &str, shows_changes: bool) -> Result<Select<'_>> {
        let mut tokens = crate::parse::tokenize(condition)?;
        crate::parse::expression(tokens.clone()).map_err(|error| error.at("the condition"))?;
        let first = if shows_changes { "_change_type," } else { "" };
        tokens.splice(
            ..0,
            crate::parse::tokenize(&format!("SELECT {first} * FROM source WHERE "))?,
        );
        Ok(Select {
            session: self,
            statement: Statement(tokens),
        })
    }
}

impl Transform for Select<'_> {
    fn plan<'a>(
        &'a self,
        source: &'a TableSchema,
        metadata: &'a Fields,
    ) -> BoxFuture<'a, Result<Box<dyn Step>>> {
        async move { Ok(Box::new(Planned::new(self, source, metadata).await?) as _) }.boxed()
    }
}

struct Planned {
    engine: SessionState,
    /// Its other tables are in memory, and its source is empty.
    plan: LogicalPlan,
    /// The table `source`, and the position of each of its columns in the rows that come.
    source: SchemaRef,
    positions: Vec<usize>,
    /// Whether it reads the clock, and so is simplified anew for each batch.
    reads_clock: bool,
    columns: SchemaRef,
    passed: Vec<String>,
    examined: HashSet<String>,
    conditions: Vec<Condition>,
}

impl Planned {
    async fn new(select: &Select<'_>, source: &TableSchema, metadata: &Fields) -> Result<Self> {
        let own = source.columns().fields();
        let is_named = |name: &str| select.statement.has_name(name);
        let unread =
            || Error::invalid("the query must read the stream, as in SELECT * FROM source");
        if !is_named(query::SOURCE) {
            return Err(unread());
        }
        let named = metadata
            .iter()
            .enumerate()
            .filter(|(_, field)| is_named(field.name()) && find_field(own, field.name()).is_none());
        let (positions, named): (Vec<_>, Vec<_>) = named
            .map(|(index, field)| (own.len() + index, Arc::clone(field)))
            .unzip();
        let table = Arc::new(Schema::new(
            own.iter().chain(&named).cloned().collect::<Fields>(),
        ));
        let (engine, plan, renames) =
            query::over_stream(select.session, &select.statement, &table, &named).await?;
        if !streams(&plan)? {
            return Err(unread());
        }
        let mut reads_clock = false;
        let look = |node: &LogicalPlan| {
            reads_clock |= node.expressions().iter().any(is_inconstant);
            Ok(TreeNodeRecursion::Continue)
        };
        plan.apply_with_subqueries(look).map_err(from_engine)?;
        let passed = own
            .iter()
            .map(|field| field.name().clone())
            .filter(|name| passes(&plan, name))
            .collect();
        let (examined, conditions) = (examined(&plan), conditions(&plan, &table, &engine));
        let plan =
            with_tables_in_memory(engine.optimize(&plan).map_err(from_engine)?, &engine).await?;
        let positions = (0..own.len()).chain(positions).collect();
        let mut planned = Self {
            engine,
            plan,
            source: table,
            positions,
            reads_clock,
            columns: Arc::new(Schema::empty()),
            passed,
            examined,
            conditions,
        };
        let (given, _) = planned
            .run(RecordBatch::new_empty(Arc::clone(&planned.source)))
            .await
            .map_err(from_engine)?;
        planned.columns = output_columns(&given, &renames)?;
        Ok(planned)
    }

    async fn run(
        &self,
        rows: RecordBatch,
    ) -> Result<(SchemaRef, Vec<RecordBatch>), DataFusionError> {
        let rows = provider_as_source(Arc::new(MemTable::try_new(
            rows.schema(),
            vec![vec![rows]],
        )?));
        let fill = |node| match node {
            LogicalPlan::TableScan(scan) if is_source(&scan) => {
                Ok(Transformed::yes(LogicalPlan::TableScan(TableScan {
                    source: Arc::clone(&rows),
                    ..scan
                })))
            }
            other => Ok(Transformed::no(other)),
        };
        let plan = self.plan.clone().transform_up(fill)?.data;
        let physical = if self.reads_clock {
            let mut engine = self.engine.clone();
            engine.mark_start_execution();
            as_of_start(plan, &engine).await?
        } else {
            self.engine
                .query_planner()
                .create_physical_plan(&plan, &self.engine)
                .await?
        };
        Ok((
            physical.schema(),
            collect(physical, self.engine.task_ctx()).await?,
        ))
    }
}

impl Step for Planned {
    fn columns(&self) -> SchemaRef {
        Arc::clone(&self.columns)
    }

    fn passes(&self, column: &str) -> bool {
        self.passed.iter().any(|passed| passed == column)
    }

    fn examines(&self, column: &str) -> bool {
        self.examined.contains(column)
    }

    fn conditions(&self) -> Vec<Condition> {
        self.conditions.clone()
    }

    fn apply<'a>(&'a self, rows: &'a RecordBatch) -> BoxFuture<'a, Result<RecordBatch>> {
        let apply = async move {
            let rows = RecordBatch::try_new(
                Arc::clone(&self.source),
                rows.project(&self.positions)?.columns().to_vec(),
            )?;
            let (_, batches) = self.run(rows).await.map_err(from_engine)?;
            Ok(concat_batches(&self.columns, &batches)?)
        };
        apply.boxed()
    }
}

/// Plans an optimised plan, now that the `engine` knows the time.
async fn as_of_start(
    plan: LogicalPlan,
    engine: &SessionState,
) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
    let plan = engine.optimizer().optimize(plan, engine, |_, _| {})?;
    engine
        .query_planner()
        .create_physical_plan(&plan, engine)
        .await
}

/// The plan with each of its other tables read, once.
async fn with_tables_in_memory(plan: LogicalPlan, engine: &SessionState) -> Result<LogicalPlan> {
    let (mut scans, mut started) = (Vec::new(), engine.clone());
    let gather = |node: &LogicalPlan| {
        scans.extend(
            matches!(node, LogicalPlan::TableScan(scan) if !is_source(scan)).then(|| node.clone()),
        );
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(gather).map_err(from_engine)?;
    started.mark_start_execution();
    let mut tables = Vec::new();
    for scan in scans {
        let physical = as_of_start(scan.clone(), &started)
            .await
            .map_err(from_engine)?;
        let (schema, batches) = (
            physical.schema(),
            collect(physical, started.task_ctx())
                .await
                .map_err(from_engine)?,
        );
        tables.push((
            scan,
            Arc::new(MemTable::try_new(schema, vec![batches]).map_err(from_engine)?),
        ));
    }
    let replace = |node: LogicalPlan| match (tables.iter().find(|(scan, _)| *scan == node), node) {
        (Some((_, rows)), LogicalPlan::TableScan(scan)) => {
            let source = provider_as_source(Arc::clone(rows) as _);
            Ok(Transformed::yes(LogicalPlan::TableScan(TableScan {
                source,
                projection: None,
                filters: Vec::new(),
                ..scan
            })))
        }
        (_, node) => Ok(Transformed::no(node)),
    };
    Ok(plan
        .transform_up_with_subqueries(replace)
        .map_err(from_engine)?
        .data)
}

fn output_columns(given: &Schema, renames: &Renames) -> Result<SchemaRef> {
    let columns = renamed(given, renames);
    crate::write::check_distinct(columns.fields()).map(|()| columns)
}
