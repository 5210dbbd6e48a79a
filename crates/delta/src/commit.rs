//! The table layer's changes become actions, and actions become its commits and files.

use std::collections::BTreeMap;
use std::iter::repeat;
use std::time::{Duration, UNIX_EPOCH};

use arrow::datatypes::Fields;
use lakehead_connector::{Alteration, Error, Result, TableSchema, VersionInfo};
use lakehead_table::{Change, Commit, DataFile, FileStatistics, Operation, Rewrite};
use serde_json::{Value as Json, json};

use crate::actions::{Action, Actions, FileAction, Txn, unreadable};
use crate::{paths, statistics};

const ENGINE: &str = "Lakehead/";
/// Lakehead's parameters of a commit: where its rows came from, and whether it deleted chosen rows.
const SOURCE: &str = "source";
const SCOPE: &str = "scope";
const MERGE_DELETED: &str = "numTargetRowsDeleted";

/// The actions of a commit, made at the time `now`, to the table at `root`. `stored` has its columns
/// afterwards, under the log's names.
pub(crate) fn actions_of(
    change: &Change,
    root: &str,
    stored: &TableSchema,
    now: u64,
) -> Result<Vec<Action>> {
    let time = Some(now as i64);
    let common = |file: &DataFile, data_change| {
        let names = stored.keys().iter().map(|key| key.name().clone());
        let vector = file
            .deletes
            .as_ref()
            .map(|deletes| serde_json::from_str(&deletes.descriptor));
        Ok::<_, Error>(FileAction {
            path: paths::spelling(file, root),
            data_change,
            partition_values: Some(names.zip(file.partition.iter().cloned()).collect()),
            size: Some(file.size),
            deletion_vector: vector.transpose().map_err(unreadable)?,
            ..FileAction::default()
        })
    };
    let add = |(file, data_change)| {
        let add = FileAction {
            modification_time: time,
            stats: statistics::spell(file),
            ..common(file, data_change)?
        };
        Ok(Action {
            add: Some(add),
            ..Action::default()
        })
    };
    let remove = |(file, data_change): (&DataFile, bool)| {
        // With these counts, a follower can tell where in a merged file each row has gone.
        let rows = file.rows.filter(|_| !data_change && file.deletes.is_none());
        let remove = FileAction {
            deletion_timestamp: time,
            extended_file_metadata: Some(true),
            stats: rows.map(|rows| json!({"numRecords": rows}).to_string()),
            ..common(file, data_change)?
        };
        Ok(Action {
            remove: Some(remove),
            ..Action::default()
        })
    };
    let feed = |file| {
        Ok(Action {
            cdc: Some(common(file, false)?),
            ..Action::default()
        })
    };
    let marker = |(name, &version): (&String, &u64)| {
        let txn = Txn {
            app_id: name.clone(),
            version: version as i64,
            last_updated: time,
        };
        Ok(Action {
            txn: Some(txn),
            ..Action::default()
        })
    };
    let (from, to) = (
        change.rewrites.iter().flat_map(|rewrite| &rewrite.from),
        change.rewrites.iter().flat_map(|rewrite| &rewrite.to),
    );
    let leaving = change
        .removed
        .iter()
        .zip(repeat(true))
        .chain(from.zip(repeat(false)));
    let entering = change
        .added
        .iter()
        .zip(repeat(true))
        .chain(to.zip(repeat(false)));
    change
        .markers
        .iter()
        .map(marker)
        .chain(leaving.map(remove))
        .chain(entering.map(add))
        .chain(change.feed.iter().map(feed))
        .collect()
}

/// What a commit says of itself. Its words are those that Spark and delta-rs use.
pub(crate) fn commit_info(change: &Change, now: u64) -> Json {
    let (name, parameters) = match &change.operation {
        Operation::Create if change.added.is_empty() => ("CREATE TABLE", json!({})),
        Operation::Create => ("WRITE", json!({"mode": "ErrorIfExists"})),
        Operation::Append if !change.removed.is_empty() => ("MERGE", json!({})),
        Operation::Append => ("WRITE", json!({"mode": "Append"})),
        Operation::Overwrite | Operation::Replace => ("WRITE", json!({"mode": "Overwrite"})),
        Operation::Tier if change.removed.is_empty() => {
            ("WRITE", json!({"mode": "Append", SOURCE: "log"}))
        }
        Operation::Tier => ("MERGE", json!({SOURCE: "log"})),
        Operation::DeletePartitions => ("DELETE", json!({})),
        Operation::Truncate => ("TRUNCATE", json!({})),
        Operation::Delete => ("DELETE", json!({SCOPE: "rows"})),
        Operation::Update => ("UPDATE", json!({})),
        Operation::Merge => ("MERGE", json!({})),
        Operation::Optimize => ("OPTIMIZE", json!({})),
        Operation::Retype => ("CHANGE COLUMN", json!({})),
        Operation::Alter => match &change.alteration {
            Some(Alteration::Rename(column, name)) => {
                let renamed = [&column[..column.len() - 1], std::slice::from_ref(name)].concat();
                let (old, new) = (column.join("."), renamed.join("."));
                (
                    "RENAME COLUMN",
                    json!({"oldColumnPath": old, "newColumnPath": new}),
                )
            }
            Some(Alteration::Drop(column)) => (
                "DROP COLUMNS",
                json!({"columns": json!([column.join(".")]).to_string()}),
            ),
            Some(Alteration::Widen(column, _)) => {
                ("CHANGE COLUMN", json!({"column": column.join(".")}))
            }
            None if change.properties.is_empty() => ("ADD COLUMNS", json!({})),
            _ => ("SET TBLPROPERTIES", json!({})),
        },
        Operation::Restore(version) => ("RESTORE", json!({"version": version.to_string()})),
        Operation::Vacuum => ("VACUUM START", json!({})),
        Operation::Fence => ("FENCE", json!({})),
        Operation::Other(name) => (name.as_str(), json!({})),
    };
    let mut info = json!({
        "timestamp": now,
        "operation": name,
        "operationParameters": parameters,
        "isBlindAppend": change.operation == Operation::Append && change.removed.is_empty(),
        "engineInfo": format!("{ENGINE}{}", env!("CARGO_PKG_VERSION")),
        "txnId": change.id,
    });
    if let Some(counts) = change.counts {
        let metrics = match change.operation {
            Operation::Delete => vec![("numDeletedRows", counts.deleted)],
            Operation::Update => vec![("numUpdatedRows", counts.updated)],
            _ => vec![
                ("numTargetRowsInserted", counts.inserted),
                ("numTargetRowsUpdated", counts.updated),
                (MERGE_DELETED, counts.deleted),
            ],
        };
        info["operationMetrics"] = metrics
            .into_iter()
            .map(|(name, count)| (name, count.to_string()))
            .collect();
    }
    info
}

/// A commit of any writer's, to the table at `root` whose log has the partition columns `keys`.
pub(crate) fn commit_of(
    version: u64,
    actions: &Actions,
    root: &str,
    keys: &Fields,
) -> Result<Commit> {
    let text = |json: &Json| {
        json.as_str()
            .map_or_else(|| json.to_string(), str::to_owned)
    };
    let mut info = VersionInfo::default();
    info.version = version;
    info.time = actions
        .milliseconds()
        .and_then(|time| UNIX_EPOCH.checked_add(Duration::from_millis(time)));
    info.operation = actions.info["operation"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    let parameters = actions.info["operationParameters"]
        .as_object()
        .into_iter()
        .flatten();
    info.parameters = parameters
        .map(|(name, value)| (name.clone(), text(value)))
        .collect();
    (info.added_files, info.removed_files) =
        (actions.added.len() as u64, actions.removed.len() as u64);
    info.engine = actions.info["engineInfo"].as_str().map(str::to_owned);

    let files = |all: &[FileAction], data_change| {
        let chosen = all.iter().filter(|file| file.data_change == data_change);
        chosen
            .map(|file| data_file(file.clone(), root, keys))
            .collect::<Result<Vec<_>>>()
    };
    let parameter = |name: &str| info.parameters.get(name).map(String::as_str);
    let is_own = info
        .engine
        .as_ref()
        .is_some_and(|engine| engine.starts_with(ENGINE));
    let operation = match info.operation.as_str() {
        "WRITE" | "MERGE" if is_own && parameter(SOURCE).is_some() => Operation::Tier,
        "WRITE" if parameter("mode") == Some("Overwrite") => Operation::Overwrite,
        "WRITE" if actions.removed.is_empty() => Operation::Append,
        "RESTORE" => Operation::Restore(
            parameter("version")
                .and_then(|text| text.parse().ok())
                .unwrap_or(0),
        ),
        "OPTIMIZE" => Operation::Optimize,
        "CHANGE COLUMN" if is_own && parameter("column").is_some() => Operation::Alter,
        "CHANGE COLUMN" => Operation::Retype,
        "DELETE" if is_own && parameter(SCOPE).is_none() => Operation::DeletePartitions,
        "DELETE" => Operation::Delete,
        "TRUNCATE" => Operation::Truncate,
        "UPDATE" => Operation::Update,
        "MERGE" => Operation::Merge,
        name if name.contains("REPLACE TABLE") => Operation::Replace,
        name => Operation::Other(name.to_owned()),
    };
    let path = |name: &str| Vec::from_iter(name.split('.').map(str::to_owned));
    let alteration = match info.operation.as_str() {
        "RENAME COLUMN" => parameter("oldColumnPath")
            .zip(parameter("newColumnPath").and_then(|new| path(new).pop()))
            .map(|(old, new)| Alteration::Rename(path(old), new)),
        "DROP COLUMNS" => parameter("columns")
            .and_then(|list| serde_json::from_str::<Vec<String>>(list).ok()?.pop())
            .map(|column| Alteration::Drop(path(&column))),
        _ => None,
    };
    Ok(Commit {
        version,
        is_forgotten: false,
        alteration,
        operation,
        added: files(&actions.added, true)?,
        removed: files(&actions.removed, true)?,
        moved: Rewrite {
            from: files(&actions.removed, false)?,
            to: files(&actions.added, false)?,
        },
        feed: files(&actions.feed, false)?,
        deletes_rows: actions.info["operationMetrics"]
            .get(MERGE_DELETED)
            .map(|count| text(count) != "0"),
        markers: markers(&actions.transactions),
        alters_table: actions.metadata.is_some() || actions.protocol.is_some(),
        info,
    })
}

pub(crate) fn markers<'a>(
    transactions: impl IntoIterator<Item = &'a Txn>,
) -> BTreeMap<String, u64> {
    transactions
        .into_iter()
        .filter_map(|txn| Some((txn.app_id.clone(), txn.version.try_into().ok()?)))
        .collect()
}

pub(crate) fn data_file(action: FileAction, root: &str, keys: &Fields) -> Result<DataFile> {
    let deleted = action
        .deletion_vector
        .as_ref()
        .map_or(0, |vector| vector.cardinality);
    Ok(DataFile {
        path: paths::resolve(&action.path, root)?,
        size: action.size.unwrap_or(0),
        partition: action.values(keys),
        rows: action
            .stats
            .as_deref()
            .and_then(statistics::row_count)
            .and_then(|rows| rows.checked_sub(deleted)),
        deletes: action.deletion_vector.map(|vector| vector.to_deletes(root)),
        statistics: action
            .stats
            .map_or(FileStatistics::Unknown, FileStatistics::Stored),
        implied: Vec::new(),
        spelling: Some(action.path),
    })
}
