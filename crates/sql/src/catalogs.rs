//! Which catalog a name belongs to.
//!
//! The local catalog is a SQLite file, which also keeps the attachments. A name of three parts or more whose first is
//! an attachment's is in that catalog. Any other is in the current catalog, and one with no dot is in its current schema.

use std::sync::Arc;

use lakehead_catalog::View;
use lakehead_connector::{
    Catalog, CatalogEntry, CatalogRole, Error, NamedTable, Options, Result, same_name,
};

use crate::Session;
use crate::session::{LOCAL, MAIN, Main, Own};

/// A name within one catalog.
pub(crate) struct Place {
    pub(crate) catalog: Arc<dyn Catalog>,
    /// The catalog's own name, unless it is the local one.
    pub(crate) label: Option<String>,
    pub(crate) name: String,
}

impl Place {
    /// A name in its catalog, as it is shown.
    pub(crate) fn full(&self, name: &str) -> String {
        self.label
            .as_ref()
            .filter(|label| *label != MAIN)
            .map_or_else(|| name.to_owned(), |label| format!("{label}.{name}"))
    }

    /// `table` with its entry.
    pub(crate) fn entered(&self, mut table: NamedTable) -> NamedTable {
        table.definition.entry = Some(CatalogEntry::new(Arc::clone(&self.catalog), &table.name));
        table
    }
}

impl Session {
    /// The catalog that goes by this name.
    pub(crate) fn catalog_named(&self, label: &str) -> Result<Option<Place>> {
        let place = |catalog, label| {
            Some(Place {
                catalog,
                label,
                name: String::new(),
            })
        };
        let main = self
            .state()
            .catalogs
            .main
            .clone()
            .filter(|_| same_name(label, MAIN));
        if let Some(main) = main {
            let catalog = match main {
                Main::Open(catalog) => catalog,
                Main::Unopened(url) => self.connectors.catalog(None, &url, &Options::default())?,
            };
            self.state().catalogs.main = Some(Main::Open(Arc::clone(&catalog)));
            return Ok(place(catalog, Some(MAIN.to_owned())));
        }
        if same_name(label, LOCAL) {
            return Ok(place(Arc::clone(&self.local) as _, None));
        }
        let Some(stored) = self.local.attachment(label)? else {
            return Ok(None);
        };
        // Another process may have given the name to another URL, which must not get this one's secrets.
        let known = self
            .state()
            .catalogs
            .opened
            .get(&label.to_lowercase())
            .filter(|(own, _)| *own == stored)
            .cloned();
        let catalog = match known {
            Some((_, catalog)) => catalog,
            None => self
                .connectors
                .catalog(Some(&stored.name), &stored.url, &stored.options)
                .map_err(|error| error.at(&stored.name))?,
        };
        self.state()
            .catalogs
            .opened
            .insert(label.to_lowercase(), (stored.clone(), Arc::clone(&catalog)));
        Ok(place(catalog, Some(stored.name)))
    }

    /// The current catalog, with the name of its current schema if it has one.
    pub(crate) fn current(&self) -> Result<Place> {
        let (label, schema) = {
            let catalogs = &self.state().catalogs;
            (
                catalogs.current.clone().unwrap_or_else(|| LOCAL.to_owned()),
                catalogs.schema.clone(),
            )
        };
        let place = self
            .catalog_named(&label)?
            .ok_or_else(|| no_catalog(&label))?;
        Ok(Place {
            name: schema.unwrap_or_default(),
            ..place
        })
    }

    /// Where a schema's name points. If it is that of a catalog, the place has none.
    pub(crate) fn schema_place(&self, name: &str) -> Result<Place> {
        let (first, rest) = name.split_once('.').unwrap_or((name, ""));
        Ok(match self.catalog_named(first)? {
            Some(catalog) => Place {
                name: rest.to_owned(),
                ..catalog
            },
            None => Place {
                name: name.to_owned(),
                ..self.current()?
            },
        })
    }

    /// Where a table's name points, whether or not a table is there.
    pub(crate) async fn place(&self, name: &str) -> Result<Place> {
        self.place_from(None, name).await
    }

    /// The same where a `view` says it, for which the schema of its making is current.
    pub(crate) async fn place_from(&self, view: Option<&View>, name: &str) -> Result<Place> {
        let current = || match view {
            Some(view) => Ok(Place {
                name: view.schema.clone(),
                ..self
                    .catalog_named(&view.catalog)?
                    .ok_or_else(|| no_catalog(&view.catalog))?
            }),
            None => self.current(),
        };
        let Some((first, rest)) = name.split_once('.') else {
            let current = current()?;
            let name = if current.name.is_empty() {
                name.to_owned()
            } else {
                format!("{}.{name}", current.name)
            };
            return Ok(Place { name, ..current });
        };
        let is_local = match view {
            Some(view) => view.catalog == LOCAL,
            None => self.state().catalogs.current.is_none(),
        };
        let names_catalog = match same_name(first, LOCAL) {
            true => !is_local,
            false => rest.contains('.') && !(is_local && self.local.table(name).await?.is_some()),
        };
        Ok(
            match if names_catalog {
                self.catalog_named(first)?
            } else {
                None
            } {
                Some(catalog) => Place {
                    name: rest.to_owned(),
                    ..catalog
                },
                None => Place {
                    name: name.to_owned(),
                    ..current()?
                },
            },
        )
    }

    /// The table at a place, with its entry. Only the local catalog has names that look like paths.
    pub(crate) async fn table_at(&self, place: &Place) -> Result<Option<NamedTable>> {
        if place.label.is_some() && place.name.contains('/') {
            return Ok(None);
        }
        let mut found = place
            .catalog
            .table(&place.name)
            .await?
            .map(|table| place.entered(table));
        // To other engines, and so to their catalogs, a live table is its history.
        if let Some(table) = found
            .as_mut()
            .filter(|table| table.definition.role != CatalogRole::Names)
        {
            self.connectors
                .refine(&mut table.definition, &self.cx)
                .await?;
        }
        Ok(found)
    }

    /// What a name stands for, where the statement's own SQL says it, or that of a view `within` it.
    pub(crate) async fn named(&self, name: &str, within: Option<&Scope>) -> Result<Named> {
        let as_view = |view, is_temporary| Named::View(Scope { view, is_temporary });
        match self
            .own(name)
            .filter(|_| within.is_none_or(|scope| scope.is_temporary))
        {
            Some((_, Own::View(view))) => return Ok(as_view(view, true)),
            Some((name, own)) => return Ok(Named::Own(name, own)),
            None => {}
        }
        let place = self
            .place_from(within.map(|scope| &scope.view), name)
            .await?;
        Ok(match self.view_at(&place)? {
            Some(view) => as_view(view, false),
            None => Named::Stored(place),
        })
    }

    /// The view at a place. Only the local catalog has any.
    pub(crate) fn view_at(&self, place: &Place) -> Result<Option<View>> {
        match place.label {
            None => Ok(self.local.views(Some(&place.name))?.pop()),
            Some(_) => Ok(None),
        }
    }
}

/// What a name stands for, as far as is known without asking a catalog for a table.
pub(crate) enum Named {
    View(Scope),
    /// One of the session's own tables, with its name as that was first spelled.
    Own(String, Own),
    /// A table of a catalog, if one is there.
    Stored(Place),
}

/// A view, as the place in which its query's names and paths are read. A stored one sees nothing of the session's own.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) view: View,
    pub(crate) is_temporary: bool,
}

impl Scope {
    /// A location as the view means it.
    pub(crate) fn location(&self, path: &str) -> String {
        match path.starts_with(['/', '~']) || lakehead_store::is_url(path) {
            true => path.to_owned(),
            false => format!("{}/{path}", self.view.folder),
        }
    }
}

pub(crate) fn no_catalog(label: &str) -> Error {
    Error::not_found(format!("no catalog is attached as {label}."))
        .with_hint("SHOW CATALOGS lists those that are, and USE local goes back to the local one.")
}
