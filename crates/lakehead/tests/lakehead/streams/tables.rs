//! A live table as a source: chains, and `tail`.

use std::io::{BufRead, BufReader};

use lakehead::LiveTable;
use lakehead::arrow::datatypes::{DataType, Field};
use lakehead::connector::{Row, StreamMode, TableDefinition};
use lakehead_connector::Result;
use lakehead_testkit::Subject;

use super::{IDS, Job};
use crate::lake::Lake;
use crate::process::spawn;

fn source(options: &str) -> Lake {
    let mut lake = Lake::new();
    lake.rows(&format!(
        "CREATE EXTERNAL TABLE s (id BIGINT, k VARCHAR) STORED AS LIVE PARTITIONED BY (k) LOCATION '@s/'
           OPTIONS ('tier_size' '2KB' {options});
         INSERT INTO s VALUES (1, 'a'), (2, 'b')"
    ));
    lake.run(&["tier", "s/"]);
    lake.rows("INSERT INTO s VALUES (3, 'a')");
    lake
}

#[test]
fn a_chained_table_gets_every_added_row_once_however_it_was_added() {
    let mut lake = source("");
    let job = lake.follow("s/", &[]);
    lake.until(IDS, "1; 2; 3");
    lake.rows(
        "INSERT INTO s VALUES (4, 'c'); INSERT INTO s SELECT value, 'a' FROM range(100, 200)",
    );
    lake.run(&["compact", "s/"]);
    lake.rows("COPY (SELECT 5 AS id, 'x' AS note) TO '@s/' OPTIONS ('mode' 'append'); DELETE FROM s WHERE k = 'b'");
    lake.python("import deltalake, pyarrow; deltalake.write_deltalake('s', pyarrow.table({'id': [6], 'k': ['b'], 'note': ['y']}), mode='append')");
    let totals = "SELECT count(*), count(DISTINCT id), count(note) FROM '@t/'";
    lake.until(totals, "106|106|2");
    drop(job);
    lake.rows("INSERT INTO s VALUES (7, 'a', NULL); INSERT OVERWRITE s VALUES (8, 'a', NULL)");
    lake.ingest("s", &["--option", "on_change=append"]);
    assert_eq!(lake.rows(totals), "108|108|2");
}

#[test]
fn a_follower_whose_rows_are_in_neither_log_nor_history_says_so() {
    let mut lake = source(", 'retention' '0'");
    lake.ingest("s/", &[]);
    for _ in 0..8 {
        lake.rows("INSERT INTO s SELECT 9, 'a' FROM range(20)");
    }
    lake.rows("INSERT OVERWRITE s VALUES (9, 'a'); VACUUM s");
    lake.refuses_to_ingest("s/", &[], &["retention", "--start latest"]);
    assert!(
        lake.ingest("s/", &["--start", "latest"])
            .contains("warning")
    );
    lake.rows("INSERT INTO s VALUES (4, 'a')");
    lake.ingest("s/", &[]);
    assert_eq!(lake.rows(IDS), "1; 2; 3; 4");
}

#[test]
fn tail_shows_the_last_rows() {
    let mut lake = source("");
    lake.rows("INSERT INTO s SELECT value, 'c' FROM range(10, 20)");
    lake.run(&["tier", "s/"]);
    lake.rows("INSERT INTO s VALUES (20, 'a')");
    let tail = |flags: &[&str]| {
        lake.run(&[&["tail", "s/", "--format", "csv"], flags].concat())
            .replace('\n', " ")
    };
    assert_eq!(
        tail(&[]),
        "id,k 11,c 12,c 13,c 14,c 15,c 16,c 17,c 18,c 19,c 20,a"
    );
    assert_eq!(
        [tail(&["-n", "2", "--where", "id < 19"]), tail(&["-n", "0"])],
        ["id,k 17,c 18,c", "id,k"]
    );
    assert_eq!(
        [
            tail(&["--where", "K = 'b'"]),
            tail(&["--all", "--where", "id > 19"])
        ],
        ["id,k 2,b", "id,k 20,a"]
    );
    lake.fails(
        &["tail", "s/", "--where", "true UNION ALL SELECT 1, 'x'"],
        &["the condition"],
    );
}

#[test]
fn a_filter_on_keys_prunes_and_still_sees_tomorrows_partition() {
    let mut lake = source("");
    let pruned = std::fs::read_dir(lake.path("s/k=a"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    std::fs::write(pruned, "no reader may open this").unwrap();
    let mut job = Job(Some(spawn(
        &lake,
        &[
            "tail",
            "s/",
            "--follow",
            "--where",
            "k >= 'b' AND id <> 5",
            "--format",
            "jsonl",
        ],
    )));
    let mut shown = BufReader::new(job.child().stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert_eq!(shown.next().unwrap(), r#"{"id":2,"k":"b"}"#);
    lake.rows("INSERT INTO s VALUES (4, 'a'), (5, 'z'), (6, 'z')");
    assert_eq!(shown.next().unwrap(), r#"{"id":6,"k":"z"}"#);
    assert_eq!(job.signal("-INT").0, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn conforms() {
    let folder = tempfile::tempdir().unwrap();
    let definition = TableDefinition::new(folder.path().to_str().unwrap())
        .with_columns(vec![Field::new("id", DataType::Int64, true)])
        .with_key("k", Some(DataType::Int32))
        .with_option("tier_size", "1KB");
    let open = async || {
        LiveTable::create(&definition, &Default::default())
            .await
            .unwrap()
    };
    open().await;
    // A few rows go to the log, and many straight to history.
    let append = async |rows: &[Row]| {
        // Its maintenance ends with it, and cannot move the offset of a stream that should be quiet.
        let table = open().await;
        table.append(rows[..1].to_vec()).await.unwrap();
        table.append(rows[1..20].to_vec()).await.unwrap();
        table.tier().await.unwrap();
        table.append(rows[20..].to_vec()).await.unwrap();
        table.compact().await.unwrap();
    };
    let rows = (0..100)
        .map(|id| Row(vec![id.into(), (id % 3).into()]))
        .collect();
    Subject::new(lakehead::connectors(), definition.clone(), rows)
        .check_stream(StreamMode::MicroBatches, append)
        .await
        .unwrap();
}
