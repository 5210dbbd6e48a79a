//! Goes on without a log that is lost, or from a history that another writer has changed.

use std::sync::Arc;

use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_store::{blocking, canonical, if_found};
use lakehead_table::{Change, Operation, ROW_LOG, with_columns};

use super::check_log_rows;
use crate::history::{Format, History, LOG_ID};
use crate::log::{Identity, Log};
use crate::log_folder::{OWN_LOG, chosen_log, new_log_folder};
use crate::log_rows::LogRows;
use crate::part::group_schema;
use crate::settings::Settings;
use crate::tiered_offset::{POSITIONS, TieredOffset};

/// Gives a table whose log is lost or damaged an empty one. Returns where the old one was put, if
/// anything was left of it.
pub(crate) async fn reset_log(format: &Format) -> Result<Option<String>> {
    let (history, location) = (History::load(format).await?, format.location());
    history.layout()?;
    let chosen = chosen_log(location)?;
    match check_log_rows(&history)
        .await
        .map_err(|error| (error.kind().clone(), error))
    {
        Ok((log, _)) => {
            let folder = &log.folder.path;
            return Err(Error::invalid(format!(
                "the log in {folder} is sound, so it stays. A reset would only lose rows."
            )));
        }
        // A conflict is a missing segment, unless a vacuum has overtaken the snapshot.
        Err((ErrorKind::Conflict, _))
            if History::load(format).await?.version() == history.version() => {}
        Err((ErrorKind::NotFound | ErrorKind::Damaged, _)) => {}
        Err((ErrorKind::Invalid, _)) if chosen.is_some() => {}
        Err((_, error)) => return Err(error),
    }
    let recorded = chosen.unwrap_or_else(|| {
        history
            .metadata()
            .property(ROW_LOG)
            .unwrap_or(OWN_LOG)
            .to_owned()
    });
    let folder = new_log_folder(location, &recorded)?;
    let home = (recorded != OWN_LOG).then(|| canonical(&location.root));
    let identity = Identity::new(
        &history.metadata().id,
        home,
        Settings::of(Some(history.metadata()), &location.options)?.span(),
        history.has_primary_key(),
    );
    let old = history.clone();
    let replace = move || {
        if let Ok(Some(log)) = Log::open(&folder) {
            old.check_owns(&log)?;
        }
        let names = if_found(folder.names())?.unwrap_or_default();
        let aside = match names.iter().find(|name| !Log::owns(name)) {
            Some(name) => {
                return Err(Error::invalid(format!(
                    "{} holds {name}, which is no part of a log. Move it away.",
                    folder.path
                )));
            }
            None if names.is_empty() => None,
            None => Some(folder.set_aside(&format!(".lost-{}", identity.id))?),
        };
        let lock = Log::lock_folder(&folder)?;
        let log = Log::create(&folder, identity, old.tiered.offset)?;
        Ok((log.end()?, log, aside, lock))
    };
    let (start, log, aside, _lock) = blocking(replace).await?;
    let mut change = Change::new(Operation::Other("RESET LOG".to_owned()));
    change.properties = [
        (ROW_LOG.to_owned(), recorded),
        (LOG_ID.to_owned(), log.identity.id.clone()),
    ]
    .into();
    commit(&history, &log, change, start).await.map(|()| aside)
}

/// Goes on from history as another writer has left it: commits the tiered offset again, with any
/// column that only the log's rows still have. Returns false if there was nothing to fix.
pub(crate) async fn accept_history(format: &Format) -> Result<bool> {
    let mut history = History::untiered(format, format.load(None).await)?;
    let found = TieredOffset::find(&history.snapshot).await;
    let log = history.open_log().await?;
    history.tiered = match &found {
        Ok(tiered) => *tiered,
        Err(error) if *error.kind() == ErrorKind::Damaged => last_offset(&history, &log).await?,
        Err(error) => return Err(error.clone()),
    };
    let mut schema = history.schema().clone();
    let schemas = LogRows::after(&history, &log, None).await?.schemas;
    // Where columns are mapped, one that has gone was dropped on purpose.
    for hash in schemas
        .into_iter()
        .filter(|_| !history.metadata().maps_columns)
    {
        let log = log.clone();
        let stored = blocking(move || group_schema(&log, hash)).await?.columns;
        schema = with_columns(
            history.snapshot.as_ref(),
            &schema,
            stored.columns().fields(),
        )?
        .unwrap_or(schema);
    }
    if found.is_ok() && schema == *history.schema() {
        return Ok(false);
    }
    let mut change = Change::new(Operation::Other("ACCEPT HISTORY".to_owned()));
    change.layout = Some(Arc::new(history.snapshot.layout_of(&schema)?));
    commit(&history, &log, change, history.tiered.offset)
        .await
        .map(|()| true)
}

/// A repair holds only for the version that it has looked at.
async fn commit(history: &History, log: &Log, change: Change, offset: u64) -> Result<()> {
    match history.commit(log, change, offset, None).await? {
        true => Ok(()),
        false => Err(Error::conflict(format!(
            "another writer has committed to {} first.",
            history.location().root
        ))
        .with_hint("Try again.")),
    }
}

/// That of Lakehead's last commit. In doubt it is an earlier one, which loses no row.
async fn last_offset(history: &History, log: &Log) -> Result<TieredOffset> {
    if let Some(tiered) = TieredOffset::of(&history.metadata().markers) {
        return Ok(tiered);
    }
    let (log, location) = (log.clone(), history.location());
    let (noted, first) = blocking(move || {
        Ok((
            TieredOffset::noted(&log)?,
            log.segments()?.first().copied().unwrap_or(0),
        ))
    })
    .await?;
    if let Some(tiered) = noted.filter(|tiered| tiered.offset >= first) {
        return Ok(tiered);
    }
    location.cx.warn("the log has no note of how far it is tiered, so all its rows count. Some may be in history too.".to_owned());
    Ok(TieredOffset {
        offset: first,
        record: POSITIONS
            .numbers(location)
            .await?
            .into_iter()
            .min()
            .unwrap_or(0),
    })
}
