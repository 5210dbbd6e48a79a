//! A query over a stream, whose rows are the table `source`. It is run on each batch alone.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, TableScan, Volatility};
use datafusion::physical_plan::collect;
use datafusion::sql::sqlparser::tokenizer::Token;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{Condition, Error, Result, TableSchema, find_field, same_name};
use lakehead_stream::{Step, Transform};

use crate::error::from_engine;
use crate::query::{self, SOURCE};
use crate::scan::to_condition;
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
        crate::parse::Parsed::new(statement.0.clone())?.query()?;
        Ok(Select {
            session: self,
            statement,
        })
    }

    /// The rows of `source` that meet an SQL condition, as a stream's transform.
    pub fn filter(&self, condition: &str) -> Result<Select<'_>> {
        let mut tokens = crate::parse::tokenize(condition)?;
        crate::parse::expression(tokens.clone()).map_err(|error| error.at("the condition"))?;
        tokens.splice(..0, crate::parse::tokenize("SELECT * FROM source WHERE ")?);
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
    conditions: Vec<Condition>,
}

impl Planned {
    async fn new(select: &Select<'_>, source: &TableSchema, metadata: &Fields) -> Result<Self> {
        let own = source.columns().fields();
        let is_named =
            |name: &str| {
                select.statement.0.iter().any(
                    |it| matches!(&it.token, Token::Word(word) if same_name(&word.value, name)),
                )
            };
        let named = metadata
            .iter()
            .enumerate()
            .filter(|(_, it)| is_named(it.name()) && find_field(own, it.name()).is_none());
        let (positions, named): (Vec<_>, Vec<_>) = named
            .map(|(index, it)| (own.len() + index, Arc::clone(it)))
            .unzip();
        let table = Arc::new(Schema::new(
            own.iter().chain(&named).cloned().collect::<Fields>(),
        ));
        let (engine, plan, renames) =
            query::over_stream(select.session, &select.statement, &table, &named).await?;
        if !streams(&plan)? {
            return Err(Error::invalid(
                "the query must read the stream, as in SELECT * FROM source",
            ));
        }
        let mut reads_clock = false;
        let look = |node: &LogicalPlan| {
            reads_clock |= node.expressions().iter().any(is_inconstant);
            Ok(TreeNodeRecursion::Continue)
        };
        plan.apply_with_subqueries(look).map_err(from_engine)?;
        let passed = own
            .iter()
            .map(|it| it.name().clone())
            .filter(|it| passes(&plan, it))
            .collect();
        let conditions = conditions(&plan, &table, &engine);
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
            engine.create_physical_plan(&plan).await?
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
        self.passed.iter().any(|it| it == column)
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

fn is_source(scan: &TableScan) -> bool {
    scan.table_name.table() == SOURCE
}

/// Whether a plan reads the stream. One that would need rows of other epochs is refused.
fn streams(plan: &LogicalPlan) -> Result<bool> {
    use JoinType::*;
    let mut subqueries = Vec::new();
    let gather = |it: &LogicalPlan| {
        subqueries.push(it.clone());
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_subqueries(gather).map_err(from_engine)?;
    let has_streaming_subquery = subqueries.iter().any(|it| streams(it).unwrap_or(true));
    let inputs = match plan {
        LogicalPlan::Subquery(subquery) => vec![streams(&subquery.subquery)?],
        _ => plan
            .inputs()
            .into_iter()
            .map(streams)
            .collect::<Result<_>>()?,
    };
    let refused = match (plan, &inputs[..]) {
        _ if has_streaming_subquery => "a subquery on source",
        (LogicalPlan::TableScan(scan), _) => return Ok(is_source(scan)),
        _ if !inputs.contains(&true) => return Ok(false),
        (
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::Subquery(_),
            _,
        ) => return Ok(true),
        (LogicalPlan::Union(_), _) if !inputs.contains(&false) => return Ok(true),
        (LogicalPlan::Join(join), [true, false])
            if matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti) =>
        {
            return Ok(true);
        }
        (LogicalPlan::Join(join), [false, true])
            if matches!(join.join_type, Inner | Right | RightSemi | RightAnti) =>
        {
            return Ok(true);
        }
        (LogicalPlan::Join(_), [true, true]) => "a join of source with itself",
        (LogicalPlan::Join(_), _) => "a join that keeps the other table's unmatched rows",
        (LogicalPlan::Union(_), _) => "a UNION of source with another table",
        (LogicalPlan::Aggregate(_), _) => "GROUP BY or an aggregate",
        (LogicalPlan::Window(_), _) => "a window function",
        (LogicalPlan::Distinct(_), _) => "DISTINCT",
        (LogicalPlan::Sort(_), _) => "ORDER BY",
        (LogicalPlan::Limit(_), _) => "LIMIT",
        _ => "this kind of query",
    };
    Err(Error::unsupported(format!(
        "{refused} needs rows from other epochs, and a stream keeps no state between them. Land the \
         rows first, and run that on the table."
    )))
}

/// Whether an expression may give another value for the same row later.
fn is_inconstant(expr: &Expr) -> bool {
    let varies = |it: &Expr| {
        Ok(
            matches!(it, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable),
        )
    };
    expr.exists(varies).unwrap_or(true)
}

/// Whether the plan's column of this name is the source's, unchanged.
fn passes(plan: &LogicalPlan, name: &str) -> bool {
    let is_plain = |expr: &Expr| {
        matches!(expr.clone().unalias(), Expr::Column(column) if column.name == name)
            && expr.qualified_name().1 == name
    };
    match plan {
        LogicalPlan::TableScan(scan) => is_source(scan),
        LogicalPlan::Projection(projection) => {
            projection.expr.iter().any(is_plain) && passes(&projection.input, name)
        }
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Join(_) => {
            plan.inputs().into_iter().any(|it| passes(it, name))
        }
        _ => false,
    }
}

/// The fixed conditions that the plan puts straight on the source.
fn conditions(plan: &LogicalPlan, source: &Schema, engine: &SessionState) -> Vec<Condition> {
    let is_bare_source = |mut plan: &LogicalPlan| loop {
        match plan {
            LogicalPlan::SubqueryAlias(alias) => plan = &alias.input,
            other => break matches!(other, LogicalPlan::TableScan(scan) if is_source(scan)),
        }
    };
    match (plan, &plan.inputs()[..]) {
        (LogicalPlan::Filter(filter), [input]) if is_bare_source(input) => {
            let fixed = split_conjunction(&filter.predicate)
                .into_iter()
                .filter(|it| !is_inconstant(it));
            let coerced = |it: &Expr| crate::inspect::coerced(it.clone(), input.schema()).ok();
            fixed
                .filter_map(|it| to_condition(&coerced(it)?, source, engine.execution_props()).ok())
                .collect()
        }
        (_, [input]) => conditions(input, source, engine),
        _ => Vec::new(),
    }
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
        let physical = started
            .create_physical_plan(&scan)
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

fn output_columns(given: &Schema, renames: &HashMap<String, String>) -> Result<SchemaRef> {
    let rename = |it: &Arc<Field>| {
        Field::new(
            renames.get(it.name()).unwrap_or(it.name()),
            it.data_type().clone(),
            true,
        )
    };
    let columns: Fields = given.fields().iter().map(rename).collect();
    crate::write::check_distinct(&columns).map(|()| Arc::new(Schema::new(columns)))
}
