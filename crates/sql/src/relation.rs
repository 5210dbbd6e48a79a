//! What a name in a statement stands for.

use datafusion::sql::sqlparser::ast::Ident;
use lakehead_connector::{
    Error, Inference, NamedTable, ReadContext, Result, TableDefinition, Version,
};
use lakehead_planner::Table;

use crate::Session;
use crate::catalogs::{Named, Place, Scope};
use crate::changes::Changes;
use crate::session::Own;
use crate::temporary_table::TemporaryTable;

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
    own: Option<Own>,
}

impl Relation {
    /// A name in single quotes is a location. So is one in other quotes that looks like a path
    /// and is no table's name.
    pub(crate) async fn resolve(session: &Session, name: &Ident) -> Result<Self> {
        Self::resolve_in(session, name, None).await
    }

    /// The same in the query of a view.
    pub(crate) async fn resolve_in(
        session: &Session,
        name: &Ident,
        scope: Option<&Scope>,
    ) -> Result<Self> {
        let text = &name.value;
        if name.quote_style != Some('\'')
            && let Some(named) = Self::find(session, text, scope).await?
        {
            return Ok(named);
        }
        match name
            .quote_style
            .is_some_and(|quote| quote == '\'' || text.contains(['/', '.']))
        {
            true => Ok(Self::at_location(
                &scope.map_or(text.clone(), |scope| scope.location(text)),
            )),
            false => Err(Self::missing(
                &session
                    .place_from(scope.map(|scope| &scope.view), text)
                    .await?,
            )),
        }
    }

    /// The table that has this name.
    pub(crate) async fn find(
        session: &Session,
        name: &str,
        scope: Option<&Scope>,
    ) -> Result<Option<Self>> {
        match session.named(name, scope).await? {
            Named::View(_) => Err(Error::unsupported(format!(
                "{name} is a view, which only a query can read."
            ))
            .with_hint("Name its table, or write its rows to one with CREATE TABLE … AS.")),
            Named::Own(name, own) => Ok(Some(Self {
                own: Some(own),
                ..Self::new(name.clone(), name, TableDefinition::default())
            })),
            Named::Stored(place) => Self::in_catalog(session, &place).await,
        }
    }

    /// The table at a place, whatever of the session's own has that name.
    pub(crate) async fn in_catalog(session: &Session, place: &Place) -> Result<Option<Self>> {
        let relation = |table: NamedTable| {
            let alias = match table.name.rsplit_once('.') {
                Some((_, last)) if !table.name.contains('/') => last,
                _ => &table.name,
            };
            Self::new(
                place.full(&table.name),
                alias.to_owned(),
                table.definition.clone(),
            )
        };
        Ok(session.table_at(place).await?.map(relation))
    }

    pub(crate) fn at_location(location: &str) -> Self {
        let last = location
            .rsplit('/')
            .find(|part| !part.is_empty())
            .unwrap_or(location);
        let alias = last.split('.').next().unwrap_or(last).to_owned();
        Self::new(
            format!("'{location}'"),
            alias,
            TableDefinition::new(location),
        )
    }

    pub(crate) fn missing(place: &Place) -> Error {
        Error::not_found(format!("no table is called {}.", place.full(&place.name))).with_hint(match place.label {
            None => "Write a path in single quotes, as in FROM 'sales/', or name it with CREATE EXTERNAL TABLE.",
            Some(_) => "SHOW TABLES FROM its schema lists those that are there.",
        })
    }

    /// A table whose rows are to be changed, which those of an attached one cannot be.
    pub(crate) async fn writable(session: &Session, name: &Ident) -> Result<Self> {
        match Self::resolve(session, name).await? {
            Self {
                own: Some(Own::Attached(_)),
                key,
                ..
            } => Err(Error::unsupported(format!(
                "{key} is the program's own data, and can only be read. Write its rows with COPY."
            ))),
            relation => Ok(relation),
        }
    }

    /// One that is not temporary either.
    pub(crate) async fn stored(session: &Session, name: &Ident) -> Result<Self> {
        let relation = Self::writable(session, name).await?;
        match relation.temporary() {
            Some(_) => Err(Error::unsupported(format!(
                "{name} is temporary, so only its rows can change, and it has no versions."
            ))
            .with_hint("Make it anew with CREATE OR REPLACE TEMP TABLE.")),
            None => Ok(relation),
        }
    }

    pub(crate) fn temporary(&self) -> Option<&TemporaryTable> {
        match &self.own {
            Some(Own::Temporary(table)) => Some(table),
            _ => None,
        }
    }

    /// Its definition, unless it is the session's own.
    pub(crate) fn in_store(&self) -> Option<&TableDefinition> {
        self.own.is_none().then_some(&self.definition)
    }

    pub(crate) fn new(key: String, alias: String, definition: TableDefinition) -> Self {
        Self {
            key,
            alias,
            definition,
            own: None,
            as_of: None,
            changes: None,
        }
    }

    /// Whether it is a location, and not a table of the catalog.
    pub(crate) fn is_location(&self) -> bool {
        self.own.is_none() && self.definition.entry.is_none()
    }

    /// Whether one opening serves both.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (&self.key, &self.as_of) == (&other.key, &other.as_of)
            && self.definition.is_edited == other.definition.is_edited
            && self.own.is_some() == other.own.is_some()
    }

    pub(crate) async fn open(&self, session: &Session, cx: &ReadContext) -> Result<Table> {
        match &self.own {
            Some(Own::Attached(table)) => return Ok(table.clone()),
            Some(Own::Temporary(table)) => {
                return table.open(self.definition.is_edited, session.memory_limit());
            }
            _ => {}
        }
        let table = session.connectors.open(&self.definition, cx).await?;
        if let Some((from, to)) = self.changes {
            let history = table.history().map_err(|error| error.at(&self.key))?;
            return Ok(Table::new(Changes(history.changes(from, to).await?)));
        }
        Ok(table)
    }

    /// The same table at the past `version` which a clause, spelled `as_of`, names.
    pub(crate) fn at(mut self, version: Version, as_of: String) -> Result<Self> {
        if self.own.is_some() {
            return Err(Error::unsupported(format!(
                "{} belongs to this session, and has no versions.",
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

impl Session {
    /// What names an attached catalog is never a location.
    pub(crate) async fn name_or_location(
        &self,
        table: &str,
        scope: Option<&Scope>,
    ) -> Result<Relation> {
        let located = || {
            Relation::at_location(&scope.map_or(table.to_owned(), |scope| scope.location(table)))
        };
        if table.contains('/') {
            return Ok(located());
        }
        if let Some(named) = Relation::find(self, table, scope).await? {
            return Ok(named);
        }
        let place = self.place(table).await?;
        match place.label.is_some() && place.name.len() < table.len() {
            true => Err(Relation::missing(&place)),
            false => Ok(located()),
        }
    }
}
