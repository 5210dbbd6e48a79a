//! `ATTACH`, `USE`, and the statements on schemas.

use std::sync::Arc;

use lakehead_catalog::{Attachment, View};
use lakehead_connector::{Error, Options, Result, same_name};

use crate::catalogs::{Place, no_catalog};
use crate::outcome::counted;
use crate::parse::CatalogCommand;
use crate::session::{LOCAL, MAIN};
use crate::{Outcome, Session};

impl Session {
    pub(crate) async fn on_catalogs(&self, command: CatalogCommand) -> Result<Outcome> {
        use CatalogCommand::*;
        let summary = match command {
            Attach {
                url,
                name,
                options,
                if_not_exists,
            } => {
                self.attach_catalog(url, name, &options, if_not_exists)
                    .await
            }
            Detach { name, if_exists } => self.detach_catalog(&name, if_exists),
            Use(name) => self.choose(&name).await,
            CreateSchema {
                name,
                location,
                if_not_exists,
            } => {
                self.create_schema(&name, location.as_deref(), if_not_exists)
                    .await
            }
            DropSchema { name, if_exists } => self.drop_schema(&name, if_exists).await,
            ShowCatalogs => return self.show_catalogs().map(Into::into),
            ShowSchemas(catalog) => return self.show_schemas(catalog).await.map(Into::into),
            ShowTables(schema) => return self.show_tables(schema).await.map(Into::into),
        };
        summary.map(Outcome::done)
    }

    /// To attach the same catalog again is how a session gives it its secrets.
    async fn attach_catalog(
        &self,
        url: String,
        name: String,
        options: &Options,
        if_not_exists: bool,
    ) -> Result<String> {
        let is_reserved = same_name(&name, LOCAL) || same_name(&name, MAIN);
        if is_reserved
            || name.is_empty()
            || !name
                .chars()
                .all(|letter| letter.is_alphanumeric() || letter == '_')
        {
            return Err(Error::invalid(format!(
                "a catalog's name has only letters, digits and _, and is not {LOCAL} or {MAIN}"
            )));
        }
        let catalog = self.connectors.catalog(Some(&name), &url, options)?;
        let mut attachment = Attachment {
            options: self.connectors.without_secrets(&url, options)?,
            name: name.clone(),
            url,
        };
        let taken = || {
            Error::invalid(format!("another catalog is attached as {name}."))
                .with_hint("DETACH it first.")
        };
        let stored = self.local.attachment(&name)?;
        match &stored {
            Some(stored)
                if (&stored.url, &stored.options) == (&attachment.url, &attachment.options) =>
            {
                attachment.name.clone_from(&stored.name)
            }
            Some(_) if if_not_exists => {
                return Ok(format!("A catalog is attached as {name} already."));
            }
            Some(_) => return Err(taken()),
            None => {}
        }
        catalog.connect().await?;
        if stored.is_none()
            && !self.local.attach(&attachment)?
            && !self.local.attachments()?.contains(&attachment)
        {
            return Err(taken());
        }
        let unstored = Vec::from_iter(
            options
                .iter()
                .map(|(option, _)| option)
                .filter(|option| attachment.options.get(option).is_none()),
        );
        self.state()
            .catalogs
            .opened
            .insert(name.to_lowercase(), (attachment, Arc::clone(&catalog)));
        Ok(match unstored.first() {
            Some(secret) => format!(
                "Attached {name}. Its secrets are not stored: give other processes the option catalog.{}.{secret}.",
                name.to_lowercase()
            ),
            None => format!("Attached {name}."),
        })
    }

    fn detach_catalog(&self, name: &str, if_exists: bool) -> Result<String> {
        if !self.local.detach(name)? {
            return if if_exists {
                Ok(format!("No catalog is attached as {name}."))
            } else {
                Err(no_catalog(name))
            };
        }
        let catalogs = &mut self.state().catalogs;
        catalogs.opened.remove(&name.to_lowercase());
        if catalogs
            .current
            .as_deref()
            .is_some_and(|current| same_name(current, name))
        {
            (catalogs.current, catalogs.schema) =
                (catalogs.main.as_ref().map(|_| MAIN.to_owned()), None);
        }
        Ok(format!("Detached {name}."))
    }

    async fn choose(&self, name: &str) -> Result<String> {
        let place = self.schema_place(name)?;
        if !place.name.is_empty() {
            place.catalog.tables(&place.name).await?;
        }
        let catalogs = &mut self.state().catalogs;
        (catalogs.current, catalogs.schema) = (
            place.label,
            Some(place.name).filter(|schema| !schema.is_empty()),
        );
        Ok(format!("Using {name}."))
    }

    fn named_schema(&self, name: &str) -> Result<Place> {
        let place = self.schema_place(name)?;
        match place.name.is_empty() {
            true => Err(Error::invalid(format!("{name} is a catalog."))
                .with_hint(format!("Name a schema in it, as in {name}.raw."))),
            false => Ok(place),
        }
    }

    async fn create_schema(
        &self,
        name: &str,
        location: Option<&str>,
        if_not_exists: bool,
    ) -> Result<String> {
        let place = self.named_schema(name)?;
        if place.label.is_none()
            && let Some((first, _)) = place.name.split_once('.')
        {
            return Err(no_catalog(first));
        }
        match place.catalog.create_schema(&place.name, location).await? {
            true => Ok(format!("Created schema {name}.")),
            false if if_not_exists => Ok(format!("Schema {name} exists already.")),
            false => Err(Error::invalid(format!("schema {name} exists already"))),
        }
    }

    async fn drop_schema(&self, name: &str, if_exists: bool) -> Result<String> {
        let place = self.named_schema(name)?;
        let is_within = |view: &&View| {
            place.label.is_none()
                && view
                    .name
                    .rsplit_once('.')
                    .is_some_and(|(own, _)| same_name(own, &place.name))
        };
        let views = self.local.views(None)?.iter().filter(is_within).count();
        match lakehead_store::if_found(place.catalog.tables(&place.name).await)? {
            _ if views > 0 => Err(Error::invalid(format!(
                "schema {name} has {}.",
                counted(views as u64, "view")
            ))
            .with_hint("Drop its views first.")),
            Some(tables) if !tables.is_empty() => Err(Error::invalid(format!(
                "schema {name} has {}.",
                counted(tables.len() as u64, "table")
            ))
            .with_hint("Drop its tables first.")),
            Some(_) if place.catalog.drop_schema(&place.name).await? => {
                Ok(format!("Dropped schema {name}."))
            }
            _ if if_exists => Ok(format!("There is no schema {name}.")),
            _ => Err(Error::not_found(format!("no schema is called {name}."))
                .with_hint("SHOW SCHEMAS lists them.")),
        }
    }
}
