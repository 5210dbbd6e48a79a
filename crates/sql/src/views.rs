//! Statements that give a query a name: `CREATE VIEW`, `DROP VIEW` and `CREATE TEMP TABLE`.

use lakehead_catalog::View;
use lakehead_connector::{Error, Result, TableSchema};

use crate::Session;
use crate::catalogs::{Named, Scope};
use crate::outcome::counted;
use crate::parse::{CreateTable, CreateView};
use crate::query::Query;
use crate::replan::Attempt;
use crate::session::{LOCAL, Own};
use crate::temporary_table::TemporaryTable;
use crate::write::check_distinct;

impl Session {
    pub(crate) async fn create_view(&self, statement: &CreateView) -> Result<String> {
        let CreateView {
            name,
            or_replace,
            is_temporary,
            if_not_exists,
            query,
        } = statement;
        let (name, current) = (&name.value, self.current()?);
        let place = self.place(name).await?;
        if !is_temporary && (place.label.is_some() || self.state().catalogs.main.is_some()) {
            return Err(Error::unsupported(format!(
                "only the local catalog stores views, and {} is not in it.",
                place.full(&place.name)
            ))
            .with_hint(format!(
                "Write CREATE TEMP VIEW, or call it {LOCAL}.{}.",
                name.rsplit('.').next().unwrap_or(name)
            )));
        }
        let view = View {
            name: if *is_temporary {
                name.clone()
            } else {
                place.name
            },
            query: query.text(),
            folder: lakehead_store::absolute(".")?,
            catalog: current.label.unwrap_or_else(|| LOCAL.to_owned()),
            schema: current.name,
        };
        let scope = Scope {
            view,
            is_temporary: *is_temporary,
        };
        let query = Query::of_view(self, &scope).await?;
        check_distinct(&query.columns().await?)?;
        let is_made = match is_temporary {
            true => self.adopt(name, Own::View(scope.view), *or_replace),
            false => {
                let locations = query
                    .relations
                    .iter()
                    .filter(|relation| relation.is_location());
                let locations =
                    Vec::from_iter(locations.map(|relation| relation.definition.location.as_str()));
                self.local
                    .create_view(&scope.view, &locations, *or_replace)?
            }
        };
        match is_made {
            true => Ok(format!("Created view {name}.")),
            false => taken(name, *if_not_exists),
        }
    }

    pub(crate) async fn drop_view(&self, name: &str, if_exists: bool) -> Result<String> {
        let is_dropped = match self.named(name, None).await? {
            Named::View(temporary) if temporary.is_temporary => self.forget(name),
            Named::View(stored) => self.local.drop_view(&stored.view.name)?,
            Named::Own(..) | Named::Stored(_) => false,
        };
        match is_dropped {
            true => Ok(format!("Dropped view {name}.")),
            false if if_exists => Ok(format!("There is no view {name}.")),
            false => Err(Error::not_found(format!("no view is called {name}."))
                .with_hint("SHOW TABLES lists tables and views.")),
        }
    }

    pub(crate) async fn create_temporary(&self, statement: &CreateTable) -> Result<String> {
        let (name, declared) = (&statement.name.value, statement.definition(&self.engine())?);
        let is_stored = !declared.location.is_empty()
            || declared.format.is_some()
            || !declared.keys.is_empty()
            || declared.options.iter().next().is_some();
        if is_stored || declared.columns.is_empty() == statement.query.is_none() {
            return Err(Error::invalid(format!(
                "the temporary table {name} takes its columns or a query, and no other clause."
            ))
            .with_hint("To name files for one session, write CREATE TEMP VIEW."));
        }
        if !statement.or_replace && self.own(name).is_some() {
            return taken(name, statement.if_not_exists);
        }
        let (table, count) = match &statement.query {
            None => (TemporaryTable::new(TableSchema::new(declared.columns)), 0),
            Some(query) => {
                let query = &Query::new(self, query).await?;
                let load = |attempt: Attempt| async move {
                    let rows = query.start(attempt).await?;
                    check_distinct(rows.schema.fields())?;
                    let table = TemporaryTable::new(TableSchema::new(rows.schema.fields().clone()));
                    let count = table
                        .insert(rows.batches, false, self.memory_limit())
                        .await?;
                    Ok((table, count))
                };
                self.replan(query.relations.clone(), None, load).await?
            }
        };
        match self.adopt(name, Own::Temporary(table), statement.or_replace) {
            true => Ok(format!(
                "Created temporary table {name}, with {}.",
                counted(count, "row")
            )),
            false => taken(name, statement.if_not_exists),
        }
    }

    /// Returns false if the name is taken. Only one of its own kind may be replaced.
    fn adopt(&self, name: &str, new: Own, may_replace: bool) -> bool {
        let own = &mut self.state().own;
        let is_free = own.get(&name.to_lowercase()).is_none_or(|(_, old)| {
            may_replace && std::mem::discriminant(old) == std::mem::discriminant(&new)
        });
        if is_free {
            own.insert(name.to_lowercase(), (name.to_owned(), new));
        }
        is_free
    }
}

fn taken(name: &str, is_expected: bool) -> Result<String> {
    match is_expected {
        true => Ok(format!("{name} exists already.")),
        false => Err(
            Error::invalid(format!("a table or a view is called {name} already."))
                .with_hint("Drop it first, or use CREATE OR REPLACE for one of the same kind."),
        ),
    }
}
