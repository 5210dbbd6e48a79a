//! What Tab offers at the prompt: keywords, functions, tables, their columns, and paths.

use std::collections::BTreeSet;
use std::time::Duration;

use arrow::array::AsArray;
use lakehead_store::{Kind, LocalDisk, Store, absolute, is_hidden};

use super::output::printable;
use crate::Session;

/// A catalog or a table that takes longer to answer is left out.
const PATIENCE: Duration = Duration::from_secs(3);

const KEYWORDS: &str = "ALL ALTER ANALYZE AND AS ASOF ATTACH BETWEEN BY CASE CAST CATALOGS COLUMN COPY CREATE CROSS DATE DELETE DESC \
    DESCRIBE DETACH DISTINCT DROP ELSE END EXCEPT EXCLUDE EXISTS EXPLAIN EXTERNAL FALSE FILTER FROM FULL FUNCTIONS GROUP HAVING HISTORY \
    ILIKE IN INNER INSERT INTERSECT INTERVAL INTO IS JOIN KEY LEFT LIKE LIMIT LOCATION MATCHED MERGE NOT NULL OFFSET ON OPTIMIZE OPTIONS OR \
    ORDER OVER OVERWRITE PARTITION PARTITIONED PARTITIONS PIVOT PRIMARY QUALIFY REPLACE RESTORE RIGHT SCHEMA SCHEMAS SELECT SET SHOW STORED \
    SUMMARIZE TABLE TABLES TEMP THEN TIMESTAMP TO TRUE TRUNCATE UNION UNPIVOT UPDATE USE USING VACUUM VALUES VERSION VIEW WHEN WHERE WITH";

/// The words that a table follows.
const BEFORE_TABLE: [&str; 10] = [
    "COPY",
    "DESCRIBE",
    "FROM",
    "INTO",
    "JOIN",
    "PIVOT",
    "SUMMARIZE",
    "TABLE",
    "UNPIVOT",
    "UPDATE",
];

/// Where the word at `cursor` starts, and what it may become.
pub(super) async fn complete(session: &Session, line: &str, cursor: usize) -> (usize, Vec<String>) {
    let typed = &line[..cursor];
    if let Some(quote) = typed
        .rfind('\'')
        .filter(|_| typed.matches('\'').count() % 2 == 1)
    {
        let start = typed.rfind('/').map_or(quote, |slash| slash.max(quote)) + 1;
        return (
            start,
            paths(&typed[quote + 1..start], &typed[start..]).await,
        );
    }
    let before = typed.trim_end_matches(is_in_name);
    let (mut start, mut names) = (before.len(), BTreeSet::new());
    if before
        .split_whitespace()
        .next_back()
        .is_some_and(precedes_table)
    {
        names.extend(answers(session, "SHOW TABLES").await);
    } else {
        // The columns of every table are offered after any table's name.
        let is_qualified = typed[start..]
            .rfind('.')
            .map(|dot| start += dot + 1)
            .is_some();
        for table in tables(line) {
            names.extend(
                answers(session, &format!("DESCRIBE {table}"))
                    .await
                    .iter()
                    .map(|name| quoted(name)),
            );
        }
        if !is_qualified && start < cursor {
            let is_lower = typed[start..].starts_with(char::is_lowercase);
            names.extend(KEYWORDS.split_whitespace().map(|word| {
                if is_lower {
                    word.to_lowercase()
                } else {
                    word.to_owned()
                }
            }));
            names.extend(answers(session, "SHOW FUNCTIONS").await);
        }
    }
    let begun = typed[start..].to_lowercase();
    names.retain(|name| {
        name.trim_start_matches('"')
            .to_lowercase()
            .starts_with(&begun)
            && printable(name) == *name
    });
    (start, names.into_iter().collect())
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || "_.".contains(letter)
}

fn precedes_table(word: &str) -> bool {
    BEFORE_TABLE
        .iter()
        .any(|known| word.trim_start_matches('(').eq_ignore_ascii_case(known))
}

/// Each is a plain name, or one text in quotes.
fn tables(line: &str) -> impl Iterator<Item = &str> {
    let after_words = line.match_indices(char::is_whitespace).filter(|(at, _)| {
        line[..*at]
            .rsplit(char::is_whitespace)
            .next()
            .is_some_and(precedes_table)
    });
    after_words.filter_map(|(at, _)| {
        let rest = line[at..].trim_start();
        let length = match rest.strip_prefix('\'') {
            Some(path) => path.find('\'')? + 2,
            None => rest.len() - rest.trim_start_matches(is_in_name).len(),
        };
        Some(&rest[..length]).filter(|name| !name.is_empty())
    })
}

fn quoted(name: &str) -> String {
    match name
        .chars()
        .all(|letter| letter.is_alphanumeric() || letter == '_')
    {
        true => name.to_owned(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

/// The first column of a statement's rows, or nothing if it fails.
async fn answers(session: &Session, statement: &str) -> Vec<String> {
    let batches = tokio::time::timeout(PATIENCE, async {
        session.sql(statement).await?.collect().await
    })
    .await;
    let columns = batches
        .iter()
        .flatten()
        .flatten()
        .filter_map(|batch| batch.column(0).as_string_opt::<i32>());
    columns.flatten().flatten().map(str::to_owned).collect()
}

/// The names in a local folder that start so.
async fn paths(folder: &str, begun: &str) -> Vec<String> {
    let Ok(folder) = absolute(if folder.is_empty() { "." } else { folder }) else {
        return Vec::new();
    };
    let entries = LocalDisk
        .list_one(&format!("{}/", folder.trim_end_matches('/')))
        .await
        .unwrap_or_default();
    let is_offered = |name: &str| {
        name.starts_with(begun)
            && (!begun.is_empty() || !is_hidden(name))
            && printable(name) == name
    };
    let offered = entries.into_iter().filter(|entry| is_offered(&entry.name));
    offered
        .map(|entry| {
            entry.name.replace('\'', "''")
                + if matches!(entry.kind, Ok(Kind::Folder)) {
                    "/"
                } else {
                    "'"
                }
        })
        .collect()
}
