//! A block becomes a plan. Each is planned among its own tables alone, so that a view means the same wherever it is
//! used. Its plan is then a part of the query's, through which conditions reach its tables.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, SchemaProvider, TableProvider,
};
use datafusion::common::TableReference;
use datafusion::datasource::{MemTable, ViewTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::sql::sqlparser::ast::Ident;
use lakehead_connector::{Error, ErrorKind, same_name};
use lakehead_planner::{FILE, Table};

use super::block::{Block, Meaning, is_source};
use super::{SOURCE, star};
use crate::error::Failure;
use crate::mentions::{self, Mention};
use crate::names::{Renames, Spellings, name_outputs};
use crate::parse::Parsed;
use crate::relation::Relation;
use crate::scan::provider;
use crate::syntax;

/// The open tables of one attempt.
pub(super) struct Planner<'a> {
    pub(super) relations: &'a [Relation],
    pub(super) tables: &'a [Table],
}

/// What the engine is given for a mention.
struct Input {
    table: Arc<dyn TableProvider>,
    /// Its last columns, which `*` leaves out.
    hidden: usize,
}

impl Planner<'_> {
    /// `source` has the columns of a stream, and those of them that `*` leaves out.
    pub(super) async fn plan(
        &self,
        block: &Block,
        source: Option<(&SchemaRef, &[FieldRef])>,
        engine: &mut SessionState,
    ) -> Result<(LogicalPlan, Renames), Failure> {
        let (mut spellings, mut inputs) = (Spellings::default(), Vec::new());
        source
            .iter()
            .for_each(|(columns, _)| spellings.learn(columns.fields()));
        let wants_file = block.statement.has_name(FILE);
        for meaning in &block.mentions {
            let input = self.input(meaning, wants_file, engine).await?;
            input
                .iter()
                .for_each(|input| spellings.learn(input.table.schema().fields()));
            inputs.push(input);
        }
        let mut parsed = Parsed::new(spellings.apply(&block.statement.0))?;
        let renames = name_outputs(parsed.query()?, &mut block.typed.clone());

        let (mut named, mut aliases) = (HashMap::new(), block.aliases.clone());
        let mut rest = block.mentions.iter().zip(inputs).enumerate();
        mentions::walk(parsed.query()?, |mut mention| match rest.next() {
            Some((number, (meaning, Some(input)))) => {
                let (name, alias) = self.names(meaning, number, &mention);
                if let Some((alias, is_own)) = alias.filter(|_| mention.alias().is_none())
                    && (is_own || aliases.insert(alias.to_lowercase()))
                {
                    mention.set_alias(if is_own { alias } else { spellings.of(&alias) });
                }
                mention.drop_version();
                mention.redirect(&name);
                named.insert(name, input);
            }
            _ if source.is_some() && is_source(&mention.name()) => {
                if mention.alias().is_none() {
                    mention.set_alias(mention.name().value);
                }
                mention.redirect(SOURCE);
            }
            _ => {}
        });
        if let Some((columns, hidden)) = source {
            let table = Arc::new(MemTable::try_new(Arc::clone(columns), vec![Vec::new()])?);
            named.insert(
                SOURCE.to_owned(),
                Input {
                    table,
                    hidden: hidden.len(),
                },
            );
        }

        let (scope, mut known) = (Arc::new(MemorySchemaProvider::new()), syntax::Tables::new());
        for (name, Input { table, hidden }) in named {
            let table = respelled(&name, table, &mut spellings)?;
            let columns = table.schema();
            let mut shown =
                Vec::from_iter(columns.fields().iter().map(|column| column.name().clone()));
            let hidden = shown.split_off(shown.len() - hidden);
            known.insert(
                name.clone(),
                syntax::Columns {
                    hidden,
                    ..shown.into()
                },
            );
            scope.register_table(name, table)?;
        }
        syntax::prepare(parsed.query()?, &known, engine)?;
        install(scope, engine)?;
        let lacks_star = source.is_none() && star::take_out(parsed.query()?);
        let plan = engine.statement_to_plan(parsed.0).await?;
        Ok((
            if lacks_star {
                star::put_back(plan)?
            } else {
                plan
            },
            renames,
        ))
    }

    async fn input(
        &self,
        meaning: &Meaning,
        wants_file: bool,
        engine: &mut SessionState,
    ) -> Result<Option<Input>, Failure> {
        let table = |index: usize, wants_file: bool| {
            let (relation, table) = (&self.relations[index], &self.tables[index]);
            let may_name = wants_file && relation.in_store().is_some_and(|table| !table.is_edited);
            let with_file = may_name.then(|| table.naming_files()).flatten();
            Input {
                table: provider(&relation.key, with_file.as_ref().unwrap_or(table), engine),
                hidden: with_file.is_some().into(),
            }
        };
        let (plan, hidden) = match meaning {
            Meaning::Own => return Ok(None),
            Meaning::Table(index) => return Ok(Some(table(*index, wants_file))),
            Meaning::Files(indexes, filename) => {
                self.check_alike(indexes)?;
                let inputs = indexes.iter().map(|&index| {
                    (
                        &self.relations[index].key,
                        table(index, wants_file || filename.is_some()).table,
                    )
                });
                (
                    united(inputs, filename.as_deref(), wants_file)?,
                    wants_file.into(),
                )
            }
            Meaning::View(block) => {
                let (plan, renames) = Box::pin(self.plan(block, None, engine)).await?;
                let columns = plan.schema().columns().into_iter().map(|column| {
                    let name = renames.get(&column.name).unwrap_or(&column.name).clone();
                    Expr::Column(column).alias(name)
                });
                (
                    LogicalPlanBuilder::from(plan.clone())
                        .project(columns)?
                        .build()?,
                    0,
                )
            }
        };
        Ok(Some(Input {
            table: Arc::new(ViewTable::new(plan, None)),
            hidden,
        }))
    }

    /// Asks for a column of CSV or JSON to be read as text, if it is no number in one of these files, and of another type in another.
    fn check_alike(&self, files: &[usize]) -> Result<(), Failure> {
        let is_text = |index: &&usize| {
            matches!(
                self.relations[**index].definition.format.as_deref(),
                Some("csv" | "json")
            )
        };
        let columns = || {
            files.iter().filter(is_text).flat_map(|&index| {
                self.tables[index]
                    .schema()
                    .columns()
                    .fields()
                    .iter()
                    .map(move |column| (index, column))
            })
        };
        let mut types = HashMap::<_, HashSet<_>>::new();
        for (_, column) in columns()
            .filter(|(_, column)| !column.data_type().is_null() && !column.data_type().is_nested())
        {
            types
                .entry(column.name().to_lowercase())
                .or_default()
                .insert(column.data_type());
        }
        let is_mixed = |types: &HashSet<&DataType>| {
            !types.iter().all(|own| own.is_numeric())
                && !types.iter().all(|own| own.is_temporal())
                && types.len() > 1
        };
        let must_be_text = |column: &&FieldRef| {
            let own = column.data_type();
            !own.is_string()
                && !own.is_nested()
                && types
                    .get(&column.name().to_lowercase())
                    .is_some_and(is_mixed)
        };
        let Some((index, first)) = columns().find(|(_, column)| must_be_text(column)) else {
            return Ok(());
        };
        let schema = self.tables[index].schema();
        let wider = schema
            .columns()
            .fields()
            .iter()
            .filter(must_be_text)
            .fold(schema.clone(), |wider, column| {
                wider.with_column(column.name(), DataType::Utf8View)
            });
        let message = format!(
            "the files differ in the type of {}. Name them with a glob, or give columns.",
            first.name()
        );
        Err(Failure::of_table(
            &self.relations[index].key,
            Error::new(ErrorKind::NarrowSchema(Arc::new(wider)), message),
        ))
    }

    /// The name under which the statement now looks for a mention, and perhaps an alias, with whether that is the name
    /// that it had. A location, and a name with dots, gets its last part as an alias, where that is free.
    fn names(
        &self,
        meaning: &Meaning,
        number: usize,
        mention: &Mention<'_>,
    ) -> (String, Option<(String, bool)>) {
        let Ident {
            value: name,
            quote_style,
            ..
        } = mention.name();
        let (relation, earlier) = match meaning {
            Meaning::Table(index) => (&self.relations[*index], &self.relations[..*index]),
            Meaning::Files(..) => return (format!("{name} {number}"), Some((name, false))),
            Meaning::Own | Meaning::View(_) => {
                return (
                    name.clone(),
                    name.rsplit_once('.')
                        .map(|(_, last)| (last.to_owned(), false)),
                );
            }
        };
        let Relation {
            key, alias, as_of, ..
        } = relation;
        let is_location = relation.is_location() && !relation.definition.is_edited;
        let name = if is_location { key.clone() } else { name };
        // The engine compares scans by their names alone, and a name in a view may stand for another table.
        let has_namesake = !is_location
            && earlier
                .iter()
                .any(|other| other.as_of == *as_of && same_name(&other.alias, alias));
        let suffix = if has_namesake {
            Some(format!("#{}", earlier.len()))
        } else {
            as_of.clone()
        };
        let alias = match is_location || name.contains('.') && quote_style.is_none() && key != alias
        {
            true => Some((alias.clone(), false)),
            false => suffix.is_some().then(|| (name.clone(), true)),
        };
        (
            suffix
                .iter()
                .fold(name, |name, suffix| format!("{name} {suffix}")),
            alias,
        )
    }
}

fn scan(
    name: &str,
    table: Arc<dyn TableProvider>,
) -> datafusion::error::Result<LogicalPlanBuilder> {
    LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(table), None)
}

/// `table` with its columns in the statement's `spellings`.
fn respelled(
    name: &str,
    table: Arc<dyn TableProvider>,
    spellings: &mut Spellings,
) -> Result<Arc<dyn TableProvider>, Failure> {
    let columns = table.schema();
    if columns
        .fields()
        .iter()
        .all(|column| spellings.of(column.name()) == *column.name())
    {
        return Ok(table);
    }
    let respelled = columns
        .fields()
        .iter()
        .map(|column| ident(column.name()).alias(spellings.of(column.name())));
    Ok(Arc::new(ViewTable::new(
        scan(name, table)?.project(respelled)?.build()?,
        None,
    )))
}

/// The rows of all, with their columns matched by name. [`FILE`] is last, if it is kept.
fn united<'a>(
    tables: impl Iterator<Item = (&'a String, Arc<dyn TableProvider>)>,
    filename: Option<&str>,
    keeps_file: bool,
) -> Result<LogicalPlan, Failure> {
    let (mut spellings, mut plans) = (Spellings::default(), Vec::new());
    for (key, table) in tables {
        spellings.learn(table.schema().fields());
        plans.push(Arc::new(
            scan(key, respelled(key, table, &mut spellings)?)?.build()?,
        ));
    }
    let all = match <[_; 1]>::try_from(plans) {
        Ok([only]) => Arc::unwrap_or_clone(only),
        Err(plans) => LogicalPlan::Union(datafusion::logical_expr::Union::try_new_by_name(plans)?),
    };
    let is_added = |name: &str| name == FILE && (keeps_file || filename.is_some());
    let own = all
        .schema()
        .fields()
        .iter()
        .filter(|column| !is_added(column.name()))
        .map(|column| ident(column.name()));
    let added = filename
        .map(|name| ident(FILE).alias(name))
        .into_iter()
        .chain(keeps_file.then(|| ident(FILE)));
    let columns = Vec::from_iter(own.chain(added));
    Ok(LogicalPlanBuilder::from(all).project(columns)?.build()?)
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
