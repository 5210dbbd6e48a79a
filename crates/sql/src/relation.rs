//! What a name in a statement stands for.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::Ident;
use lakehead_connector::{
    Error, ErrorKind, Inference, ReadContext, Result, Table, TableDefinition,
};

use crate::Session;

/// A statement whose table keeps proving wider or newer is given up after this many tries.
const MAX_RESTARTS: usize = 64;

/// A table in one statement, and what that statement has learned about it.
#[derive(Clone)]
pub(crate) struct Relation {
    /// Unique in the statement: the table's name, or its location in quotes.
    pub(crate) key: String,
    /// What its columns can be qualified with.
    pub(crate) alias: String,
    pub(crate) definition: TableDefinition,
    attached: Option<Table>,
    restarts: usize,
    last_conflict: String,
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
                let last = text.rsplit('/').find(|it| !it.is_empty()).unwrap_or(text);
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
            restarts: 0,
            last_conflict: String::new(),
        }
    }

    /// Whether it is a location, and not a table of the catalog.
    pub(crate) fn is_location(&self) -> bool {
        self.key != self.alias
    }

    pub(crate) async fn open(&mut self, session: &Session, cx: &ReadContext) -> Result<Table> {
        if let Some(table) = &self.attached {
            return Ok(table.clone());
        }
        loop {
            match session.connectors.open(&self.definition, cx).await {
                Ok(table) if self.is_location() => return Ok(table),
                Ok(table) => {
                    return Ok(table.with_catalog(session.catalog.partitions_of(&self.key)));
                }
                Err(error) => self.recover(error)?,
            }
        }
    }

    /// Gets ready for another try, if `error` says that the table is wider or newer than it seemed.
    /// Any other error is given back, and so is a conflict that the last try met too.
    pub(crate) fn recover(&mut self, error: Error) -> Result<()> {
        self.restarts += 1;
        self.definition.inference = match error.kind() {
            _ if self.restarts > MAX_RESTARTS => return Err(error),
            ErrorKind::NarrowSchema(wider) => Inference::Known(Arc::clone(wider)),
            ErrorKind::Conflict if self.last_conflict != error.to_string() => {
                self.last_conflict = error.to_string();
                Inference::Sample
            }
            _ => return Err(error),
        };
        Ok(())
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
