//! Folders, Delta, Iceberg and live tables pass the conformance suite for table formats.

use arrow::datatypes::{DataType, Field};
use lakehead::connector::{
    DataFormat, ReadContext, Row, TableDefinition, TableSchema, Task, Version, WriteMode,
    WriteRequest,
};
use lakehead::{ErrorKind, Session};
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
async fn iceberg_conforms_as_a_table_format_and_as_a_sink() {
    assert_conforms("iceberg").await;
    subject("iceberg", true)
        .await
        .0
        .check_writes()
        .await
        .unwrap();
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

#[tokio::test(flavor = "multi_thread")]
async fn restore_conflicts_with_a_delete_and_names_the_version_that_undoes_it() {
    let folder = tempfile::tempdir().unwrap();
    let (session, path) = (
        Session::new(lakehead::connectors()),
        folder.path().to_str().unwrap(),
    );
    let run = async |script: &str| _ = session.sql(&script.replace('@', path)).await.unwrap();
    run("CREATE TABLE t STORED AS DELTA LOCATION '@' AS SELECT 1 AS id; INSERT INTO t VALUES (2); RESTORE t TO VERSION AS OF 0").await;
    let open = async || {
        let statement = session.context().clone().for_statement();
        let definition = session.definition("t").await.unwrap();
        session
            .connectors()
            .open(&definition, &statement)
            .await
            .unwrap()
    };
    let before_an_append = open().await;
    run("INSERT INTO t VALUES (3)").await;
    let restored = before_an_append
        .history()
        .unwrap()
        .restore(Version::Number(0))
        .await
        .unwrap();
    assert_eq!((restored.replaced, restored.version), (3, 4));

    run("RESTORE t TO VERSION AS OF 0").await;
    let before_a_delete = open().await;
    run("DELETE FROM t").await;
    let outcome = before_a_delete
        .history()
        .unwrap()
        .restore(Version::Number(1))
        .await;
    assert_eq!(*outcome.unwrap_err().kind(), ErrorKind::Conflict);
}

#[tokio::test(flavor = "multi_thread")]
async fn replace_that_changes_a_type_conflicts_with_an_append() {
    for format in ["PARQUET", "DELTA", "ICEBERG", "LIVE"] {
        let folder = tempfile::tempdir().unwrap();
        let (session, path) = (
            Session::new(lakehead::connectors()),
            folder.path().to_str().unwrap(),
        );
        session
            .sql(&format!(
                "CREATE TABLE t STORED AS {format} LOCATION '{path}' AS SELECT current_date AS v"
            ))
            .await
            .unwrap();
        let schema = TableSchema::new(vec![Field::new("v", DataType::Boolean, true)]);
        let (table, cx) = (TableDefinition::new(path), ReadContext::default());
        let job = session
            .connectors()
            .write(&table, &WriteRequest::new(schema, WriteMode::Replace), &cx)
            .await
            .unwrap();
        let mut writer = job.writers().create(Task::new(0), DataFormat::Row, &cx);
        writer
            .write_rows(vec![Row(vec![true.into()])])
            .await
            .unwrap();
        session
            .sql("INSERT INTO t VALUES (current_date)")
            .await
            .unwrap();
        let outcome = job.commit(&[writer.commit().await.unwrap()], None).await;
        assert_eq!(
            *outcome.unwrap_err().kind(),
            ErrorKind::Conflict,
            "{format}"
        );
    }
}
