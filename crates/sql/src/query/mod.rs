//! Plans a query and starts it.

mod expansion;
mod star;
mod start;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, SchemaProvider, TableProvider,
};
use datafusion::datasource::MemTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{self, Ident};
use futures::future;
use lakehead_connector::Result;
use lakehead_planner::Table;

use self::start::{Planned, blocks, has_small_limit};
use crate::error::Failure;
use crate::names::{Spellings, name_outputs};
use crate::parse::Parsed;
use crate::relation::Relation;
use crate::replan::{Attempt, Setback};
use crate::scan::{Pace, ScanSettings, provider};
use crate::typing::series_named_apart;
use crate::{Rows, Session, Statement, memory, mentions, optimize, syntax};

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
) -> Result<(SessionState, LogicalPlan, HashMap<String, String>)> {
    let mut query = Query::read(session, statement, true, None).await?;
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
    statement: &'a Statement,
    /// The statement before any name was respelled.
    typed: ast::Query,
    pub(crate) relations: Vec<Relation>,
    /// For each mention of a table, its relation. A table that `WITH` defines has none.
    mentions: Vec<Option<usize>>,
    /// The names that mentions go by already, in lower case.
    aliases: HashSet<String>,
    has_wildcard: bool,
}

impl<'a> Query<'a> {
    pub(crate) async fn new(session: &'a Session, statement: &'a Statement) -> Result<Self> {
        Self::read(session, statement, false, None).await
    }

    /// A query in which [`TARGET`] stands for `target`.
    pub(crate) async fn editing(
        session: &'a Session,
        statement: &'a Statement,
        target: &Relation,
    ) -> Result<Self> {
        Self::read(session, statement, false, Some(target)).await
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

    async fn read(
        session: &'a Session,
        statement: &'a Statement,
        has_source: bool,
        target: Option<&Relation>,
    ) -> Result<Self> {
        let mut typed = Parsed::new(statement.0.clone())?;
        expansion::check(typed.query()?)?;
        let (mut names, mut aliases) = (Vec::new(), HashSet::new());
        let seen = mentions::walk(typed.query()?, |mention| {
            let name = mention.name();
            let own_name = (name.quote_style != Some('\'')).then_some(name.value.as_str());
            aliases.extend(mention.alias().or(own_name).map(str::to_lowercase));
            names.push((
                name,
                mention.version().cloned(),
                mention.arguments().cloned(),
            ));
        });
        let (mut relations, mut mentions) = (Vec::<Relation>::new(), Vec::new());
        for (name, version, arguments) in names {
            if has_source && is_source(&name)
                || name.quote_style != Some('\'')
                    && seen.common_tables.contains(&name.value.to_lowercase())
                    && Relation::find(session, &name.value).await?.is_none()
            {
                mentions.push(None);
                continue;
            }
            let mut relation = match (target, arguments) {
                (_, Some(arguments)) => session.changes_named(&arguments).await?,
                (Some(target), _) if name.value == TARGET => target.clone(),
                _ => Relation::resolve(session, &name).await?,
            };
            if let Some(clause) = version {
                relation = session.as_of(relation, &clause)?;
            }
            let known = relations.iter().position(|known| known.is_same(&relation));
            mentions.push(known.or(Some(relations.len())));
            relations.extend(known.is_none().then_some(relation));
        }
        let has_wildcard = seen.has_wildcard;
        Ok(Self {
            session,
            statement,
            typed: typed.query()?.clone(),
            relations,
            mentions,
            aliases,
            has_wildcard,
        })
    }

    /// The plan as it was written, and the aliases as they were typed.
    async fn logical(
        &self,
        tables: &[Table],
        source: Option<(&SchemaRef, &[FieldRef])>,
        engine: &mut SessionState,
    ) -> Result<(LogicalPlan, HashMap<String, String>), Failure> {
        let mut spellings = Spellings::default();
        source
            .iter()
            .for_each(|(columns, _)| spellings.learn(columns.fields()));
        tables
            .iter()
            .for_each(|table| spellings.learn(table.schema().columns().fields()));
        let mut parsed = Parsed::new(spellings.apply(&self.statement.0))?;
        let renames = name_outputs(parsed.query()?, &mut self.typed.clone());

        let (scope, mut known) = (Arc::new(MemorySchemaProvider::new()), syntax::Tables::new());
        let mut register = |name: String, table: Arc<dyn TableProvider>| {
            let columns = table.schema();
            known.insert(
                name.clone(),
                columns
                    .fields()
                    .iter()
                    .map(|column| column.name().clone())
                    .collect(),
            );
            scope.register_table(name, table)
        };
        if let Some((columns, hidden)) = source {
            mentions::walk(parsed.query()?, |mut mention| {
                if is_source(&mention.name()) {
                    if mention.alias().is_none() {
                        mention.set_alias(mention.name().value);
                    }
                    mention.redirect(SOURCE);
                }
            });
            mentions::hide(parsed.query()?, SOURCE, hidden);
            register(
                SOURCE.to_owned(),
                Arc::new(MemTable::try_new(Arc::clone(columns), vec![Vec::new()])?),
            )?;
        }
        for (name, index) in self.bind(&mut parsed, &mut spellings)? {
            let table = provider(
                &self.relations[index].key,
                &tables[index],
                &mut spellings,
                engine,
            )?;
            register(name, table)?;
        }
        syntax::prepare(parsed.query()?, &known, engine)?;
        install(scope, engine)?;
        let lacks_star = source.is_none() && star::take_out(parsed.query()?);
        let plan = series_named_apart(engine.statement_to_plan(parsed.0).await?)?;
        let plan = if lacks_star {
            star::put_back(plan)?
        } else {
            plan
        };
        Ok((plan, renames))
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
            wants_estimates: self.mentions.len() > 1,
        }));
        let physical = engine
            .query_planner()
            .create_physical_plan(&logical, &engine)
            .await?;
        let memory_limit = self.session.state().settings.memory_limit;
        Ok(Planned {
            physical,
            task: memory::limited(&engine, memory_limit)?,
            renames,
            holds_rows,
            pace,
        })
    }

    /// Returns the name under which the statement now looks for each relation. A location, and a name in an
    /// attached catalog, gets its last part as an alias, where that is free.
    fn bind(
        &self,
        parsed: &mut Parsed,
        spellings: &mut Spellings,
    ) -> Result<HashMap<String, usize>> {
        let (mut names, mut aliases) = (HashMap::new(), self.aliases.clone());
        let mut mentions = self.mentions.iter();
        mentions::walk(parsed.query()?, |mut mention| {
            let Some(&Some(index)) = mentions.next() else {
                return;
            };
            let Relation {
                key, alias, as_of, ..
            } = &self.relations[index];
            let is_location =
                self.relations[index].is_location() && !self.relations[index].definition.is_edited;
            let mut name = if is_location {
                key.clone()
            } else {
                mention.name().value
            };
            let is_qualified = name.contains('.') && key != alias;
            if (is_location || is_qualified)
                && mention.alias().is_none()
                && aliases.insert(alias.to_lowercase())
            {
                mention.set_alias(spellings.of(alias));
            }
            if let Some(clause) = as_of {
                if !is_location && mention.alias().is_none() {
                    mention.set_alias(name.clone());
                }
                name = format!("{name} {clause}");
                mention.drop_version();
            }
            mention.redirect(&name);
            names.insert(name, index);
        });
        Ok(names)
    }
}

fn is_source(name: &Ident) -> bool {
    name.quote_style != Some('\'') && name.value.eq_ignore_ascii_case(SOURCE)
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

fn unplanned(
    Failure {
        error,
        lacks_column,
        ..
    }: Failure,
    tables: &[Table],
) -> Setback {
    Setback::Unplanned(
        match lacks_column && tables.iter().any(|table| table.schema().is_provisional()) {
            true => error.with_hint(
                "These come from a sample of the files. The option merge_schema looks at them all.",
            ),
            false => error,
        },
    )
}
