//! `CREATE TABLE` and `DROP TABLE`.

use arrow::datatypes::{DataType, FieldRef, Fields};
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{
    Alteration, CatalogRole, Error, Inference, NamedTable, Result, TableDefinition, TableSchema,
    WriteMode, find_field,
};
use lakehead_planner::Table;
use lakehead_store::if_found;

use crate::catalogs::{Named, Place, no_catalog};
use crate::parse::CreateTable;
use crate::relation::Relation;
use crate::session::Own;
use crate::{Session, Statement};

impl Session {
    pub(crate) async fn create(&self, table: &CreateTable) -> Result<String> {
        let (name, definition) = (&table.name.value, table.definition(&self.engine())?);
        if let Some((option, _)) = definition
            .options
            .iter()
            .find(|(option, _)| self.connectors.is_secret(option))
        {
            return Err(Error::invalid(format!(
                "the option {option} is a secret, and the catalog stores none."
            ))
            .with_hint("Give it with --options-file, or in the environment."));
        }
        let place = self.place(name).await?;
        if self.view_at(&place)?.is_some() {
            return Err(Error::invalid(format!("{name} is a view."))
                .with_hint("DROP VIEW first, or choose another name."));
        }
        let taken = || match table.if_not_exists {
            true => Ok(format!("Table {name} exists already.")),
            false => Err(Error::invalid(format!("table {name} exists already."))
                .with_hint("Use CREATE OR REPLACE, or DROP TABLE first.")),
        };
        let NamedTable {
            name: own,
            definition,
            ..
        } = match self.table_at(&place).await? {
            Some(_) if !table.or_replace => return taken(),
            Some(old) if old.definition.role == CatalogRole::Commits => {
                replacement(old, definition, table)?
            }
            Some(old) if old.definition.role == CatalogRole::Describes => {
                return Err(Error::unsupported(format!(
                    "{name} cannot be replaced in one step in its catalog."
                ))
                .with_hint("Use INSERT OVERWRITE, or DROP TABLE first."));
            }
            // Its files are replaced, so that no copy of them stays behind.
            Some(old)
                if table.query.is_some()
                    && definition.location.is_empty()
                    && definition.format == old.definition.format
                    && self.has_chosen(&old.definition.location) =>
            {
                let mut definition = definition;
                definition.location = old.definition.location;
                self.prepare(&place, definition, true).await?
            }
            old => self.prepare(&place, definition, old.is_some()).await?,
        };
        // Until a catalog that only describes it has an entry, it is a table at a path.
        let mut stored = definition.clone();
        if definition.role != CatalogRole::Commits {
            (stored.entry, stored.role) = Default::default();
        } else if table.query.is_none() && definition.columns.is_empty() {
            return Err(
                Error::invalid(format!("table {name} needs its columns, or a query.")).with_hint(
                    "To bring an Iceberg table into a catalog, copy it with CREATE TABLE … AS.",
                ),
            );
        }
        let loaded = match &table.query {
            Some(query) => Some(self.load(name, &stored, query, table.or_replace).await?),
            None => self
                .connectors
                .create(&stored, &self.cx)
                .await
                .map(|_| None)?,
        };
        let (loaded, written) = loaded.unzip();
        self.configure(&stored, table, loaded.is_some()).await?;
        let is_made = match definition.role {
            CatalogRole::Commits => true,
            CatalogRole::Describes => {
                place
                    .catalog
                    .create_table(&own, &self.described(stored, written).await?, false)
                    .await?
            }
            _ => {
                let typed = match &written {
                    Some(written) => self.with_types(definition.clone(), written).await?,
                    None => definition.clone(),
                };
                place
                    .catalog
                    .create_table(&own, &typed, table.or_replace)
                    .await?
            }
        };
        if !is_made {
            return taken();
        }
        let is_described_from_files =
            definition.role == CatalogRole::Describes && definition.columns.is_empty();
        if (loaded.is_some() || is_described_from_files)
            && let Some(made) = Relation::in_catalog(self, &place).await?
        {
            self.repair(made).await?;
        }
        Ok(loaded
            .into_iter()
            .fold(format!("Created table {name}."), |created, loaded| {
                format!("{created} {loaded}")
            }))
    }

    /// A table that is about to be made at `place`, as its catalog completes it.
    async fn prepare(
        &self,
        place: &Place,
        declared: TableDefinition,
        replaces: bool,
    ) -> Result<NamedTable> {
        let is_placed = !declared.location.is_empty();
        let mut table = place.entered(place.catalog.prepare_table(&place.name, declared).await?);
        let definition = &mut table.definition;
        if definition.location.is_empty() {
            return Err(Error::invalid(format!(
                "table {} needs a LOCATION, which is the folder for its files",
                place.full(&place.name)
            )));
        }
        if !is_placed
            && !replaces
            && definition.role != CatalogRole::Commits
            && self.has_data(&definition.location).await?
        {
            return Err(Error::invalid(format!(
                "{} has files already, perhaps of a table that was dropped.",
                definition.location
            ))
            .with_hint("To take them, give that folder as the LOCATION, and else another."));
        }
        if definition.role == CatalogRole::Commits && definition.format.as_deref() == Some("live") {
            definition.options.set("history", "iceberg");
        }
        Ok(table)
    }

    /// Whether it is a folder that the local catalog has chosen for a table.
    fn has_chosen(&self, location: &str) -> bool {
        self.local
            .table_folder()
            .is_some_and(|folder| location.starts_with(&folder))
    }

    async fn has_data(&self, location: &str) -> Result<bool> {
        Ok(if_found(
            self.connectors
                .open(&TableDefinition::new(location), &self.cx)
                .await,
        )?
        .is_some())
    }

    /// The table that a stream or a program is to write. If an attached catalog lacks it, it is to be made there in this `format`.
    #[doc(hidden)]
    pub async fn destination(&self, table: &str, format: &str) -> Result<TableDefinition> {
        let place = self.place(table).await?;
        if table.contains('/') || self.table_at(&place).await?.is_some() {
            return self.declaration(table).await;
        }
        if place.label.is_none() {
            return match table.split('.').collect::<Vec<_>>()[..] {
                [catalog, _, _, ..]
                    if !catalog.is_empty() && !std::path::Path::new(table).exists() =>
                {
                    Err(no_catalog(catalog)
                        .with_hint(format!("ATTACH it, or write ./{table} for a new folder.")))
                }
                _ => self.declaration(table).await,
            };
        }
        let definition = self
            .prepare(
                &place,
                TableDefinition::default().with_format(format),
                false,
            )
            .await?
            .definition;
        match definition.role {
            CatalogRole::Commits => Ok(definition),
            _ => Err(Error::not_found(format!("no table is called {table}, and its catalog must know its columns before it has rows.")).with_hint("Make it with CREATE TABLE.")),
        }
    }

    /// `table` with those of the `written` types that it cannot show itself. Text and the names of
    /// folders have no types, and a plain folder with no rows may have no file.
    async fn with_types(
        &self,
        mut table: TableDefinition,
        written: &TableSchema,
    ) -> Result<TableDefinition> {
        match if_found(self.connectors.open(&table, &self.cx).await)?.as_ref() {
            Some(open) if open.history().is_ok() => return Ok(table),
            Some(open) if !is_text(open) => {}
            _ => table.columns = declarable(&written.data_columns()),
        }
        for (key, own) in table.keys.iter_mut().zip(written.keys()) {
            key.data_type = Some(own.data_type().clone()).filter(|own| !own.is_null());
        }
        Ok(table)
    }

    /// `table` with all that it has left to be found out, for a catalog that lists every column.
    async fn described(
        &self,
        mut table: TableDefinition,
        written: Option<TableSchema>,
    ) -> Result<TableDefinition> {
        table.inference = Inference::WideSample;
        table.options = table.options.only(|option| option != "partitions");
        let open = self.connectors.open(&table, &self.cx).await?;
        table.format = if open.history().is_ok() {
            Some(open.connector().to_owned())
        } else {
            file_format(&open)
        };
        table.keys.clear();
        let as_written = |column: &FieldRef| {
            written
                .as_ref()
                .and_then(|schema| find_field(schema.keys(), column.name()))
                .map_or(column, |(_, key)| key)
                .clone()
        };
        let columns: Fields = match &written {
            Some(schema) if is_text(&open) => declarable(schema.columns().fields()),
            _ => open
                .schema()
                .columns()
                .fields()
                .iter()
                .map(as_written)
                .collect(),
        };
        let keys = written.as_ref().unwrap_or(open.schema()).keys().iter();
        Ok(keys.fold(table.with_columns(columns), |table, key| {
            table.with_key(key.name(), None)
        }))
    }

    /// Gives a table its `TBLPROPERTIES` if it keeps any, and if the statement `has_loaded` it or it has no second version yet.
    async fn configure(
        &self,
        definition: &TableDefinition,
        statement: &CreateTable,
        has_loaded: bool,
    ) -> Result<()> {
        let properties = statement.properties();
        if properties.is_empty() {
            return Ok(());
        }
        let table = self.connectors.open(definition, &self.cx).await?;
        match table.history() {
            Ok(history)
                if has_loaded
                    || matches!(&history.versions().take(2).try_collect::<Vec<_>>().await?[..], [only] if only.version == 0 || only.operation == "CREATE") =>
            {
                history.alter(Alteration::SetProperties(properties)).await
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn drop_table(&self, name: &str, if_exists: bool) -> Result<String> {
        if let Some((_, Own::Temporary(_))) = self.own(name) {
            self.forget(name);
            return Ok(format!("Dropped temporary table {name}."));
        }
        if let Named::View(_) = self.named(name, None).await? {
            return Err(Error::invalid(format!("{name} is a view.")).with_hint("Use DROP VIEW."));
        }
        let place = self.place(name).await?;
        let chosen = if place.label.is_none() {
            self.table_at(&place).await?
        } else {
            None
        };
        let chosen = chosen
            .map(|table| table.definition.location)
            .filter(|location| self.has_chosen(location));
        match place.catalog.drop_table(&place.name).await? {
            true => Ok(format!(
                "Dropped table {name}. Its data stays{}.",
                chosen
                    .map(|folder| format!(" in {folder}"))
                    .unwrap_or_default()
            )),
            false if if_exists => Ok(format!("There is no table {name}.")),
            false => Err(Error::not_found(format!(
                "no table is called {name}. SHOW TABLES lists them."
            ))),
        }
    }

    /// Writes the rows of `CREATE TABLE … AS`, and says what it wrote.
    async fn load(
        &self,
        name: &str,
        table: &TableDefinition,
        query: &Statement,
        replaces: bool,
    ) -> Result<(String, TableSchema)> {
        if !table.columns.is_empty() || table.keys.iter().any(|key| key.data_type.is_some()) {
            return Err(Error::invalid(format!(
                "table {name} takes its columns and their types from its query."
            ))
            .with_hint("Declare none, and name or cast them there."));
        }
        let keys: Vec<_> = table.keys.iter().map(|key| key.name.as_str()).collect();
        let target = TableDefinition::new(&table.location);
        let mut target = table
            .format
            .iter()
            .fold(target, |target, format| target.with_format(format));
        (target.entry, target.role) = (table.entry.clone(), table.role);
        target.options = table.options.clone().only(|option| option != "partitions");
        self.copy_to(
            &target,
            &keys,
            if replaces {
                WriteMode::Replace
            } else {
                WriteMode::Create
            },
            query,
        )
        .await
    }
}

/// The format of a plain folder's files.
fn file_format(table: &Table) -> Option<String> {
    let mut details = table.details().into_iter();
    details.find_map(|(label, format)| (label == "format").then(|| format.to_lowercase()))
}

fn is_text(table: &Table) -> bool {
    matches!(file_format(table).as_deref(), Some("csv" | "json"))
}

/// `columns` with text wherever a query has given only nulls, since text can hold whatever comes.
fn declarable(columns: &Fields) -> Fields {
    fn typed(field: &FieldRef) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Null => DataType::Utf8View,
            DataType::List(element) => DataType::List(typed(element)),
            DataType::Struct(fields) => DataType::Struct(declarable(fields)),
            _ => return field.clone(),
        };
        field.as_ref().clone().with_data_type(data_type).into()
    }
    columns.iter().map(typed).collect()
}

/// What `CREATE OR REPLACE` writes in the place of an `old` table whose catalog commits for it. That stays one table, with its history.
fn replacement(
    mut old: NamedTable,
    declared: TableDefinition,
    statement: &CreateTable,
) -> Result<NamedTable> {
    if statement.query.is_none()
        || !declared.location.is_empty()
        || declared.format.is_some() && declared.format != old.definition.format
    {
        return Err(Error::unsupported(format!(
            "{} can be replaced only by the rows of a query, in its own location and format.",
            statement.name.value
        ))
        .with_hint("DROP TABLE first."));
    }
    (old.definition.keys, old.definition.options) = (declared.keys, declared.options);
    Ok(old)
}
