//! History on S3, and the log on a local disk.

use crate::minio::{Minio, rows};
use crate::process::finish;

const CREATE: &str = "CREATE EXTERNAL TABLE t (id BIGINT, k VARCHAR) STORED AS LIVE PARTITIONED BY (k) LOCATION 's3://lake/t/'";
const IDS: &str = "SELECT id FROM 's3://lake/t/' ORDER BY id";

#[test]
fn history_on_s3_outlives_a_lost_disk() {
    let minio = Minio::start();
    let errors = |arguments: &[&str]| finish(minio.run(arguments).spawn().unwrap()).2;
    assert!(errors(&["sql", CREATE]).contains("Set the option log"));
    minio.rows(&format!(
        "{CREATE} OPTIONS ('log' 'fresh'); INSERT INTO t VALUES (1, 'a/b'), (2, 'é')"
    ));
    minio.fail("PUT /lake/t/_delta_log", 500, 2);
    assert!(errors(&["tier", "s3://lake/t"]).contains("Tiered 2 rows"));

    minio.requests();
    minio.rows("INSERT INTO t VALUES (3, 'é')");
    assert!(
        minio
            .requests()
            .iter()
            .all(|request| !request.starts_with("PUT")),
        "an append writes only to the log"
    );
    assert_eq!(minio.rows(IDS), "1; 2; 3");

    std::fs::remove_dir_all(minio.lake.path("fresh")).unwrap();
    assert!(errors(&["sql", IDS]).contains("history_only"));
    assert_eq!(
        rows(minio.command(IDS).args(["--option", "history_only=true"])),
        "1; 2"
    );
    assert!(
        errors(&["check", "t", "--reset-log"])
            .contains("t is sound: 0 rows in the log, and 2 rows")
    );
    minio.rows("INSERT INTO t VALUES (4, 'é'); DELETE FROM t WHERE k = 'a/b'");
    assert!(
        errors(&["compact", "t", "--option", "retention=0"])
            .contains("Merged 2 files into 1. Removed 3 files")
    );
    assert_eq!(minio.rows(IDS), "2; 4");
}
