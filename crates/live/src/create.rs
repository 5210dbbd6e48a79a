//! Makes a table: first its log, then the commit that names the log.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use lakehead_connector::{Error, ErrorKind, Result, TableDefinition, find_field};
use lakehead_store::{blocking, canonical, if_found};
use lakehead_table::{
    Attempt, Change, Layout, Operation, Positions, ROW_LOG, TableLocation, check_holds,
    check_partitioning, declared_layout, with_columns,
};

use crate::history::{AWAITS_STREAM, Format, History, LOG_ID};
use crate::log::{Folder, Identity, Log};
use crate::log_folder::{OWN_LOG, chosen_log, new_log_folder};
use crate::settings::Settings;
use crate::tiered_offset::{POSITIONS, TieredOffset};
use crate::write::Writer;

/// Refuses settings that a new table could not have.
pub(crate) fn check_settings(location: &TableLocation) -> Result<()> {
    Settings::of(None, &location.options)?;
    new_log_folder(
        location,
        chosen_log(location)?.as_deref().unwrap_or(OWN_LOG),
    )
    .map(drop)
}

/// Opens the table that `table` declares, after making it or adding what it lacks.
pub(crate) async fn declare(format: &Format, table: &TableDefinition) -> Result<Arc<Writer>> {
    let history = match History::load(format).await {
        Err(error) if *error.kind() == ErrorKind::NotFound && !table.columns.is_empty() => {
            check_settings(format.location())?;
            create(
                format,
                declared_layout(&format.vacant(String::new()), table).await?,
                false,
            )
            .await?
        }
        outcome => outcome?,
    };
    let known = history.schema();
    check_partitioning(
        history.snapshot.as_ref(),
        table.keys.iter().map(|key| key.name.as_str()),
    )?;
    let as_spelled = |column: &FieldRef| match find_field(known.columns().fields(), column.name()) {
        Some((_, own)) => column.as_ref().clone().with_name(own.name()),
        None => column.as_ref().clone(),
    };
    let columns = history
        .snapshot
        .storable(&table.columns.iter().map(as_spelled).collect())?;
    let wider = with_columns(history.snapshot.as_ref(), known, &columns)?;
    check_holds(wider.as_ref().unwrap_or(known).columns().fields(), &columns)?;
    let (writer, properties) = (
        Writer::open(&history).await?,
        Settings::properties(&format.location().options),
    );
    // A reader who may not write can name a table that is as declared.
    if wider.is_some()
        || properties
            .iter()
            .any(|(name, value)| history.metadata().property(name) != Some(value))
    {
        writer.alter(&columns, properties).await?;
    }
    Ok(writer)
}

/// Makes a table for files in `layout`, and opens it. If another has made one meanwhile, it opens that.
///
/// One that `awaits_stream` is not there for a query until it has a position or a row.
pub(crate) async fn create(
    format: &Format,
    layout: Layout,
    awaits_stream: bool,
) -> Result<History> {
    let (location, settings) = (
        format.location(),
        Settings::of(None, &format.location().options)?,
    );
    let recorded = chosen_log(location)?.unwrap_or_else(|| OWN_LOG.to_owned());
    let folder = new_log_folder(location, &recorded)?;
    let to_lock = folder.clone();
    let _lock = blocking(move || Log::lock_folder(&to_lock)).await?;
    if let Some(history) = if_found(History::load(format).await)? {
        return Ok(history);
    }
    let record = POSITIONS.put(location, 0, Positions::new()).await?;
    let home = (recorded != OWN_LOG).then(|| canonical(&location.root));
    let identity = Identity::new(
        &lakehead_store::unique_id(),
        home,
        settings.span(),
        layout.has_primary_key(),
    );
    let log = blocking(move || empty_log(&folder, identity)).await?;
    let mut change = Change::new(Operation::Create);
    change.layout = Some(Arc::new(layout));
    change.properties = Settings::properties(&location.options);
    change.properties.extend([
        (ROW_LOG.to_owned(), recorded),
        (LOG_ID.to_owned(), log.identity.id.clone()),
    ]);
    change
        .properties
        .extend(awaits_stream.then(|| (AWAITS_STREAM.to_owned(), "true".to_owned())));
    change
        .markers
        .extend(TieredOffset { offset: 0, record }.markers());
    match format
        .vacant(log.identity.table.clone())
        .try_commit(&change)
        .await?
    {
        Attempt::Committed | Attempt::Conflict => History::load(format).await,
        // An empty table does no harm, and the next try takes it over.
        Attempt::Unknown(error) => Err(error),
    }
}

/// A new log, or the one that an earlier try to create this table left. That one keeps its id,
/// since its commit may yet land.
fn empty_log(folder: &Folder, identity: Identity) -> Result<Log> {
    let (location, has_upserts) = (identity.location.clone(), identity.has_upserts());
    match Log::open(folder)? {
        None => Log::create(folder, identity, 0),
        Some(left)
            if (&left.identity.location, left.identity.has_upserts())
                == (&location, has_upserts)
                && left.end()? == 0 =>
        {
            folder.sync().map(|()| left)
        }
        Some(other) => Err(Error::invalid(format!(
            "{} is the log of {}. Move it away, or set the option log to an empty folder.",
            folder.path,
            other
                .identity
                .location
                .as_deref()
                .filter(|&other| Some(other) != location.as_deref())
                .unwrap_or("an earlier table")
        ))),
    }
}
