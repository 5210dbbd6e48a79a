//! What a name in a statement stands for.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::Ident;
use lakehead_connector::{
    ChangeFeed, Error, Inference, InlineRows, ReadContext, Result, Scan, ScanRequest, Source,
    TableDefinition, TableSchema, Version,
};
use lakehead_planner::Table;

use crate::Session;

/// A table in one statement, and what that statement has learned about it.
#[derive(Clone)]
pub(crate) struct Relation {
    /// The table's name, or its location in quotes.
    pub(crate) key: String,
    /// What its columns can be qualified with.
    pub(crate) alias: String,
    pub(crate) definition: TableDefinition,
    /// The words that name a past version, or several.
    pub(crate) as_of: Option<String>,
    /// The first and the last version, if it stands for their changes.
    pub(crate) changes: Option<(Version, Version)>,
    attached: Option<Table>,
}

impl Relation {
    /// A name in single quotes is a location. So is one in other quotes that looks like a path
    /// and is no table's name.
    pub(crate) fn resolve(session: &Session, name: &Ident) -> Result<Self> {
        let text = &name.value;
        let is_name = name.quote_style != Some('\'');
        let attached = session
            .state()
            .attached
            .get(&text.to_lowercase())
            .filter(|_| is_name)
            .cloned();
        if let Some((name, table)) = attached {
            return Ok(Self {
                attached: Some(table),
                ..Self::new(name.clone(), name, TableDefinition::default())
            });
        }
        let named = if is_name {
            session.catalog.table(text)?
        } else {
            None
        };
        let is_location = name
            .quote_style
            .is_some_and(|quote| quote == '\'' || text.contains(['/', '.']));
        let (key, alias, definition) = match named {
            Some(table) => (table.name.clone(), table.name, table.definition),
            None if is_location => {
                let last = text
                    .rsplit('/')
                    .find(|part| !part.is_empty())
                    .unwrap_or(text);
                let alias = last.split('.').next().unwrap_or(last).to_owned();
                (format!("'{text}'"), alias, TableDefinition::new(text))
            }
            None => {
                return Err(Error::not_found(format!(
                    "no table is called {text}. Write a path in single quotes, as in FROM 'sales/', \
                     or name it with CREATE EXTERNAL TABLE."
                )));
            }
        };
        Ok(Self::new(key, alias, definition))
    }

    /// A table that is to be written, which an attached one cannot be.
    pub(crate) fn stored(session: &Session, name: &Ident) -> Result<Self> {
        match Self::resolve(session, name)? {
            Self {
                attached: Some(_),
                key,
                ..
            } => Err(Error::unsupported(format!(
                "{key} is the program's own data, and can only be read. Write its rows with COPY."
            ))),
            relation => Ok(relation),
        }
    }

    fn new(key: String, alias: String, definition: TableDefinition) -> Self {
        Self {
            key,
            alias,
            definition,
            attached: None,
            as_of: None,
            changes: None,
        }
    }

    /// Whether it is a location, and not a table of the catalog.
    pub(crate) fn is_location(&self) -> bool {
        self.key != self.alias
    }

    /// Whether one opening serves both.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (&self.key, &self.as_of, self.definition.is_edited)
            == (&other.key, &other.as_of, other.definition.is_edited)
    }

    pub(crate) async fn open(&self, session: &Session, cx: &ReadContext) -> Result<Table> {
        if let Some(table) = &self.attached {
            return Ok(table.clone());
        }
        let table = session.connectors.open(&self.definition, cx).await?;
        if let Some((from, to)) = self.changes {
            let history = table.history().map_err(|error| error.at(&self.key))?;
            return Ok(Table::new(Changes(history.changes(from, to).await?)));
        }
        Ok(match self.is_location() {
            true => table,
            false => table.with_catalog(Arc::clone(&session.catalog), &self.key),
        })
    }

    /// The same table at the past `version` which a clause, spelled `as_of`, names.
    pub(crate) fn at(mut self, version: Version, as_of: String) -> Result<Self> {
        if self.attached.is_some() {
            return Err(Error::unsupported(format!(
                "{} is the program's own data, and has no versions.",
                self.key
            ))
            .with_hint("Leave AS OF out."));
        }
        (self.definition.version, self.as_of) = (version, Some(as_of));
        Ok(self)
    }

    /// Asks for the wide sample. Returns false if more than the small one has been seen already.
    pub(crate) fn sample_widely(&mut self) -> bool {
        let is_first = self.definition.inference == Inference::Sample;
        if is_first {
            self.definition.inference = Inference::WideSample;
        }
        is_first
    }
}

struct Changes(ChangeFeed);

impl Source for Changes {
    const NAME: &str = "changes";

    type Split = InlineRows;

    async fn open(_: &TableDefinition, _: &ReadContext) -> Result<Self> {
        Err(Error::unsupported(
            "a change feed has no location of its own",
        ))
    }

    fn schema(&self) -> &TableSchema {
        self.0.schema()
    }

    fn scan(&self, _: ScanRequest) -> Scan<InlineRows> {
        Scan::Whole(self.0.splits())
    }
}
