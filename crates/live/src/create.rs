//! Makes a table: first its log, then the commit that names the log.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef};
use lakehead_connector::{
    Error, ErrorKind, Result, TableDefinition, TableSchema, find_field, same_name,
};
use lakehead_delta::{Commit, storable};
use lakehead_store::{Entry, Kind, blocking, if_found, is_url};

use crate::history::{History, LOG_FOLDER, LOG_ID};
use crate::log::{Folder, Identity, Log};
use crate::positions::put_record;
use crate::seam::Seam;
use crate::settings::Settings;
use crate::site::{OWN_LOG, Site};
use crate::twins;
use crate::upkeep::LOADED;
use crate::write::{Writer, is_as_asked};

/// The property of a table whose types came from a stream's records, and may widen.
pub(crate) const INFERRED: &str = "lakehead.inferredTypes";

/// A table that is yet to be made.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) schema: TableSchema,
    /// The columns that are `NOT NULL`.
    pub(crate) required: Vec<String>,
    pub(crate) is_inferred: bool,
}

impl Plan {
    pub(crate) fn new(given: &TableSchema, is_inferred: bool) -> Result<Self> {
        if let Some(key) = given.keys().iter().find(|it| it.data_type().is_null()) {
            return Err(Error::invalid(format!(
                "the key {} has held only nulls, so it has no type yet. Cast it.",
                key.name()
            )));
        }
        let columns = storable(&twins::apart(given.columns().fields(), given.keys()))?;
        let schema =
            TableSchema::new(columns).partitioned_by(given.keys().iter().map(|key| key.name()))?;
        Ok(Self {
            schema,
            required: Vec::new(),
            is_inferred,
        })
    }

    fn declared(table: &TableDefinition) -> Result<Self> {
        let required = table.columns.iter().filter(|column| !column.is_nullable());
        Ok(Self {
            required: required.map(|column| column.name().clone()).collect(),
            ..Self::new(&declared(table)?, false)?
        })
    }

    /// Refuses whatever can be refused before anything is made.
    pub(crate) async fn check(&self, site: &Site) -> Result<()> {
        Settings::of(None, &site.options)?;
        Commit::creation("", &self.schema, &self.required, &BTreeMap::new())?;
        log_folder(site, site.chosen_log()?.as_deref().unwrap_or(OWN_LOG))?;
        match foreign_entry(site).await? {
            Some(name) if site.commits.first().await?.is_none() => Err(Error::invalid(format!(
                "{} holds {name} already, and is no live table. A new one needs an empty folder.",
                site.root
            ))),
            _ => Ok(()),
        }
    }
}

/// Something in the table's folder that is not hidden, and is no file of a load that is to make it.
async fn foreign_entry(site: &Site) -> Result<Option<String>> {
    let mut folders = vec![String::new()];
    while let Some(folder) = folders.pop() {
        let entries = if_found(site.store.list_one(&format!("{}{folder}", site.root)).await)?;
        for Entry { name, kind } in entries.unwrap_or_default() {
            if matches!(kind, Ok(Kind::Folder)) && name.contains('=') {
                folders.push(format!("{folder}{name}/"));
            } else if !name.starts_with(['_', '.']) && !name.starts_with(LOADED) {
                return Ok(Some(folder + &name));
            }
        }
    }
    Ok(None)
}

/// Opens the table that `table` declares, after making it or adding what it lacks.
pub(crate) async fn declare(site: &Arc<Site>, table: &TableDefinition) -> Result<Arc<Writer>> {
    let history = open_or_create(site, || Plan::declared(table)).await?;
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

/// The table at `site`. If there is none, it is made by `plan`.
pub(crate) async fn open_or_create(
    site: &Arc<Site>,
    plan: impl FnOnce() -> Result<Plan>,
) -> Result<History> {
    match History::load(site).await {
        Err(error) if *error.kind() == ErrorKind::NotFound => {
            create(site, &plan()?).await?;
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

async fn create(site: &Arc<Site>, plan: &Plan) -> Result<()> {
    plan.check(site).await?;
    let settings = Settings::of(None, &site.options)?;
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
    properties.extend(
        plan.is_inferred
            .then(|| (INFERRED.to_owned(), true.to_string())),
    );
    let mut commit = Commit::creation(
        &log.identity.table,
        &plan.schema,
        &plan.required,
        &properties,
    )?;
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
        path if is_in_plain_sight(&path, &site.root) => Err(Error::invalid(format!(
            "the log in {path} lies within its table, where another tool's vacuum would remove it. Set the \
             option log to a folder outside it, or to one such as _wal at its top."
        ))),
        path => Ok(Folder::new(&path, &site.cx)),
    }
}

/// Whether the folder `log` lies within `root`, and in no folder at its top that a vacuum spares.
fn is_in_plain_sight(log: &str, root: &str) -> bool {
    let resolved = |path: &str| {
        let real = |there: &Path| {
            Some(
                there
                    .canonicalize()
                    .ok()?
                    .join(Path::new(path).strip_prefix(there).ok()?),
            )
        };
        Path::new(path).ancestors().find_map(real)
    };
    let (Some(log), Some(root), false) = (resolved(log), resolved(root), is_url(root)) else {
        return false;
    };
    log.strip_prefix(root).is_ok_and(|below| {
        let top = below.iter().next().unwrap_or_default().to_string_lossy();
        !top.starts_with(['_', '.'])
            || top.contains('=')
            || ["..", "_change_data", "_delta_index", "_delta_log"]
                .iter()
                .any(|name| top.starts_with(name))
    })
}

/// A new log, or the one that an earlier try to create this table left. That one keeps its id,
/// since its commit may yet land.
fn empty_log(folder: &Folder, location: Option<String>, span: u64) -> Result<Log> {
    match Log::open(folder)? {
        None => Log::create(
            folder,
            Identity::new(&lakehead_store::unique_id(), location, span),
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
