//! The folder connector passes the conformance suite in every format, as a source and a sink.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use fastrand::Rng;
use lakehead_connector::{Row, TableDefinition, Value};
use lakehead_files::{Files, Folder};
use lakehead_planner::Connectors;
use lakehead_table::TableSink;
use lakehead_testkit::Subject;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

fn stored_columns() -> Vec<Field> {
    let columns = [
        ("id", DataType::Int64),
        ("name", DataType::Utf8),
        ("score", DataType::Float64),
        ("born", DataType::Date32),
        ("ok", DataType::Boolean),
    ];
    columns
        .map(|(name, data_type)| Field::new(name, data_type, true))
        .to_vec()
}

fn stored_row(rng: &mut Rng, id: i64, with_nan: bool) -> Row {
    let score = rng.choice([
        0.0,
        -0.0,
        1.5,
        -2.25,
        id as f64 + 0.5,
        if with_nan { f64::NAN } else { 9.5 },
    ]);
    let name = format!(
        "{}{}",
        rng.choice(["a", "é", "a,\"b\"\n", "zz"]).unwrap(),
        id / 6
    );
    let values = [
        name.into(),
        score.into(),
        Value::Date(id as i32 / 3),
        rng.bool().into(),
    ];
    let values = values.map(|value| {
        if rng.u8(..6) == 0 || id % 40 < 6 {
            Value::Null
        } else {
            value
        }
    });
    Row([id.into()].into_iter().chain(values).collect())
}

/// Row groups and pages of a few rows, so that statistics, index and bloom filters all prune.
fn parquet(path: &Path, batch: &RecordBatch) {
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(10))
        .set_write_batch_size(3)
        .set_data_page_row_count_limit(3)
        .set_bloom_filter_enabled(true);
    let file = File::create(path.with_extension("parquet")).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

fn orc(path: &Path, batch: &RecordBatch) {
    let file = File::create(path.with_extension("orc")).unwrap();
    let mut writer = orc_rust::ArrowWriterBuilder::new(file, batch.schema())
        .try_build()
        .unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

fn csv(path: &Path, batch: &RecordBatch) {
    arrow::csv::Writer::new(File::create(path.with_extension("csv")).unwrap())
        .write(batch)
        .unwrap();
}

fn json(path: &Path, batch: &RecordBatch) {
    let mut writer =
        arrow::json::ArrayWriter::new(File::create(path.with_extension("json")).unwrap());
    writer.write(batch).unwrap();
    writer.finish().unwrap();
}

async fn check(writers: &[fn(&Path, &RecordBatch)], with_nan: bool, declare: bool) {
    let lake = tempfile::tempdir().unwrap();
    let (mut rng, mut rows, mut writers) = (Rng::with_seed(7), Vec::new(), writers.iter().cycle());
    let schema = Arc::new(Schema::new(stored_columns()));
    for (year, year_value) in [
        ("2025", 2025.into()),
        ("2026", 2026.into()),
        ("__HIVE_DEFAULT_PARTITION__", Value::Null),
    ] {
        for (city, city_value) in [("Oslo", "Oslo"), ("S%C3%A3o%2FPaulo", "São/Paulo")] {
            let folder = lake.path().join(format!("year={year}/city={city}"));
            fs::create_dir_all(&folder).unwrap();
            let stored: Vec<_> = (0..25)
                .map(|index| stored_row(&mut rng, rows.len() as i64 + index, with_nan))
                .collect();
            writers.next().unwrap()(
                &folder.join("part"),
                &Row::to_columns(&stored, &schema).unwrap(),
            );
            let keys = [year_value.clone(), city_value.into()];
            rows.extend(
                stored
                    .into_iter()
                    .map(|row| Row([&row.0[..], &keys].concat())),
            );
        }
    }
    let mut table = TableDefinition::new(lake.path().to_str().unwrap());
    if declare {
        table = table
            .with_columns(stored_columns())
            .with_key("year", Some(DataType::Int16))
            .with_key("city", None);
    }
    let damaged = tempfile::tempdir().unwrap();
    fs::write(damaged.path().join("cut.parquet"), "PAR1").unwrap();
    Subject::new(Connectors::new().with::<Files>(), table.clone(), rows)
        .refusing(TableDefinition::new("no/such/table"), "no/such/table")
        .refusing(
            TableDefinition::new(damaged.path().to_str().unwrap()),
            "cut.parquet",
        )
        .refusing(table.with_option("header", "perhaps"), "header")
        .check()
        .await
        .unwrap();
}

#[tokio::test]
async fn parquet_conforms() {
    check(&[parquet], true, false).await;
}

#[tokio::test]
async fn orc_conforms() {
    check(&[orc], true, true).await;
}

#[tokio::test]
async fn parquet_mixed_with_orc_conforms() {
    check(&[parquet, orc], true, false).await;
}

#[tokio::test]
async fn csv_conforms() {
    check(&[csv], true, false).await;
}

#[tokio::test]
async fn json_conforms() {
    check(&[json], false, true).await;
}

#[tokio::test]
async fn sink_conforms_in_every_format() {
    for format in ["parquet", "orc", "csv", "json"] {
        let (lake, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(3));
        let mut row = |id| {
            let keys = [
                rng.choice([Some(-1), Some(6), None]).unwrap().into(),
                rng.choice(["a/b", "NULL"]).unwrap().into(),
            ];
            Row([&stored_row(&mut rng, id, true).0[..], &keys].concat())
        };
        let table = TableDefinition::new(lake.path().join("new").to_str().unwrap())
            .with_format(format)
            .with_columns(stored_columns())
            .with_key("n", Some(DataType::Int32))
            .with_key("s", Some(DataType::Utf8));
        let subject = Subject::new(
            Connectors::new().with_sink::<TableSink<Folder>>(),
            table,
            (0..60).map(&mut row).collect(),
        );
        subject
            .with_trials(100)
            .with_seed(1)
            .check_writes()
            .await
            .unwrap();
    }
}
