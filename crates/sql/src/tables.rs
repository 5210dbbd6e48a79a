//! What a name in a statement stands for.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::Ident;
use lakehead_connector::{Error, ErrorKind, Inference, Result, TableDefinition};

/// A scan that keeps finding its schema too narrow is given up after this many tries.
const MAX_WIDENINGS: usize = 32;

/// The tables that `CREATE EXTERNAL TABLE` has named, each under its name in lower case.
#[derive(Default)]
pub(crate) struct Tables(BTreeMap<String, (String, TableDefinition)>);

impl Tables {
    pub(crate) fn contains(&self, name: &str) -> bool {
        self.0.contains_key(&name.to_lowercase())
    }

    pub(crate) fn insert(&mut self, name: &str, definition: TableDefinition) {
        self.0
            .insert(name.to_lowercase(), (name.to_owned(), definition));
    }

    /// Returns whether there was such a table.
    pub(crate) fn remove(&mut self, name: &str) -> bool {
        self.0.remove(&name.to_lowercase()).is_some()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(String, TableDefinition)> {
        self.0.values()
    }

    /// A name in single quotes is a location. So is one in other quotes that looks like a path
    /// and is no table's name.
    pub(crate) fn resolve(&self, name: &Ident) -> Result<Relation> {
        let text = &name.value;
        let named = self
            .0
            .get(&text.to_lowercase())
            .filter(|_| name.quote_style != Some('\''));
        let is_location = name
            .quote_style
            .is_some_and(|quote| quote == '\'' || text.contains(['/', '.']));
        match named {
            Some((name, definition)) => Ok(Relation::new(
                name.clone(),
                name.clone(),
                definition.clone(),
            )),
            None if is_location => {
                let last = text.rsplit('/').find(|it| !it.is_empty()).unwrap_or(text);
                let alias = last.split('.').next().unwrap_or(last).to_owned();
                Ok(Relation::new(
                    format!("'{text}'"),
                    alias,
                    TableDefinition::new(text),
                ))
            }
            None => Err(Error::not_found(format!(
                "no table is called {text}. Write a path in single quotes, as in FROM 'sales/', \
                 or name it with CREATE EXTERNAL TABLE."
            ))),
        }
    }
}

/// A table in one statement, and what that statement has learned about its schema.
#[derive(Clone)]
pub(crate) struct Relation {
    /// Unique in the statement: the table's name, or its location in quotes.
    pub(crate) key: String,
    /// What its columns can be qualified with.
    pub(crate) alias: String,
    pub(crate) definition: TableDefinition,
    widenings: usize,
}

impl Relation {
    fn new(key: String, alias: String, definition: TableDefinition) -> Self {
        Self {
            key,
            alias,
            definition,
            widenings: 0,
        }
    }

    /// Takes on the wider schema that `error` asks for. Any other error is given back.
    pub(crate) fn widen(&mut self, error: Error) -> Result<()> {
        match error.kind() {
            ErrorKind::NarrowSchema(wider) if self.widenings < MAX_WIDENINGS => {
                self.definition.inference = Inference::Known(Arc::clone(wider));
                self.widenings += 1;
                Ok(())
            }
            _ => Err(error),
        }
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
