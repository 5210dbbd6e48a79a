//! Finds damage, and mends the two things that need a person's decision.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_delta::{Commit, widened};
use lakehead_store::{blocking, if_found};

use crate::create::log_folder;
use crate::fresh::{Fresh, stored_schema};
use crate::history::{History, LOG_FOLDER, LOG_ID, flooded};
use crate::log::{Identity, Log};
use crate::positions::records;
use crate::seam::{self, Seam};
use crate::settings::Settings;
use crate::site::{OWN_LOG, Site};

const FILES_AT_ONCE: usize = 16;

/// What a check found sound.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checked {
    /// The rows that are only in the log.
    pub log_rows: u64,
    /// The rows in history.
    pub history_rows: u64,
    /// The files that hold those.
    pub files: u64,
}

/// Reads every frame that is stored, every fresh row, and the footer of every file in history.
pub(crate) async fn check(site: &Arc<Site>) -> Result<Checked> {
    let history = History::load(site).await?;
    history.positions().await?;
    let (log, log_rows) = check_fresh(&history).await?;
    let seam = history.seam.offset;
    let tiered = move || {
        log.frames(log.segments()?.first().copied().unwrap_or(seam)..seam)
            .try_for_each(|it| it.map(drop))
    };
    match blocking(tiered).await {
        Err(error) if *error.kind() == ErrorKind::Damaged => site.cx.warn(format!(
            "a segment whose rows are safe in history is damaged, which only a follower of the table can notice: {}",
            error.to_string().trim_end_matches(crate::log::LOST_LOG_CURE).trim_end()
        )),
        Err(error) if *error.kind() != ErrorKind::Conflict => return Err(error),
        _ => {}
    }
    history.delta.check_paths().await?;
    if let Err(error) = log_folder(site, history.delta.property(LOG_FOLDER).unwrap_or(OWN_LOG)) {
        site.cx.warn(error.to_string());
    }
    let files: Vec<_> = history.delta.files().await?.values().flatten().collect();
    let mut history_rows = 0;
    for some in files.chunks(FILES_AT_ONCE) {
        let counts: Vec<_> = some
            .iter()
            .map(|file| history.delta.check_file(file, &site.cx))
            .collect();
        history_rows += try_join_all(counts).await?.iter().sum::<u64>();
    }
    Ok(Checked {
        log_rows,
        history_rows,
        files: files.len() as u64,
    })
}

/// The log, and how many rows it has past the seam, if all of those can be read.
async fn check_fresh(history: &History) -> Result<(Log, u64)> {
    let log = history.open_log().await?;
    let fresh = Fresh::after(history, &log).await?;
    let (schema, size) = (history.schema().clone(), history.site.cx.batch_size());
    blocking(move || {
        for part in &fresh.parts {
            part.read(&log, &schema, size)?
                .iter()
                .try_for_each(|it| it.to_columns().map(drop))?;
        }
        Ok((log, fresh.rows))
    })
    .await
}

/// Gives a table whose log is lost or damaged an empty one. Returns where the old one was put, if
/// anything was left of it.
pub(crate) async fn reset_log(site: &Arc<Site>) -> Result<Option<String>> {
    let history = History::load(site).await?;
    history.delta.check_writable()?;
    let chosen = site.chosen_log()?;
    match check_fresh(&history)
        .await
        .map_err(|it| (it.kind().clone(), it))
    {
        Ok((log, _)) => {
            let folder = &log.folder.path;
            return Err(Error::invalid(format!(
                "the log in {folder} is sound, so it stays. A reset would only lose rows."
            )));
        }
        // A conflict is a missing segment, unless upkeep has overtaken the snapshot.
        Err((ErrorKind::Conflict, _))
            if History::load(site).await?.version() == history.version() => {}
        Err((ErrorKind::NotFound | ErrorKind::Damaged, _)) => {}
        Err((ErrorKind::Invalid, _)) if chosen.is_some() => {}
        Err((_, error)) => return Err(error),
    }
    let recorded = chosen.unwrap_or_else(|| {
        history
            .delta
            .property(LOG_FOLDER)
            .unwrap_or(OWN_LOG)
            .to_owned()
    });
    let folder = log_folder(site, &recorded)?;
    let location = (recorded != OWN_LOG).then(|| site.canonical());
    let identity = Identity::new(
        history.delta.id(),
        location,
        Settings::of(Some(&history.delta), &site.options)?.span(),
    );
    let old = history.clone();
    let replace = move || {
        if let Ok(Some(log)) = Log::open(&folder) {
            old.check_owns(&log)?;
        }
        let names = if_found(folder.names())?.unwrap_or_default();
        let aside = match names.iter().find(|it| !Log::owns(it)) {
            Some(name) => {
                return Err(Error::invalid(format!(
                    "{} holds {name}, which is no part of a log. Move it away.",
                    folder.path
                )));
            }
            None if names.is_empty() => None,
            None => Some(folder.set_aside(&format!(".lost-{}", identity.id))?),
        };
        let claim = Log::claim(&folder)?;
        let log = Log::create(&folder, identity, old.seam.offset)?;
        Ok((log.end()?, log, aside, claim))
    };
    let (start, log, aside, _claim) = blocking(replace).await?;
    let mut commit = Commit::new("RESET LOG");
    let properties = BTreeMap::from([
        (LOG_FOLDER.to_owned(), recorded),
        (LOG_ID.to_owned(), log.identity.id.clone()),
    ]);
    history.delta.alter(
        &mut commit,
        history.schema().columns().fields(),
        &properties,
    );
    match history.commit(&log, commit, start, None).await.into_won()? {
        true => Ok(aside),
        false => Err(flooded(site)),
    }
}

/// Goes on from history as another writer has left it: commits the seam again, with any column
/// that only the log's rows still have. Returns false if there was nothing to mend.
pub(crate) async fn accept_history(site: &Arc<Site>) -> Result<bool> {
    let mut history = History::without_seam(site).await?;
    let found = seam::find(site, &history.delta).await;
    let log = history.open_log().await?;
    history.seam = match &found {
        Ok(seam) => *seam,
        Err(error) if *error.kind() == ErrorKind::Damaged => last_seam(&history, &log).await?,
        Err(error) => return Err(error.clone()),
    };
    let known = history.schema().columns().fields();
    let (fresh, stored, mut columns) = (
        Fresh::after(&history, &log).await?,
        log.clone(),
        known.clone(),
    );
    let widen = move || {
        for hash in fresh.schemas {
            columns = widened(&columns, stored_schema(&stored, hash)?.columns().fields());
        }
        Ok(columns)
    };
    let (columns, mut commit) = (blocking(widen).await?, Commit::new("ACCEPT HISTORY"));
    if columns != *known {
        history.delta.alter(&mut commit, &columns, &BTreeMap::new());
    } else if found.is_ok() {
        return Ok(false);
    }
    history.delta.check_writable()?;
    match history
        .commit(&log, commit, history.seam.offset, None)
        .await
        .into_won()?
    {
        true => Ok(true),
        false => Err(flooded(site)),
    }
}

/// The seam of Lakehead's last commit. In doubt it is an earlier one, which loses no row.
async fn last_seam(history: &History, log: &Log) -> Result<Seam> {
    if let Some(seam) = Seam::stored(&history.delta).await? {
        return Ok(seam);
    }
    let log = log.clone();
    let (noted, first) = blocking(move || {
        Ok((
            Seam::noted(&log)?,
            log.segments()?.first().copied().unwrap_or(0),
        ))
    })
    .await?;
    if let Some(seam) = noted.filter(|it| it.offset >= first) {
        return Ok(seam);
    }
    history.site.cx.warn("the log has no note of its seam, so all its rows count as fresh. Some may be in history too.".to_owned());
    Ok(Seam {
        offset: first,
        record: records(&history.site).await?.into_iter().min().unwrap_or(0),
    })
}
