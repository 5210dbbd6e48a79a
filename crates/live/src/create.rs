//! Makes a table: first its log, then the commit that names the log.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef};
use lakehead_connector::{
    Error, ErrorKind, Result, TableDefinition, TableSchema, find_field, same_name,
};
use lakehead_delta::{Commit, storable};
use lakehead_store::{blocking, if_found, is_url};

use crate::history::{History, LOG_FOLDER, LOG_ID};
use crate::log::{Folder, Identity, Log};
use crate::positions::put_record;
use crate::seam::Seam;
use crate::settings::Settings;
use crate::site::{OWN_LOG, Site};
use crate::write::{Writer, is_as_asked};

/// Opens the table that `table` declares, after making it or adding what it lacks.
pub(crate) async fn declare(site: &Arc<Site>, table: &TableDefinition) -> Result<Arc<Writer>> {
    let history = open_or_create(site, || declared(table)).await?;
    check_keys(&history, table.keys.iter().map(|it| it.name.as_str()))?;
    let (writer, properties) = (
        Writer::open(&history).await?,
        Settings::properties(&site.options),
    );
    let known = history.schema().columns().fields();
    let as_spelled = |it: &FieldRef| match find_field(known, it.name()) {
        Some((_, column)) => it.as_ref().clone().with_name(column.name()),
        None => it.as_ref().clone(),
    };
    let columns = storable(&table.columns.iter().map(as_spelled).collect())?;
    // A reader who may not write can name a table that is as declared.
    if !is_as_asked(&history, &columns, &properties)? {
        writer.alter(columns, properties).await?;
    }
    Ok(writer)
}

/// The table at `site`. If there is none, it is made with `schema`.
pub(crate) async fn open_or_create(
    site: &Arc<Site>,
    schema: impl FnOnce() -> Result<TableSchema>,
) -> Result<History> {
    match History::load(site).await {
        Err(error) if *error.kind() == ErrorKind::NotFound => {
            create(site, &schema()?).await?;
            History::load(site).await
        }
        outcome => outcome,
    }
}

/// Refuses other keys than the table's. To name none is to take the table's.
pub(crate) fn check_keys<'a>(
    history: &History,
    named: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let named: Vec<_> = named.collect();
    let keys: Vec<_> = history
        .schema()
        .keys()
        .iter()
        .map(|it| it.name().as_str())
        .collect();
    if named.is_empty()
        || named.len() == keys.len() && named.iter().zip(&keys).all(|(a, b)| same_name(a, b))
    {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{} is partitioned by ({}), not by ({}). Name those keys, or write to another table.",
        history.site.root,
        keys.join(", "),
        named.join(", ")
    )))
}

fn declared(table: &TableDefinition) -> Result<TableSchema> {
    if table.columns.is_empty() {
        return Err(Error::not_found(format!(
            "there is no live table at {}. Check the path, or declare the columns of a new one.",
            table.location
        )));
    }
    let mut columns = table.columns.to_vec();
    for key in table
        .keys
        .iter()
        .filter(|it| find_field(&table.columns, &it.name).is_none())
    {
        let untyped = || {
            Error::invalid(format!(
                "the key {0} needs a type, as in PARTITIONED BY ({0} DATE)",
                key.name
            ))
        };
        columns
            .push(Field::new(&key.name, key.data_type.clone().ok_or_else(untyped)?, true).into());
    }
    TableSchema::new(columns).partitioned_by(table.keys.iter().map(|it| &it.name))
}

async fn create(site: &Arc<Site>, schema: &TableSchema) -> Result<()> {
    let (root, settings) = (&site.root, Settings::of(None, &site.options)?);
    if let Some(key) = schema.keys().iter().find(|it| it.data_type().is_null()) {
        return Err(Error::invalid(format!(
            "the key {} has held only nulls, so it has no type yet. Cast it.",
            key.name()
        )));
    }
    let keys = schema.keys().iter().map(|it| it.name());
    let schema = TableSchema::new(storable(schema.columns().fields())?).partitioned_by(keys)?;
    // Whatever can be refused is, before anything is made.
    Commit::creation("", &schema, &BTreeMap::new())?;
    let entries = if_found(site.store.list_one(root).await)?.unwrap_or_default();
    if let Some(entry) = entries.iter().find(|it| !it.name.starts_with(['_', '.']))
        && site.commits.first().await?.is_none()
    {
        return Err(Error::invalid(format!(
            "{root} holds {} already, and is no live table. A new one needs an empty folder.",
            entry.name
        )));
    }
    let recorded = site.chosen_log()?.unwrap_or_else(|| OWN_LOG.to_owned());
    let folder = log_folder(site, &recorded)?;

    let claimed = folder.clone();
    let _claim = blocking(move || Log::claim(&claimed)).await?;
    if site.commits.first().await?.is_some() {
        return Ok(());
    }
    let record = put_record(site, 0, BTreeMap::new()).await?;
    let location = (recorded != OWN_LOG).then(|| site.canonical());
    let log = blocking(move || empty_log(&folder, location, settings.span())).await?;

    let mut properties = Settings::properties(&site.options);
    properties.extend([
        (LOG_FOLDER.to_owned(), recorded),
        (LOG_ID.to_owned(), log.identity.id.clone()),
    ]);
    let mut commit = Commit::creation(&log.identity.table, &schema, &properties)?;
    commit.transactions = Seam { offset: 0, record }.transactions();
    // If another has made the table meanwhile, that is the one to open.
    site.commits.write(0, &commit).await.map(drop)
}

/// The folder for a new log, given what the table's properties will say.
pub(crate) fn log_folder(site: &Site, recorded: &str) -> Result<Folder> {
    match site.log_folder(recorded) {
        url if is_url(&url) => Err(Error::invalid(format!(
            "the log of {} needs a local disk. Set the option log to a folder there.",
            site.root
        ))),
        path => Ok(Folder::new(&path, &site.cx)),
    }
}

/// A new log, or the one that an earlier try to create this table left. That one keeps its id,
/// since its commit may yet land.
fn empty_log(folder: &Folder, location: Option<String>, span: u64) -> Result<Log> {
    match Log::open(folder)? {
        None => Log::create(
            folder,
            Identity::new(&uuid::Uuid::new_v4().to_string(), location, span),
            0,
        ),
        Some(left) if left.identity.location == location && left.end()? == 0 => {
            folder.sync().map(|()| left)
        }
        Some(other) => Err(Error::invalid(format!(
            "{} is the log of {}. Move it away, or set the option log to an empty folder.",
            folder.path,
            other
                .identity
                .location
                .as_deref()
                .filter(|&it| Some(it) != location.as_deref())
                .unwrap_or("an earlier table")
        ))),
    }
}
