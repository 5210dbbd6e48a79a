//! `DESCRIBE HISTORY`, `RESTORE`, `OPTIMIZE` and `VACUUM`.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use datafusion::sql::sqlparser::ast::Ident;
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{Compacted, History, Restored, Result, VersionInfo};
use lakehead_planner::Table;

use crate::outcome::counted;
use crate::parse::HistoryCommand;
use crate::relation::Relation;
use crate::{Outcome, Session};

impl Session {
    /// What `DESCRIBE HISTORY` gives for a table's name or location: its last versions, or all.
    pub async fn history(&self, table: &str, limit: Option<usize>) -> Result<RecordBatch> {
        described(
            self.table(table)
                .await?
                .history()
                .map_err(|error| error.at(table))?,
            limit,
        )
        .await
    }

    pub(crate) async fn on_history(
        &self,
        table: &Ident,
        command: &HistoryCommand,
    ) -> Result<Outcome> {
        let relation = &Relation::stored(self, table).await?;
        let run = |table: Table| async move {
            let (history, name) = (
                table.history().map_err(|error| error.at(&relation.key))?,
                &relation.key,
            );
            Ok(match command {
                HistoryCommand::Describe { limit } => {
                    described(history, limit.map(|limit| limit as usize))
                        .await?
                        .into()
                }
                HistoryCommand::Restore(clause) => Outcome::done(restored(
                    name,
                    &history.restore(self.version_of(clause)?).await?,
                )),
                HistoryCommand::Optimize => {
                    let Compacted {
                        merged, written, ..
                    } = history.optimize().await?;
                    Outcome::done(format!(
                        "Merged {} of {name} into {written}.",
                        counted(merged, "file")
                    ))
                }
                HistoryCommand::Vacuum(request) => match history.vacuum(*request).await? {
                    paths if request.is_dry_run => RecordBatch::try_from_iter([(
                        "path",
                        Arc::new(StringArray::from(paths)) as ArrayRef,
                    )])?
                    .into(),
                    paths => Outcome::done(format!(
                        "Removed {} from {name}.",
                        counted(paths.len() as u64, "file")
                    )),
                },
            })
        };
        self.with_table(relation, run).await
    }
}

async fn described(history: &dyn History, limit: Option<usize>) -> Result<RecordBatch> {
    let versions: Vec<_> = history
        .versions()
        .take(limit.unwrap_or(usize::MAX))
        .try_collect()
        .await?;
    let numbers = |of: fn(&VersionInfo) -> u64| {
        Arc::new(Int64Array::from_iter_values(
            versions.iter().map(|info| of(info) as i64),
        )) as ArrayRef
    };
    let texts = |of: fn(&VersionInfo) -> Option<String>| {
        Arc::new(versions.iter().map(of).collect::<StringArray>()) as ArrayRef
    };
    let microseconds = |info: &VersionInfo| {
        i64::try_from(info.time?.duration_since(UNIX_EPOCH).ok()?.as_micros()).ok()
    };
    let times: TimestampMicrosecondArray = versions.iter().map(microseconds).collect();
    let parameters = |info: &VersionInfo| {
        let pairs: Vec<_> = info
            .parameters
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        Some(pairs.join(", "))
    };
    Ok(RecordBatch::try_from_iter([
        ("version", numbers(|info| info.version)),
        ("timestamp", Arc::new(times.with_timezone("UTC"))),
        ("operation", texts(|info| Some(info.operation.clone()))),
        ("parameters", texts(parameters)),
        ("added_files", numbers(|info| info.added_files)),
        ("removed_files", numbers(|info| info.removed_files)),
        ("engine", texts(|info| info.engine.clone())),
    ])?)
}

/// Says where every row is that the table no longer shows.
fn restored(name: &str, restored: &Restored) -> String {
    let Restored {
        target,
        replaced,
        version,
        tiered_rows,
        streams,
        ..
    } = restored;
    let mut sentences = vec![
        format!("Restored {name} to version {target}, as version {version}."),
        format!("To undo that, restore version {replaced}."),
    ];
    if *tiered_rows > 0 {
        sentences.push(format!(
            "That version has the {} that had been only in the log.",
            counted(*tiered_rows, "row")
        ));
    }
    if !streams.is_empty() {
        sentences.push(format!(
            "These streams keep their positions, and will not land the removed rows again: {}.",
            streams.join(", ")
        ));
    }
    sentences.join(" ")
}
