use lakehead::connector::{Counter, Row, TableDefinition, Value};
use lakehead_testkit::Subject;
use serde_json::{Value as Json, json};

use crate::lake::Lake;

fn field(name: &str, delta_type: impl Into<Json>) -> Json {
    json!({"name": name, "type": delta_type.into(), "nullable": true, "metadata": {}})
}

fn mapped(mut field: Json, id: i32, physical: &str) -> Json {
    field["metadata"] =
        json!({"delta.columnMapping.id": id, "delta.columnMapping.physicalName": physical});
    field
}

fn structure(fields: &[Json]) -> Json {
    json!({"type": "struct", "fields": fields})
}

/// The actions that create a table.
fn table(fields: &[Json], keys: &[&str], features: &[&str], configuration: Json) -> Vec<Json> {
    let protocol = json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features});
    let metadata = json!({"id": "t", "format": {"provider": "parquet", "options": {}}, "schemaString": structure(fields).to_string(),
        "partitionColumns": keys, "configuration": configuration});
    vec![json!({"protocol": protocol}), json!({"metaData": metadata})]
}

/// Writes a data file, and returns the action that adds it.
fn add(lake: &mut Lake, name: &str, query: &str, partition: Json, statistics: Json) -> Json {
    let small_row_groups =
        parquet::file::properties::WriterProperties::builder().set_max_row_group_row_count(Some(4));
    lake.parquet_with(&format!("t/{name}"), query, small_row_groups.build());
    let size = lake.path(&format!("t/{name}")).metadata().unwrap().len();
    json!({"add": {"path": name.replace('%', "%25").replace(' ', "%20"), "size": size, "partitionValues": partition,
        "stats": statistics.to_string(), "modificationTime": 0, "dataChange": true}})
}

fn commit(lake: &Lake, version: usize, actions: &[Json]) {
    lake.write(
        &format!("t/_delta_log/{version:020}.json"),
        actions
            .iter()
            .map(|action| format!("{action}\n"))
            .collect::<String>(),
    );
}

/// An inline deletion vector: a portable roaring bitmap with one array container, in Z85.
fn deletion_vector(rows: &[u16]) -> Json {
    const DIGITS: &[u8] =
        b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
    let header = [
        1681511377,
        1,
        0,
        0,
        12346,
        1,
        (rows.len() as u32 - 1) << 16,
        16,
    ];
    let bytes: Vec<_> = header
        .into_iter()
        .flat_map(u32::to_le_bytes)
        .chain(rows.iter().flat_map(|row| row.to_le_bytes()))
        .collect();
    let words = bytes
        .as_chunks()
        .0
        .iter()
        .map(|word| u32::from_be_bytes(*word));
    let text: String = words
        .flat_map(|word| {
            (0..5)
                .rev()
                .map(move |power| DIGITS[(word / 85_u32.pow(power) % 85) as usize] as char)
        })
        .collect();
    json!({"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": bytes.len(), "cardinality": rows.len()})
}

const DELETED: [u16; 6] = [0, 4, 5, 6, 7, 9];

/// Three files of ten ids each, with renamed columns and rows deleted from the second.
fn lake() -> Lake {
    let mut lake = Lake::new();
    let nested = structure(&[mapped(field("double", "long"), 4, "col-4")]);
    let fields = [
        mapped(field("k", "string"), 1, "col-1"),
        mapped(field("id", "long"), 2, "col-2"),
        mapped(field("more", nested), 3, "col-3"),
    ];
    let mut actions = table(
        &fields,
        &["k"],
        &["columnMapping", "deletionVectors"],
        json!({"delta.columnMapping.mode": "name"}),
    );
    for (first, key) in [(0, "a b%"), (10, "a b%"), (20, ""), (90, "gone")] {
        let query = format!(
            r#"SELECT value AS "col-2", named_struct('col-4', value * 2) AS "col-3" FROM range({first}, {first} + 10)"#
        );
        let statistics = json!({"numRecords": 10, "minValues": {"col-2": first}, "maxValues": {"col-2": first + 9}, "nullCount": {"col-2": 0}});
        actions.push(add(
            &mut lake,
            &format!("{key}{first}.parquet"),
            &query,
            json!({"col-1": key}),
            statistics,
        ));
    }
    actions[3]["add"]["deletionVector"] = deletion_vector(&DELETED);
    commit(&lake, 0, &actions);
    commit(
        &lake,
        1,
        &[json!({"remove": {"path": "gone90.parquet", "dataChange": true}})],
    );
    lake
}

#[test]
fn delta_conforms_with_column_mapping_and_a_deletion_vector() {
    let lake = lake();
    let ids = (0..30).filter(|id| {
        !DELETED
            .iter()
            .any(|deleted| i32::from(*deleted) + 10 == *id)
    });
    let rows = ids.map(|id| {
        Row(vec![
            (id < 20).then_some("a b%").into(),
            id.into(),
            Value::Struct(vec![(id * 2).into()]),
        ])
    });
    let subject = Subject::new(
        lakehead::connectors(),
        TableDefinition::new(lake.root() + "t"),
        rows.collect(),
    )
    .refusing(
        TableDefinition::new(lake.root()).with_format("delta"),
        "no commit in _delta_log",
    );
    tokio::runtime::Runtime::new()
        .unwrap()
        .block_on(subject.check())
        .unwrap();
}

#[test]
fn files_are_skipped_by_partition_and_by_statistics_and_only_the_log_is_listed() {
    let mut lake = lake();
    assert_eq!(
        lake.rows("SELECT id, more.double FROM '@t' WHERE k IS NOT NULL AND id BETWEEN 13 AND 18"),
        "13|26; 18|36"
    );
    assert_eq!(
        (
            lake.count(Counter::PartitionsPruned),
            lake.count(Counter::FilesSkipped)
        ),
        (1, 1)
    );
    assert_eq!(
        (lake.opened(), lake.listed()),
        ("@t/a b%10.parquet".into(), "@t/_delta_log/".into())
    );
    assert_eq!(lake.rows("SELECT count(*) FROM '@t'"), "24");
}

#[test]
fn maxima_that_writers_cut_short_rule_nothing_out_wrongly() {
    let mut lake = Lake::new();
    let mut actions = table(
        &[field("ts", "timestamp"), field("s", "string")],
        &[],
        &[],
        json!({}),
    );
    let bounds = json!({"ts": "2024-01-01T00:00:00.080Z", "s": "abc"});
    let query = "SELECT TIMESTAMPTZ '2024-01-01 00:00:00.080999Z' AS ts, 'abcdef' AS s";
    actions.push(add(
        &mut lake,
        "f.parquet",
        query,
        json!({}),
        json!({"numRecords": 1, "minValues": bounds, "maxValues": bounds}),
    ));
    commit(&lake, 0, &actions);
    assert_eq!(
        lake.rows("SELECT s FROM '@t' WHERE ts > '2024-01-01 00:00:00.0809Z' AND s > 'abcd'"),
        "abcdef"
    );
    assert_eq!(
        lake.rows("SELECT s FROM '@t' WHERE ts > '2024-01-01 00:00:00.082Z'"),
        ""
    );
    assert_eq!(lake.count(Counter::FilesSkipped), 1);
}

#[test]
fn columns_are_matched_by_field_id_where_the_table_says_so() {
    use arrow::datatypes::{DataType, Field, Schema};
    let mut lake = Lake::new();
    let with_id = Field::new("before", DataType::Int64, true)
        .with_metadata([("PARQUET:field_id".into(), "7".into())].into());
    let batch =
        Row::to_columns(&[Row(vec![5.into()])], &Schema::new(vec![with_id]).into()).unwrap();
    let mut actions = table(
        &[mapped(field("id", "long"), 7, "col-7")],
        &[],
        &["columnMapping"],
        json!({"delta.columnMapping.mode": "id"}),
    );
    actions.push(add(
        &mut lake,
        "f.parquet",
        "SELECT 1",
        json!({}),
        json!({"numRecords": 1}),
    ));
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let bytes = writer.into_inner().unwrap();
    actions[2]["add"]["size"] = bytes.len().into();
    lake.write("t/f.parquet", bytes);
    commit(&lake, 0, &actions);
    assert_eq!(lake.rows("FROM '@t'"), "5");
}

#[test]
fn table_of_another_writer_is_read_through_its_checkpoint() {
    let table = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/checkpointed");
    assert_eq!(
        Lake::new().rows(&format!("FROM '{table}' ORDER BY id")),
        "2|b; 3|c"
    );
}

#[test]
fn feature_that_is_not_supported_is_refused_by_name() {
    let mut lake = Lake::new();
    commit(
        &lake,
        0,
        &table(&[field("id", "long")], &[], &["timeMachine"], json!({})),
    );
    lake.refuses("FROM '@t'", &["@t/", "timeMachine"]);
}

#[test]
fn delta_table_is_never_taken_for_plain_files() {
    let mut lake = lake();
    lake.write("t/k=1/f.csv", "id\n1\n");
    lake.refuses("FROM '@t/k=1'", &["Delta", "root folder"]);
    lake.refuses("FROM '@t/*.parquet'", &["Delta"]);
    lake.refuses(
        "COPY (SELECT 1 AS id) TO '@t' STORED AS PARQUET OPTIONS (mode 'append')",
        &["Delta"],
    );
}

#[test]
fn vanished_file_and_damaged_log_are_named() {
    let mut lake = lake();
    std::fs::remove_file(lake.path("t/20.parquet")).unwrap();
    lake.refuses("SELECT sum(id) FROM '@t'", &["@t/20.parquet", "gone"]);
    lake.write("t/_delta_log/00000000000000000002.json", "{\"add\": {\"pa");
    lake.refuses(
        "SELECT sum(id) FROM '@t'",
        &["@t/_delta_log/00000000000000000002.json", "Restore"],
    );
}
