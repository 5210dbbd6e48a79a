//! Live tables.

mod crashes;
mod faults;
mod handle;
mod maintenance;
mod other_writers;
mod s3;
mod statements;

use std::path::PathBuf;

use crate::lake::Lake;

const CREATE: &str = "CREATE EXTERNAL TABLE t (id BIGINT, k VARCHAR) STORED AS LIVE PARTITIONED BY (k) LOCATION '@t/'";
const IDS: &str = "SELECT id FROM '@t/' ORDER BY id";

/// A lake with the empty live table `t`. `options` are as in SQL.
fn table(options: &str) -> Lake {
    let mut lake = Lake::new();
    lake.restart();
    lake.rows(&if options.is_empty() {
        CREATE.to_owned()
    } else {
        format!("{CREATE} OPTIONS ({options})")
    });
    lake
}

/// The table with the ids 1 and 2 in history, and 3 and 4 in the log.
fn half_tiered() -> Lake {
    let mut lake = table("");
    lake.rows("INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    lake.run(&["tier", "t"]);
    lake.rows("INSERT INTO t VALUES (3, 'b'), (4, 'c')");
    lake
}

fn segments(lake: &Lake) -> Vec<PathBuf> {
    let names = lake
        .files("t/_lakehead/log")
        .into_iter()
        .filter(|name| name.ends_with(".seg"));
    names
        .map(|name| lake.path(&format!("t/_lakehead/log/{name}")))
        .collect()
}

fn fact(lake: &Lake, name: &str) -> String {
    let facts: serde_json::Value =
        serde_json::from_str(&lake.run(&["describe", "t/", "--format", "json"])).unwrap();
    facts[name]
        .as_str()
        .map_or_else(|| facts[name].to_string(), str::to_owned)
}
