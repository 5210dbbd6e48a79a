//! `table_changes` and `tail --changes`.

use super::{FEED, KEYED, KINDS, table};
use crate::lake::Lake;

/// The changes of one statement.
fn changes(lake: &mut Lake, statement: &str) -> String {
    lake.rows("DELETE FROM t WHERE false");
    let version = lake
        .rows("DESCRIBE HISTORY t LIMIT 1")
        .split('|')
        .next()
        .unwrap()
        .parse::<u64>()
        .unwrap();
    lake.rows(statement);
    lake.rows(&format!(
        "SELECT _change_type, id, v FROM table_changes('t', {}) ORDER BY id, 1 DESC",
        version + 1
    ))
}

#[test]
fn feed_has_just_the_rows_that_changed() {
    for kind in &KINDS[1..] {
        let lake = &mut table(kind);
        assert_eq!(
            changes(lake, "UPDATE t SET v = 'A' WHERE id = 1"),
            "update_preimage|1|a; update_postimage|1|A",
            "{kind}"
        );
        assert_eq!(
            changes(lake, "DELETE FROM t WHERE id = 3"),
            "delete|3|c",
            "{kind}"
        );
        let merge = "MERGE INTO t USING (VALUES (2, 'B'), (5, 'e')) AS s(id, v) ON t.id = s.id
                     WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";
        assert_eq!(
            changes(lake, merge),
            "update_preimage|2|b; update_postimage|2|B; insert|5|e",
            "{kind}"
        );
        assert_eq!(changes(lake, "OPTIMIZE t"), "", "{kind}");
        assert_eq!(
            changes(lake, "DELETE FROM t WHERE k = 'y'"),
            "delete|4|∅",
            "{kind}"
        );
        let net = "SELECT id, v FROM table_changes('@t/', 0) GROUP BY id, v
                   HAVING sum(CASE WHEN _change_type IN ('insert', 'update_postimage') THEN 1 ELSE -1 END) = 1 ORDER BY id";
        assert_eq!(lake.rows(net), "1|A; 2|B; 5|e", "{kind}");
    }
}

#[test]
fn deltalake_reads_the_change_files_and_lakehead_reads_its() {
    let lake = &mut table(FEED);
    lake.rows("UPDATE t SET v = 'A' WHERE id = 1; DELETE FROM t WHERE id = 3");
    let theirs = lake.python(
        "import deltalake, pyarrow
table = deltalake.DeltaTable('t')
table.update({'v': \"'B'\"}, predicate='id = 2')
rows = pyarrow.table(table.load_cdf(starting_version=3).read_all()).to_pylist()
print('; '.join(sorted('{_commit_version}|{_change_type}|{id}|{v}|{k}'.format(**row) for row in rows)))",
    );
    assert_eq!(lake.rows("SELECT _commit_version, _change_type, id, v, k FROM table_changes(t, 3, 5) ORDER BY 1, 2"), theirs);
    assert_eq!(theirs.matches(';').count(), 4);
}

#[test]
fn rewrite_by_another_tool_shows_only_its_changes() {
    let lake = &mut table("DELTA");
    lake.python("import deltalake; deltalake.DeltaTable('t').delete('id = 2')");
    assert_eq!(
        lake.rows("SELECT _change_type, id FROM table_changes('t', 2, 2)"),
        "delete|2"
    );
    assert_eq!(
        lake.rows("SELECT count(*) FROM table_changes('t', '2020-01-01', now())"),
        "5"
    );
    lake.refuses(
        "SELECT * FROM table_changes('t', 2, 1)",
        &["first must be from 0 to 1"],
    );
    lake.refuses("SELECT * FROM table_changes('t', 0, 9)", &["no version 9"]);
    lake.refuses("SELECT * FROM table_changes('t')", &["first version"]);
    lake.rows("VACUUM t RETAIN 0 HOURS");
    lake.refuses(
        "SELECT * FROM table_changes('t', 0)",
        &["version 1", "vacuum"],
    );
}

#[test]
fn tail_shows_changes_that_are_still_in_the_log() {
    let mut lake = table(KEYED);
    lake.rows("DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (1, 'A', 'z')");
    assert_eq!(
        lake.run(&["tail", "t", "--changes", "-n", "3", "--format", "csv"]),
        "_change_type,id,v,k\ndelete,2,b,x\nupdate_preimage,1,a,x\nupdate_postimage,1,A,z"
    );
    assert_eq!(
        lake.run(&["tail", "t", "--where", "id < 3", "--format", "csv"]),
        "id,v,k\n1,A,z"
    );
}
