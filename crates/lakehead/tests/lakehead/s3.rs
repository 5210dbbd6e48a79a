use std::process::Command;

use lakehead::arrow::datatypes::{DataType, Field};
use lakehead::connector::{ReadContext, Row, TableDefinition};
use lakehead_testkit::Subject;

use crate::minio::{KEY, Minio, REGION, SECRET, rows};
use crate::process::finish;

const SMALL: &str =
    "COPY (SELECT value AS id, value % 2 AS k FROM range(4)) TO 's3://lake/t' PARTITIONED BY (k)";
const SUM: &str = "SELECT sum(id) FROM 's3://lake/t'";

#[track_caller]
fn refuses(command: &mut Command, naming: &str) {
    let (code, _, errors) = finish(command.spawn().unwrap());
    assert!(
        code == 1 && errors.contains(naming) && !errors.contains(SECRET),
        "{errors}"
    );
}

#[test]
fn folders_on_s3_conform_as_a_sink_and_a_source() {
    let minio = Minio::start();
    let options = [
        ("s3.endpoint", &*minio.endpoint),
        ("s3.region", REGION),
        ("s3.access_key_id", KEY),
        ("s3.secret_access_key", SECRET),
    ];
    let table = TableDefinition::new("s3a://lake/a b/t")
        .with_columns(vec![Field::new("id", DataType::Int64, true)])
        .with_key("k", Some(DataType::Utf8));
    let table = options.iter().fold(table, |table, (name, value)| {
        table.with_option(name, *value)
    });
    // Splits and writers lose their keys as bytes, and find them in the context.
    let cx = ReadContext::default().with_credentials(table.options.clone());
    let rows = (0..20).map(|id| {
        Row(vec![
            id.into(),
            [Some("a/b+c %20é"), Some("?#"), None][id as usize % 3].into(),
        ])
    });
    let subject = Subject::new(lakehead::connectors(), table.clone(), rows.collect())
        .with_context(cx.clone())
        .with_trials(40);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        subject.check_writes().await.unwrap();
        let table = lakehead::connectors().open(&table, &cx).await.unwrap();
        let mut splits = table
            .plan(&lakehead_planner::Query::new(vec![0]), &cx)
            .unwrap()
            .splits;
        let bytes = futures::TryStreamExt::try_next(&mut splits)
            .await
            .unwrap()
            .unwrap()
            .to_bytes()
            .unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(SECRET));
    });
}

#[test]
fn one_partition_of_three_keys_takes_few_requests_and_none_in_a_pruned_folder() {
    let minio = Minio::start();
    minio.rows("COPY (SELECT value AS id, value % 5 AS a, value % 4 AS b, value % 3 AS c FROM range(60)) TO 's3://lake/t' PARTITIONED BY (a, b, c)");
    minio.requests();
    assert_eq!(
        minio.rows(&format!("{SUM} WHERE a = 2 AND b = 3 AND c = 1")),
        "7"
    );
    let requests = minio.requests();
    assert!(requests.len() <= 11, "{requests:#?}");
    let lists_all = |request: &&String| {
        request.ends_with("prefix=t%2F")
            && !request.contains("delimiter")
            && !request.contains("max-keys=1")
    };
    assert_eq!(requests.iter().find(lists_all), None);
    // Beside the sample, which is the last folder, only the way to the partition is asked for.
    let paths: Vec<_> = requests
        .iter()
        .map(|request| request.replace("%3D", "=").replace("%2F", "/"))
        .collect();
    for path in paths
        .iter()
        .filter(|path| path.contains("a=") && !path.contains("a=4/"))
    {
        assert!(
            path.contains("a=2/") && path.contains("b=") == path.contains("b=3/"),
            "{path}"
        );
        assert_eq!(path.contains("c="), path.contains("c=1/"), "{path}");
    }

    // Below the last key that a condition names, one flat listing replaces the descent.
    assert_eq!(minio.rows(&format!("{SUM} WHERE a = 2")), "354");
    assert_eq!(
        minio
            .requests()
            .iter()
            .filter(|request| request.contains("list-type") && request.contains("a%3D2"))
            .count(),
        1
    );
}

#[test]
fn folders_that_are_unlike_the_sampled_ones_are_found() {
    let minio = Minio::start();
    for (folder, id) in [
        ("a%3D1/b%3D07/c%3Dx", 1),
        ("a%3D1/b%3D8/c%3Dy", 2),
        ("a%3D2/b%3D7/c%3Dz", 4),
        ("a%3D9/b%3D7/c%3Dx", 8),
    ] {
        assert!(minio.put(&format!("lake/t/{folder}/a.csv"), &format!("id\n{id}\n")));
    }
    for (condition, sum) in [
        ("a = 1 AND b = 7 AND c = 'x'", "1"),
        ("a < 3 AND b = 7", "5"),
        ("a < 3 AND c >= 'x'", "7"),
    ] {
        assert_eq!(minio.rows(&format!("{SUM} WHERE {condition}")), sum);
    }
}

#[test]
fn listing_of_more_than_a_page_is_whole() {
    let minio = Minio::start();
    assert!(
        minio.put("lake/t/k%3D1/", "")
            && minio.put("lake/t/k%3D1/[1-1010].csv", "id\n1\n")
            && minio.put("lake/t/k%3D[0-2]/a.csv", "id\n1\n")
    );
    assert_eq!(minio.rows(SUM), "1013");
    assert_eq!(
        minio.rows("SELECT count(*) FROM 's3://lake/t/*/a.csv', 's3://lake/t/k=0/a.csv'"),
        "3"
    );
}

#[test]
fn large_file_goes_up_in_parts_and_comes_down_in_few_ranges() {
    let minio = Minio::start();
    for format in ["parquet", "orc"] {
        let rows = "SELECT value AS a, value + 1 AS b, value + 2 AS c, repeat(md5(CAST(value AS VARCHAR)), 30) AS pad FROM range(20000)";
        minio.rows(&format!(
            "COPY ({rows}) TO 's3://lake/{format}/' STORED AS {format} OPTIONS (compression none)"
        ));
        assert!(
            minio
                .requests()
                .iter()
                .any(|request| request.contains("partNumber=2"))
        );
        assert_eq!(
            minio.rows(&format!(
                "SELECT sum(c - b + b - a) FROM 's3://lake/{format}/'"
            )),
            "40000"
        );
        let reads: Vec<_> = minio
            .requests()
            .into_iter()
            .filter(|request| request.ends_with(&format!(".{format}")))
            .collect();
        assert!(reads.len() <= 6, "{reads:#?}");
    }
}

#[test]
fn files_are_deleted_in_batches() {
    let minio = Minio::start();
    let rows = "SELECT value AS id, value AS k FROM range(30)";
    minio.rows(&format!(
        "COPY ({rows}) TO 's3://lake/t' PARTITIONED BY (k)"
    ));
    minio.rows("INSERT OVERWRITE 's3://lake/t' SELECT value + 1, value FROM range(30)");
    let mut deletes = minio.requests();
    deletes.retain(|request| request.contains("?delete"));
    assert!((1..10).contains(&deletes.len()), "{deletes:#?}");
    assert_eq!(minio.rows(SUM), "465");
}

#[test]
fn throttled_request_is_retried_and_a_failed_write_changes_nothing() {
    let minio = Minio::start();
    minio.fail("", 503, 3);
    minio.rows(SMALL);
    for step in [
        "PUT /lake/t/_lakehead/staging",
        "PUT /lake/t/_lakehead/commits",
    ] {
        minio.fail(step, 403, 1);
        refuses(
            &mut minio.command("INSERT OVERWRITE 's3://lake/t' VALUES (10, 0), (20, 1)"),
            "denied",
        );
        assert_eq!(minio.rows(SUM), "6");
    }
    minio.fail("PUT /lake/t/k", 403, usize::MAX);
    assert_eq!(
        minio.rows(&format!(
            "INSERT OVERWRITE 's3://lake/t' VALUES (10, 0), (20, 1); {SUM}"
        )),
        "30"
    );
}

#[test]
fn conditional_write_that_clashes_is_retried_and_not_taken_for_a_rival() {
    let minio = Minio::start();
    minio.fail("PUT /lake/t/_lakehead/commits", 409, 2);
    minio.rows(SMALL);
    minio.fail("PUT /lake/t/_lakehead/commits", 409, usize::MAX);
    refuses(
        &mut minio.command("INSERT INTO 's3://lake/t' VALUES (10, 0)"),
        "request to S3 failed",
    );
    assert_eq!(minio.rows(SUM), "6");
}

#[test]
fn an_upload_that_s3_found_too_slow_is_sent_again() {
    let minio = Minio::start();
    minio.fail("PUT /lake/t/_lakehead/staging", 400, 2);
    minio.rows(SMALL);
    assert_eq!(minio.rows(SUM), "6");
}

#[test]
fn racing_appends_on_s3_all_land() {
    let minio = Minio::start();
    minio.rows(SMALL);
    let writers = [(); 3].map(|()| {
        minio
            .command(&"INSERT INTO 's3://lake/t' VALUES (10, 5);".repeat(4))
            .spawn()
            .unwrap()
    });
    for (code, _, errors) in writers.map(finish) {
        assert_eq!(code, 0, "{errors}");
    }
    assert_eq!(minio.rows(SUM), "126");
}

#[test]
fn profiles_and_anonymous_buckets_are_followed() {
    let minio = Minio::start();
    minio.rows(SMALL);
    minio.lake.write(
        ".aws/credentials",
        format!("[work]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n"),
    );
    minio.lake.write(
        ".aws/config",
        format!(
            "[profile work]\nregion={REGION}\nendpoint_url={}\n",
            minio.endpoint
        ),
    );
    let mut by_profile = minio.command(SUM);
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"]
        .iter()
        .for_each(|variable| _ = by_profile.env_remove(variable));
    assert_eq!(rows(by_profile.env("AWS_PROFILE", "work")), "6");
    assert_eq!(
        rows(
            minio
                .command(SUM)
                .env("AWS_SECRET_ACCESS_KEY", "wrong")
                .arg("--option=s3.profile=work")
        ),
        "6"
    );

    let anonymous = || {
        let mut command = minio.command(SUM);
        command.arg("--option=s3.anonymous=true");
        command
    };
    refuses(&mut anonymous(), "access is denied");
    let policy = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*",
        "Action":["s3:GetObject","s3:ListBucket"],"Resource":["arn:aws:s3:::lake","arn:aws:s3:::lake/*"]}]}"#;
    assert!(minio.put("lake?policy=", policy));
    assert_eq!(rows(&mut anonymous()), "6");
}

#[test]
fn each_mistake_of_setup_says_what_it_is() {
    let minio = Minio::start();
    minio
        .lake
        .write(".aws/config", "[profile bare]\noutput=json\n");
    refuses(
        minio.command(SUM).arg("--option=s3.profile=bare"),
        "no S3 credentials",
    );
    refuses(
        minio.command(SUM).env("AWS_SECRET_ACCESS_KEY", "wrong"),
        "does not accept the credentials",
    );
    refuses(
        minio.command(SUM).env("AWS_REGION", "us-west-2"),
        "another region",
    );
    refuses(
        &mut minio.command("FROM 's3://nothing/t'"),
        "bucket does not exist",
    );
    refuses(
        &mut minio.command("FROM 's3://lake--eun1-az1--x-s3/t'"),
        "directory bucket",
    );
    refuses(&mut minio.command(SUM), "s3://lake/t does not exist");
    minio.fail("", 500, usize::MAX);
    refuses(&mut minio.command(SUM), "request to S3 failed");
}

#[test]
fn delta_table_is_read_from_s3() {
    let minio = Minio::start();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/checkpointed");
    for file in minio.lake.files(fixture) {
        assert!(minio.put(
            &format!("lake/a%20b/{}", file.replace('=', "%3D")),
            &format!("@{fixture}/{file}")
        ));
    }
    assert_eq!(minio.rows("FROM 's3://lake/a b' ORDER BY id"), "2,b; 3,c");
}

#[test]
fn partitions_of_one_table_may_lie_on_a_disk_and_in_two_buckets() {
    let minio = Minio::start();
    minio.lake.write("here/f.csv", "id\n1\n");
    assert!(
        minio.put("other", "")
            && minio.put("other/p/f.csv", "id\n20\n")
            && minio.put("lake/p/f.csv", "id\n300\n")
    );
    minio.rows(
        "CREATE EXTERNAL TABLE t (id INT) PARTITIONED BY (k INT) STORED AS CSV LOCATION 's3://lake/t' OPTIONS (partitions catalog);
         ALTER TABLE t ADD PARTITION (k = 1) LOCATION 'here' PARTITION (k = 2) LOCATION 's3://other/p' PARTITION (k = 3) LOCATION 's3a://lake/p'",
    );
    assert_eq!(minio.rows("SELECT sum(id) FROM t"), "321");
}

#[test]
fn a_partition_whose_value_has_a_line_separator_is_found_again() {
    let minio = Minio::start();
    minio.rows("COPY (SELECT 1 AS id, 'a' || chr(133) || chr(8232) AS k) TO 's3://lake/t/' PARTITIONED BY (k)");
    assert_eq!(
        minio.rows("SELECT id, length(k) FROM 's3://lake/t/'"),
        minio.rows("SELECT 1 AS id, 3 AS n")
    );
}
