//! A live table from Rust.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, Float64Array, Int32Array, RecordBatch, StringArray};
use futures::future::try_join_all;
use lakehead::LiveTable;
use lakehead::connector::{ReadContext, Row, TableDefinition};
use tokio::runtime::Runtime;

use super::{IDS, fact, table};
use crate::lake::Lake;

pub(super) fn open(lake: &Lake) -> (Runtime, LiveTable) {
    let (runtime, definition) = (
        Runtime::new().unwrap(),
        TableDefinition::new(lake.root() + "t"),
    );
    let table = runtime
        .block_on(LiveTable::open(&definition, &ReadContext::default()))
        .unwrap();
    (runtime, table)
}

pub(super) fn rows(ids: impl IntoIterator<Item = i64>) -> Vec<Row> {
    ids.into_iter()
        .map(|id| Row(vec![id.into(), "a".into()]))
        .collect()
}

#[test]
fn batches_match_columns_by_name_and_a_misfit_changes_nothing() {
    let mut lake = table("");
    let (runtime, table) = open(&lake);
    let batch = |ids: ArrayRef| {
        let new: ArrayRef = Arc::new(StringArray::from(vec!["x"; ids.len()]));
        RecordBatch::try_from_iter([("new", new), ("ID", ids)]).unwrap()
    };
    let good = batch(Arc::new(Int32Array::from(vec![1])));
    let misfit = vec![
        good.clone(),
        batch(Arc::new(Float64Array::from(vec![2.0, 2.5]))),
    ];
    let error = runtime
        .block_on(table.append(misfit))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("column id") && error.contains("2.5"),
        "{error}"
    );
    assert_eq!(
        (lake.rows(IDS), table.schema().columns().fields().len()),
        (String::new(), 2)
    );
    runtime.block_on(table.append(good)).unwrap();
    assert_eq!(
        (lake.rows("FROM t"), table.schema().columns().fields().len()),
        ("1|∅|x".into(), 3)
    );
}

#[test]
fn a_sequence_makes_a_retry_safe_through_tiering_and_bulk_loads() {
    let mut lake = table("'tier_size' '4KB'");
    let ((runtime, table), (_other_runtime, other)) = (open(&lake), open(&lake));
    let append = |table: &LiveTable, ids, sequence| {
        runtime
            .block_on(table.append_once(rows(ids), "importer", sequence))
            .unwrap()
    };
    assert!(append(&table, 0..2, 41) && !append(&other, 0..2, 41) && !append(&other, 0..2, 40));
    runtime.block_on(other.tier()).unwrap();
    assert!(!append(&table, 0..2, 41) && append(&table, 2..1000, 42));
    assert_eq!(
        fact(&lake, "log_rows"),
        "0",
        "many rows go straight to history"
    );
    assert!(!append(&other, 2..3, 42) && !append(&other, 2..1000, 42));
    assert_eq!(
        runtime.block_on(other.sequence("importer")).unwrap(),
        Some(42)
    );
    assert_eq!(
        lake.rows("SELECT count(*), count(DISTINCT id) FROM t"),
        "1000|1000"
    );
    assert_eq!(
        (fact(&lake, "stream importer"), lake.data_files("t/k=a")),
        ("42".into(), "*.parquet *.parquet".into())
    );
}

#[test]
fn appends_that_overlap_share_frames() {
    let mut lake = table("");
    let (runtime, table) = open(&lake);
    runtime.block_on(table.append(rows([0]))).unwrap();
    let alone: u64 = fact(&lake, "log_end").parse().unwrap();
    // While another process has the lock, all of them queue up.
    let lock = std::fs::File::open(lake.path("t/_lakehead/log/append.lock")).unwrap();
    lock.lock().unwrap();
    let appends = try_join_all((1..=30).map(|id| table.append(rows([id]))));
    let release = async {
        tokio::task::yield_now().await;
        lock.unlock().unwrap();
    };
    runtime
        .block_on(async { futures::join!(appends, release).0 })
        .unwrap();
    assert_eq!(lake.rows("SELECT count(*), sum(id) FROM t"), "31|465");
    let segment = std::fs::read(&super::segments(&lake)[0]).unwrap();
    let second_length = u32::from_le_bytes(segment[alone as usize + 4..][..4].try_into().unwrap());
    assert_eq!(
        fact(&lake, "log_end"),
        (alone + u64::from(second_length)).to_string()
    );
}

#[test]
fn an_open_handle_tiers_by_age_with_no_further_append() {
    let lake = table("'tier_age' '200ms'");
    let (runtime, table) = open(&lake);
    for version in ["1", "2"] {
        runtime.block_on(table.append(rows([1]))).unwrap();
        let started = Instant::now();
        while fact(&lake, "version") != version {
            assert!(
                started.elapsed() < Duration::from_secs(60),
                "nothing was tiered"
            );
        }
        assert_eq!(fact(&lake, "log_rows"), "0");
    }
}

#[test]
fn example_in_the_manual_runs() -> lakehead::Result<()> {
    let mut lake = table("");
    let (location, cx, rows) = (lake.root() + "t", ReadContext::default(), rows([2]));
    let batch = RecordBatch::try_from_iter([("id", Arc::new(Int32Array::from(vec![1])) as _)])?;
    Runtime::new().unwrap().block_on(async {
        let table = LiveTable::open(&TableDefinition::new(location), &cx).await?;
        table.append(batch).await?;
        table.append_once(rows, "importer", 41).await?;
        table.tier().await?;
        Ok::<_, lakehead::Error>(())
    })?;
    assert_eq!(
        (lake.rows(IDS), fact(&lake, "log_rows")),
        ("1; 2".into(), "0".into())
    );
    Ok(())
}
