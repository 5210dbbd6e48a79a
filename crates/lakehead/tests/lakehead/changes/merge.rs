//! `MERGE`.

use super::{ALL, FIRST, KINDS, table};

const SOURCE: &str = "(VALUES (1, 'one', 'z', false), (2, '', '', true), (5, 'five', 'x', false)) AS s(id, v, k, gone)";

#[test]
fn every_kind_of_clause_applies_in_every_kind_of_table() {
    for kind in KINDS {
        let mut lake = table(kind);
        let said = lake.says(&format!(
            "MERGE INTO t USING {SOURCE} ON t.id = s.id
             WHEN MATCHED AND s.gone THEN DELETE WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *
             WHEN NOT MATCHED BY SOURCE AND v IS NULL THEN DELETE WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = v || '!'"
        ));
        assert_eq!(
            said,
            "Merged into t: inserted 1 row, updated 2 rows and deleted 2 rows."
        );
        assert_eq!(lake.rows(ALL), "1|one|z; 3|c!|y; 5|five|x", "{kind}");
    }
}

#[test]
fn value_is_computed_only_for_the_rows_of_its_clause() {
    let mut lake = table("DELTA");
    lake.rows(&format!(
        "MERGE INTO t a USING {SOURCE} ON a.id = s.id WHEN MATCHED AND s.id = 2 THEN DO NOTHING
         WHEN MATCHED THEN UPDATE SET v = 10 / (s.id - 2) WHEN NOT MATCHED THEN INSERT (id, k) VALUES (10 / (id - 1), k)"
    ));
    assert_eq!(
        lake.rows("SELECT * FROM t WHERE id < 3 ORDER BY id, v"),
        "1|-10|x; 2|b|x; 2|∅|x"
    );
}

#[test]
fn source_may_be_a_path_or_the_table_itself_and_lack_columns() {
    let mut lake = table("LIVE");
    lake.write("fixes.csv", "ID,V\n4,d\n6,f\n");
    lake.rows("MERGE INTO t USING '@fixes.csv' ON t.id = fixes.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *");
    lake.rows("MERGE INTO '@t/' AS t USING t AS s ON t.id = s.id + 5 WHEN MATCHED THEN UPDATE SET k = s.k");
    assert_eq!(lake.rows(ALL), "1|a|x; 2|b|x; 3|c|y; 4|d|y; 6|f|x");
}

#[test]
fn mistakes_change_nothing() {
    for kind in KINDS {
        let mut lake = table(kind);
        let merge = |clauses: &str| {
            format!(
                "MERGE INTO t USING (VALUES (2, 'p'), (2, 'q'), (9, 'r')) AS s(id, v) ON t.id = s.id {clauses}"
            )
        };
        lake.refuses(
            &merge("WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"),
            &["more than one source row", "id = 2"],
        );
        lake.refuses(
            &merge("WHEN MATCHED THEN DELETE"),
            &["more than one source row"],
        );
        lake.refuses(
            &merge("WHEN NOT MATCHED THEN INSERT VALUES (1)"),
            &["1 value", "id, v, k"],
        );
        lake.refuses(
            &merge("WHEN MATCHED AND random() < 1 THEN DELETE"),
            &["may differ"],
        );
        lake.refuses(&merge("WHEN NOT MATCHED THEN DELETE"), &["INSERT"]);
        lake.refuses(
            &merge("WHEN NOT MATCHED THEN INSERT VALUES (s.id, t.v, 'x')"),
            &["column of t", "no row"],
        );
        lake.refuses(
            &merge("WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = s.v"),
            &["column of s", "no row"],
        );
        lake.refuses(&merge(""), &["WHEN MATCHED"]);
        assert_eq!(lake.rows(ALL), FIRST, "{kind}");
    }
}
