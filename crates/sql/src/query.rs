//! Plans a query and starts it, again if a table proves wider or newer than it seemed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, SchemaProvider,
};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{FetchType, LogicalPlan};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt, future, stream};
use lakehead_connector::{Error, ReadContext, Result, Table};
use tokio::time::{Instant, timeout_at};

use crate::error::{Failure, from_engine};
use crate::names::{Spellings, name_outputs};
use crate::parse::Parsed;
use crate::scan::{ScanSettings, provider};
use crate::tables::Relation;
use crate::{Rows, Session, Statement, dialect, relations};

/// A result with a limit of at most this many rows is held back until it is whole.
const MAX_HELD_ROWS: usize = 100_000;
/// Any other is held this long or for this many rows, so that a quick query can always restart.
const HEAD_START: Duration = Duration::from_millis(250);
const HEAD_START_ROWS: usize = 10_000;

pub(crate) async fn run(session: &Session, statement: &Statement) -> Result<Rows> {
    let mut query = Query::new(session, statement)?;
    loop {
        let cx = session
            .cx
            .clone()
            .with_metrics(session.cx.metrics().child());
        let open = query.relations.iter_mut().map(|it| it.open(session, &cx));
        let tables = future::try_join_all(open).await?;
        let planned = match query.plan(&tables, &cx).await {
            Ok(planned) => planned,
            Err(_) if query.sample_widely(&tables) => continue,
            Err(failure) => return Err(hinted(failure.error, &tables)),
        };
        match planned.start(&cx).await {
            Ok(rows) => return Ok(rows),
            Err(failure) => query.recover(failure)?,
        }
    }
}

struct Query<'a> {
    session: &'a Session,
    statement: &'a Statement,
    /// The statement before any name was respelled.
    typed: Parsed,
    relations: Vec<Relation>,
    /// For each mention of a table, its relation. A table that `WITH` defines has none.
    mentions: Vec<Option<usize>>,
    /// The names that mentions go by already, in lower case.
    aliases: HashSet<String>,
    has_wildcard: bool,
    restarts: usize,
}

impl<'a> Query<'a> {
    fn new(session: &'a Session, statement: &'a Statement) -> Result<Self> {
        let mut typed = Parsed::new(statement.0.clone())?;
        let (mut names, mut aliases) = (Vec::new(), HashSet::new());
        let survey = relations::walk(typed.query()?, |mention| {
            let name = mention.name();
            let own_name = (name.quote_style != Some('\'')).then_some(name.value.as_str());
            aliases.extend(mention.alias().or(own_name).map(str::to_lowercase));
            names.push(name);
        });
        let (mut relations, mut mentions) = (Vec::<Relation>::new(), Vec::new());
        for name in names {
            if name.quote_style != Some('\'')
                && survey.common_tables.contains(&name.value.to_lowercase())
                && session.catalog.table(&name.value)?.is_none()
            {
                mentions.push(None);
                continue;
            }
            let relation = Relation::resolve(session, &name)?;
            let known = relations.iter().position(|it| it.key == relation.key);
            mentions.push(known.or(Some(relations.len())));
            relations.extend(known.is_none().then_some(relation));
        }
        let has_wildcard = survey.has_wildcard;
        Ok(Self {
            session,
            statement,
            typed,
            relations,
            mentions,
            aliases,
            has_wildcard,
            restarts: 0,
        })
    }

    async fn plan(&mut self, tables: &[Table], cx: &ReadContext) -> Result<Planned, Failure> {
        let mut spellings = Spellings::default();
        tables
            .iter()
            .for_each(|it| spellings.learn(it.schema().columns().fields()));
        let mut parsed = Parsed::new(spellings.apply(&self.statement.0))?;
        let renames = name_outputs(parsed.query()?, self.typed.query()?);
        dialect::expand(parsed.query()?);

        let mut engine = self.session.engine.clone();
        engine.mark_start_execution();
        let scope = Arc::new(MemorySchemaProvider::new());
        for (name, index) in self.bind(&mut parsed, &mut spellings)? {
            let table = provider(
                &self.relations[index].key,
                &tables[index],
                &mut spellings,
                &engine,
            )?;
            scope.register_table(name, table)?;
        }
        install(scope, &mut engine)?;

        let logical = engine.optimize(&engine.statement_to_plan(parsed.0).await?)?;
        // A scan need not look ahead if the query can be started again with no row lost.
        let holds_rows =
            tables.iter().any(|it| it.schema().is_provisional()) && has_small_limit(&logical);
        let can_restart = if holds_rows {
            self.restarts < 2
        } else {
            self.restarts == 0 && blocks(&logical)
        };
        engine.config_mut().set_extension(Arc::new(ScanSettings {
            cx: cx.clone(),
            preferred_format: self.session.preferred_format,
            settle_first: !can_restart,
            every_column: self.has_wildcard,
        }));
        let physical = engine
            .query_planner()
            .create_physical_plan(&logical, &engine)
            .await?;
        Ok(Planned {
            physical,
            task: engine.task_ctx(),
            renames,
            holds_rows,
        })
    }

    /// Returns the name under which the statement now looks for each relation. A location gets
    /// its last part as an alias, where that is free.
    fn bind(
        &self,
        parsed: &mut Parsed,
        spellings: &mut Spellings,
    ) -> Result<HashMap<String, usize>> {
        let (mut names, mut aliases) = (HashMap::new(), self.aliases.clone());
        let mut mentions = self.mentions.iter();
        relations::walk(parsed.query()?, |mut mention| {
            let Some(&Some(index)) = mentions.next() else {
                return;
            };
            let Relation { key, alias, .. } = &self.relations[index];
            let is_location = self.relations[index].is_location();
            let name = if is_location {
                key.clone()
            } else {
                mention.name().value
            };
            if is_location && mention.alias().is_none() && aliases.insert(alias.to_lowercase()) {
                mention.set_alias(spellings.of(alias));
            }
            mention.redirect(&name);
            names.insert(name, index);
        });
        Ok(names)
    }

    /// Returns whether any table has more to show.
    fn sample_widely(&mut self, tables: &[Table]) -> bool {
        let sampled = self
            .relations
            .iter_mut()
            .zip(tables)
            .filter(|(_, it)| it.schema().is_provisional());
        sampled.fold(false, |any, (relation, _)| relation.sample_widely() | any)
    }

    fn recover(&mut self, Failure { table, error }: Failure) -> Result<()> {
        self.restarts += 1;
        match self
            .relations
            .iter_mut()
            .find(|it| Some(&it.key) == table.as_ref())
        {
            Some(relation) => relation.recover(error),
            None => Err(error),
        }
    }
}

/// Makes `scope` the only tables that the engine can see.
fn install(scope: Arc<MemorySchemaProvider>, engine: &mut SessionState) -> Result<(), Failure> {
    let (catalog, catalogs) = (
        MemoryCatalogProvider::new(),
        MemoryCatalogProviderList::new(),
    );
    let names = &engine.config_options().catalog;
    catalog.register_schema(&names.default_schema, scope)?;
    catalogs.register_catalog(names.default_catalog.clone(), Arc::new(catalog));
    engine.register_catalog_list(Arc::new(catalogs));
    Ok(())
}

fn hinted(error: Error, tables: &[Table]) -> Error {
    if !error.to_string().starts_with("No field named")
        || !tables.iter().any(|it| it.schema().is_provisional())
    {
        return error;
    }
    Error::invalid(format!(
        "{error} These come from a sample of the files. The option merge_schema looks at them all."
    ))
}

/// Whether every table is read to its end before the first row comes out.
fn blocks(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(_) | LogicalPlan::Sort(_) | LogicalPlan::Analyze(_) => true,
        LogicalPlan::TableScan(_) => false,
        _ => plan.inputs().into_iter().all(blocks),
    }
}

fn has_small_limit(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Limit(limit) => {
            matches!(
                limit.get_fetch_type(),
                Ok(FetchType::Literal(Some(..=MAX_HELD_ROWS)))
            )
        }
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
            plan.inputs().into_iter().all(has_small_limit)
        }
        _ => false,
    }
}

struct Planned {
    physical: Arc<dyn ExecutionPlan>,
    task: Arc<TaskContext>,
    /// The aliases as they were typed.
    renames: HashMap<String, String>,
    holds_rows: bool,
}

impl Planned {
    /// Runs past the first row, or to the last if rows are held. Until then nothing has reached
    /// the caller, so a failure can still be mended.
    async fn start(self, cx: &ReadContext) -> Result<Rows, Failure> {
        let rename = |it: &FieldRef| {
            Field::new(
                self.renames.get(it.name()).unwrap_or(it.name()),
                it.data_type().clone(),
                true,
            )
        };
        let schema = Arc::new(Schema::new(
            self.physical
                .schema()
                .fields()
                .iter()
                .map(rename)
                .collect::<Vec<_>>(),
        ));
        let batches = execute_stream(self.physical, self.task)?;
        let mut batches = batches
            .try_filter(|it| future::ready(it.num_rows() > 0))
            .fuse();
        let (mut held, mut rows, deadline) = (Vec::new(), 0, Instant::now() + HEAD_START);
        loop {
            let next = match self.holds_rows || held.is_empty() {
                true => batches.try_next().await?,
                false if rows >= HEAD_START_ROWS => None,
                false => timeout_at(deadline, batches.try_next())
                    .await
                    .unwrap_or(Ok(None))?,
            };
            let Some(batch) = next else { break };
            rows += batch.num_rows();
            held.push(batch);
        }

        let named = Arc::clone(&schema);
        let finish = move |batch: Result<RecordBatch, _>| {
            let (_, columns, rows) = batch.map_err(from_engine)?.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(
                Arc::clone(&named),
                columns,
                &options,
            )?)
        };
        let batches = stream::iter(held)
            .map(Ok)
            .chain(batches)
            .map(finish)
            .boxed();
        Ok(Rows {
            schema,
            batches,
            metrics: cx.metrics().clone(),
        })
    }
}
