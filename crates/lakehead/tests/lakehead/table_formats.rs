//! Folders, Delta and live tables pass the conformance suite for table formats.

use arrow::datatypes::{DataType, Field};
use lakehead::connector::{ReadContext, Row, TableDefinition};
use lakehead_testkit::Subject;
use tempfile::TempDir;

/// An empty table, and rows for it.
async fn subject(format: &str, is_partitioned: bool) -> (Subject, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let columns = vec![
        Field::new("id", DataType::Int64, true),
        Field::new("k", DataType::Utf8, true),
    ];
    let mut table = TableDefinition::new(folder.path().to_str().unwrap())
        .with_format(format)
        .with_columns(columns);
    if is_partitioned {
        table = table.with_key("k", None);
    }
    lakehead::connectors()
        .create(&table, &ReadContext::default())
        .await
        .unwrap();
    let row = |id: i64| {
        Row(vec![
            id.into(),
            [Some("a/b é"), Some("c"), None][id as usize % 3].into(),
        ])
    };
    (
        Subject::new(lakehead::connectors(), table, (0..24).map(row).collect()).with_trials(60),
        folder,
    )
}

async fn assert_conforms(format: &str) {
    for is_partitioned in [true, false] {
        let (subject, _folder) = subject(format, is_partitioned).await;
        subject.check_table().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn folder_conforms_as_a_table_format() {
    assert_conforms("parquet").await;
    assert_conforms("csv").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn delta_conforms_as_a_table_format() {
    assert_conforms("delta").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn live_table_conforms_as_a_table_format() {
    assert_conforms("live").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn delta_conforms_as_a_sink() {
    let (subject, _folder) = subject("delta", true).await;
    subject.check_writes().await.unwrap();
}
