//! deltalake writes to history, and Lakehead stays right.

use std::fs;

use super::handle::{open, rows};
use super::{IDS, half_tiered};
use crate::lake::Lake;

fn deltalake(lake: &Lake, script: &str) -> String {
    lake.python(&format!(
        "import polars, pyarrow
from deltalake import DeltaTable, write_deltalake
table = DeltaTable('t')
{script}"
    ))
}

#[test]
fn append_delete_optimize_and_checkpoint_leave_both_sides_right() {
    let mut lake = half_tiered();
    let (runtime, table) = open(&lake);
    runtime.block_on(table.append(rows([5]))).unwrap();
    deltalake(
        &lake,
        "for id in 10, 11:
    write_deltalake(table, pyarrow.table({'id': [id, id + 10], 'k': ['a', 'b']}), mode='append')
table.delete('id = 20 OR id = 1')
table.optimize.compact()
table.create_checkpoint()",
    );
    assert_eq!(lake.rows(IDS), "2; 3; 4; 5; 10; 11; 21");
    runtime
        .block_on(async {
            table
                .append(rows([6]))
                .await
                .and(table.tier().await)
                .and(table.compact().await)
        })
        .unwrap();
    lake.rows("DELETE FROM t WHERE k = 'c'");
    let theirs = deltalake(
        &lake,
        "for ids in table.to_pyarrow_table()['id'].to_pylist(), polars.read_delta('t')['id']:
    print(*sorted(ids), sep='; ')",
    );
    let ours = lake.rows(IDS);
    assert_eq!(
        (ours.as_str(), theirs),
        ("2; 3; 5; 6; 10; 11; 21", format!("{ours}\n{ours}"))
    );
}

#[test]
fn a_restore_past_the_tiered_offset_stops_everything_until_it_is_undone_or_accepted() {
    let mut lake = half_tiered();
    deltalake(&lake, "table.delete('id = 1'); table.restore(1)");
    assert_eq!(
        lake.rows(IDS),
        "1; 2; 3; 4",
        "that restore took back only another writer's change"
    );
    deltalake(&lake, "table.restore(0)");
    lake.refuses(
        IDS,
        &[
            "RESTORE in version 4",
            "restoring version 3",
            "--accept-history",
        ],
    );
    lake.fails(
        &["compact", "t", "--option", "retention=0"],
        &["tiered offset"],
    );
    deltalake(&lake, "table.restore(3)");
    assert_eq!(lake.rows(IDS), "1; 2; 3; 4");
    deltalake(&lake, "table.restore(0)");
    lake.run(&["check", "t", "--accept-history"]);
    assert_eq!(lake.rows(IDS), "3; 4");
}

#[test]
fn an_expired_transaction_is_an_error_and_the_tiered_offset_can_be_put_back() {
    for (property, is_lost) in [
        ("delta.appendOnly': 'false", false),
        (
            "delta.setTransactionRetentionDuration': 'interval 1 millisecond",
            true,
        ),
    ] {
        let mut lake = half_tiered();
        deltalake(
            &lake,
            &format!(
                "table.alter.set_table_properties({{'{property}'}}); table.create_checkpoint()"
            ),
        );
        (0..2).for_each(|version| {
            fs::remove_file(lake.path(&format!("t/_delta_log/{version:020}.json"))).unwrap()
        });
        if is_lost {
            lake.refuses(IDS, &["expired", "--accept-history"]);
            lake.run(&["check", "t", "--accept-history"]);
        }
        assert_eq!(lake.rows(IDS), "1; 2; 3; 4");
    }
}

#[test]
fn rules_that_another_writer_adds_are_kept_or_refused() {
    let mut lake = half_tiered();
    deltalake(&lake, "table.alter.add_constraint({'small': 'id < 10'})");
    lake.refuses(
        "INSERT INTO t VALUES (11, 'a')",
        &["breaks the constraint small"],
    );
    assert_eq!(lake.rows(IDS), "1; 2; 3; 4");
    deltalake(&lake, "table.alter.add_constraint({'tiny': 'id < 3'})");
    lake.fails(
        &["tier", "t"],
        &["breaks the constraint tiny", "stays in the log"],
    );
    deltalake(&lake, "table.alter.drop_constraint('tiny')");
    assert_eq!(lake.run(&["tier", "t"]), "Tiered 2 rows into 2 files.");
    deltalake(
        &lake,
        "table.alter.set_table_properties({'delta.appendOnly': 'true'})",
    );
    lake.refuses("DELETE FROM t", &["delta.appendOnly"]);
}

#[test]
fn a_column_that_another_writer_drops_is_not_lost_from_the_log() {
    let mut lake = half_tiered();
    deltalake(
        &lake,
        "write_deltalake(table, pyarrow.table({'n': [7], 'k': ['a']}), mode='overwrite', schema_mode='overwrite')",
    );
    lake.refuses("FROM '@t/'", &["lost their column id", "--accept-history"]);
    lake.run(&["check", "t/", "--accept-history"]);
    assert_eq!(
        lake.rows("SELECT n, id FROM t ORDER BY id"),
        "∅|3; ∅|4; 7|∅"
    );
}

#[test]
fn repairs_commit_nothing_to_a_history_that_cannot_be_written() {
    let demand_row_tracking = |lake: &Lake, version: u64| {
        let protocol = r#"{"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["rowTracking"]}}"#;
        lake.write(&format!("t/_delta_log/{version:020}.json"), protocol);
    };
    let lake = half_tiered();
    deltalake(&lake, "table.restore(0)");
    demand_row_tracking(&lake, 3);
    lake.fails(&["check", "t", "--accept-history"], &["rowTracking"]);

    let lake = half_tiered();
    demand_row_tracking(&lake, 2);
    fs::remove_dir_all(lake.path("t/_lakehead/log")).unwrap();
    lake.fails(&["check", "t", "--reset-log"], &["rowTracking"]);
}

#[test]
fn a_type_that_would_be_written_back_as_another_is_refused() {
    let mut lake = half_tiered();
    lake.python(
        "import json
actions = map(json.loads, open('t/_delta_log/00000000000000000000.json'))
metadata = next(it['metaData'] for it in actions if 'metaData' in it)
schema = json.loads(metadata['schemaString'])
schema['fields'].append({'name': 'v', 'type': 'variant', 'nullable': True, 'metadata': {}})
metadata['schemaString'] = json.dumps(schema)
features = {it: ['variantType'] for it in ('readerFeatures', 'writerFeatures')}
with open('t/_delta_log/00000000000000000002.json', 'w') as commit:
    print(json.dumps({'protocol': {'minReaderVersion': 3, 'minWriterVersion': 7, **features}}), file=commit)
    print(json.dumps({'metaData': metadata}), file=commit)",
    );
    lake.fails(&["tier", "t"], &["the type variant"]);
    assert_eq!(lake.rows(IDS), "1; 2; 3; 4");
}

#[test]
fn a_raised_protocol_lists_column_mapping_for_both_sides_or_neither() {
    for (reader, writer, mentions) in [(2, 2, 0), (1, 5, 2)] {
        let mut lake = half_tiered();
        let commit = |version: u64| format!("t/_delta_log/{version:020}.json");
        let protocol = serde_json::json!({"protocol": {"minReaderVersion": reader, "minWriterVersion": writer}});
        lake.write(&commit(2), format!("{protocol}\n"));
        lake.rows("ALTER TABLE t ADD COLUMN seen TIMESTAMP");
        let raised = fs::read_to_string(lake.path(&commit(3))).unwrap();
        assert_eq!(raised.matches("columnMapping").count(), mentions);
        assert_eq!(lake.rows(IDS), "1; 2; 3; 4");
    }
}

#[test]
fn replaced_files_stay_for_as_long_as_the_table_asks() {
    let lake = half_tiered();
    deltalake(
        &lake,
        "table.alter.set_table_properties({'delta.deletedFileRetentionDuration': 'interval 7 days'})",
    );
    lake.run(&["tier", "t"]);
    lake.run(&["compact", "t", "--option", "retention=0"]);
    assert_eq!(lake.files("t/k=b").len(), 3);
}

#[test]
fn rows_from_before_a_new_column_are_null_in_it() {
    let mut lake = half_tiered();
    let (runtime, table) = open(&lake);
    lake.rows("ALTER TABLE '@t/' ADD COLUMN n INT");
    for id in [5, 6] {
        runtime.block_on(table.append(rows([id]))).unwrap();
        runtime.block_on(table.tier()).unwrap();
    }
    assert_eq!(
        lake.rows("SELECT id, n FROM '@t/' WHERE id > 4 ORDER BY id"),
        "5|∅; 6|∅"
    );
}
