//! After `DELETE` and `VACUUM … RETAIN 0 HOURS`, no file has the values.

use super::{ALL, FIRST, KINDS, table};
use crate::lake::Lake;

/// The files of `t` whose names or content have the word, once Parquet is decoded.
fn holders(lake: &Lake) -> String {
    lake.python(
        "import fastavro, pathlib, pyarrow.parquet
def text(path):
    decoded = pyarrow.parquet.ParquetFile(path).read().to_pylist() if path.suffix == '.parquet' else ''
    decoded = list(fastavro.reader(path.open('rb'))) if path.suffix == '.avro' else decoded
    return f'{path} {path.read_bytes()} {decoded}'
print(*(path for path in pathlib.Path('t').rglob('*') if 'secret' in (text(path) if path.is_file() else str(path))))",
    )
}

#[test]
fn no_file_has_a_deleted_or_overwritten_value() {
    for kind in KINDS {
        let mut lake = table(kind);
        lake.rows("INSERT INTO t VALUES (5, 'a secret', 'y'), (6, 'z', 'y'), (7, 'g', 'secret'); UPDATE t SET v = 'z secret' WHERE id = 1");
        if kind != "PARQUET" {
            lake.rows("OPTIMIZE t");
        }
        lake.rows("INSERT INTO t VALUES (8, 'secret too', 'x')");
        assert_ne!(holders(&lake), "");
        lake.rows("DELETE FROM t WHERE id > 4; UPDATE t SET v = 'a' WHERE id = 1");
        if kind != "PARQUET" {
            lake.rows("VACUUM t RETAIN 0 HOURS");
            assert_eq!(lake.as_others_read("id, v, k"), FIRST, "{kind}");
        }
        assert_eq!(
            (holders(&lake), lake.rows(ALL)),
            (String::new(), FIRST.to_owned()),
            "{kind}"
        );
        lake.rows("INSERT INTO t VALUES (9, 'i', 'x'); DELETE FROM t WHERE id < 4");
        assert_eq!(lake.rows(ALL), "4|∅|y; 9|i|x", "{kind}");
    }
}

#[test]
fn erased_version_is_an_error_and_never_fewer_rows() {
    let mut lake = table("DELTA");
    lake.rows("DELETE FROM t WHERE k = 'x'; VACUUM t RETAIN 0 HOURS");
    lake.refuses(
        "SELECT id FROM t VERSION AS OF 1 WHERE k = 'x'",
        &["erased", "later version"],
    );
    assert_eq!(
        lake.rows("SELECT id FROM t VERSION AS OF 2 ORDER BY id"),
        "3; 4"
    );
}

#[test]
fn dropped_column_is_erased_too() {
    let mut lake = table("DELTA");
    lake.rows(
        "UPDATE t SET v = 'secret' WHERE id = 1; ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name');
         ALTER TABLE t DROP COLUMN v",
    );
    let listed = lake
        .rows("VACUUM t RETAIN 0 HOURS DRY RUN")
        .split("; ")
        .count();
    assert_eq!(
        lake.says("VACUUM t RETAIN 0 HOURS"),
        format!("Removed {listed} files from t.")
    );
    assert_eq!(
        (holders(&lake), lake.rows("SELECT count(*) FROM t")),
        (String::new(), "4".into())
    );
}

#[test]
fn dropped_column_is_erased_from_iceberg_s_files_and_manifests() {
    let mut lake = table("ICEBERG");
    lake.rows("UPDATE t SET v = 'secret' WHERE id = 1; ALTER TABLE t DROP COLUMN v; ALTER TABLE t ADD COLUMN v VARCHAR; VACUUM t RETAIN 0 HOURS");
    assert_eq!(
        (
            holders(&lake),
            lake.rows("SELECT count(*), count(v) FROM t")
        ),
        (String::new(), "4|0".into())
    );
}

#[test]
fn file_whose_commit_another_tool_has_cleaned_up_is_erased() {
    let mut lake = Lake::new();
    lake.python(
        "import deltalake, pyarrow
rows = pyarrow.table({'id': [1, 2], 'v': ['secret', 'a']})
deltalake.write_deltalake('t', rows, configuration={'delta.logRetentionDuration': 'interval 0 seconds'})
table = deltalake.DeltaTable('t')
table.update({'id': '3'}, predicate='id = 2')
deltalake.write_deltalake(table, rows.slice(1), mode='append')
table.create_checkpoint()
table.cleanup_metadata()",
    );
    lake.rows("DELETE FROM '@t/' WHERE id = 1; VACUUM '@t/' RETAIN 0 HOURS");
    assert_eq!(holders(&lake), "");
}

#[test]
fn sidecar_of_an_old_checkpoint_is_erased() {
    let mut lake = table("DELTA");
    lake.rows("INSERT INTO t VALUES (5, 'secret', 'y')");
    lake.python(
        "import json, pathlib, pyarrow, pyarrow.parquet
log = pathlib.Path('t/_delta_log')
commits = sorted(log.glob('*.json'))
actions = [json.loads(line) for commit in commits for line in commit.open()]
fields = {'path': pyarrow.string(), 'partitionValues': pyarrow.map_(pyarrow.string(), pyarrow.string()),
    'size': pyarrow.int64(), 'modificationTime': pyarrow.int64(), 'dataChange': pyarrow.bool_(), 'stats': pyarrow.string()}
adds = pyarrow.array([action['add'] for action in actions if 'add' in action], pyarrow.struct(fields))
(log / '_sidecars').mkdir()
pyarrow.parquet.write_table(pyarrow.table({'add': adds}), side := log / '_sidecars/a.parquet')
kept = [action for action in actions if 'protocol' in action or 'metaData' in action]
kept.append({'sidecar': {'path': side.name, 'sizeInBytes': side.stat().st_size, 'modificationTime': 0}})
(log / f'{commits[-1].stem}.checkpoint.1.json').write_text('\\n'.join(map(json.dumps, kept)))",
    );
    assert!(holders(&lake).contains("_sidecars"));
    lake.write("t/_delta_log/_sidecars/unnamed", "");
    lake.write(
        "t/_delta_log/00000000000000000000.checkpoint.1.json",
        r#"{"sidecar": {"path": "gone.parquet", "sizeInBytes": 99}}"#,
    );
    let said = lake.says("DELETE FROM t WHERE id = 5; VACUUM t RETAIN 0 HOURS");
    assert!(said.contains("_sidecars/unnamed stays"), "{said}");
    assert_eq!(
        (holders(&lake), lake.rows(ALL)),
        (String::new(), FIRST.to_owned())
    );
}

#[test]
fn what_another_tool_has_dropped_is_erased() {
    for (kind, value, gone) in [
        ("VARCHAR", "'secret'", "c"),
        ("STRUCT<a INT, b VARCHAR>", "{a: 1, b: 'secret'}", "c.b"),
        (
            "STRUCT<a INT, b VARCHAR>[]",
            "[{a: 1, b: 'secret'}]",
            "c.element.b",
        ),
    ] {
        let mut lake = table("DELTA");
        lake.rows(&format!("ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name');
         ALTER TABLE t ADD COLUMN c {kind}; UPDATE t SET c = {value}; ALTER TABLE t DROP COLUMN {gone}"));
        lake.python(
            "import pathlib
last = max(pathlib.Path('t/_delta_log').glob('*.json'))
last.write_text(last.read_text().replace('lakehead.droppedColumns', 'theirs'))",
        );
        lake.says("VACUUM t RETAIN 0 HOURS");
        assert_eq!(
            (holders(&lake), lake.rows(ALL)),
            (String::new(), FIRST.to_owned()),
            "{gone}"
        );
    }
}

#[test]
fn vector_that_a_crash_has_left_is_removed_once_it_is_old() {
    let mut lake = table(super::VECTORS);
    lake.rows("DELETE FROM t WHERE id = 1");
    let vectors = |lake: &Lake| {
        lake.files("t")
            .iter()
            .filter(|path| path.ends_with(".bin"))
            .count()
    };
    lake.write(
        "t/deletion_vector_1a4e4ead-6000-0000-8000-000000000000.bin",
        "left in 2021",
    );
    lake.write(
        "t/deletion_vector_1a4e4ead-f000-0000-8000-000000000000.bin",
        "of a writer that runs",
    );
    lake.rows("VACUUM t");
    assert_eq!(
        (vectors(&lake), lake.rows("SELECT count(*) FROM t")),
        (2, "3".to_owned())
    );
}
