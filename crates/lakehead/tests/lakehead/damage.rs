//! Whatever is cut, flipped or garbled gives rows or an error. `LAKEHEAD_FUZZ_ROUNDS` raises the
//! count of rounds. If one ends the process, its lake stays behind in the temporary folder.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use flate2::write::GzEncoder;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::lake::Lake;

/// 2³² − 2 at seven bits to a byte, which Thrift reads as 2³¹ − 1.
const HUGE: &[u8] = &[0xFE, 0xFF, 0xFF, 0xFF, 0x0F];
const SEGMENT: &str = "t/_lakehead/log/00000000000000000000.seg";
const CHECKPOINT: &str = "t/_delta_log/00000000000000000001.checkpoint.parquet";

/// Runs `round` for each seed. It tells whether Lakehead refused, as it must now and then.
fn fuzz(rounds: u64, mut round: impl FnMut(&mut Rng) -> bool) {
    let asked =
        std::env::var("LAKEHEAD_FUZZ_ROUNDS").map_or(0, |text| text.parse::<u64>().unwrap());
    let mut refused = 0;
    for seed in 0..rounds.max(asked) {
        let outcome = catch_unwind(AssertUnwindSafe(|| round(&mut Rng::with_seed(seed))));
        refused += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed} fails")));
    }
    assert!(refused > 0, "nothing was refused");
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Cuts `bytes` or changes a few, most often near an end, where headers and footers lie.
fn harm(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let length = bytes.len();
    let at = match rng.u8(..6) {
        0 => rng.usize(..length.min(64)),
        1 => length - 1 - rng.usize(..length.min(32)),
        2 | 3 => length - 1 - rng.usize(..length.min(600)),
        _ => rng.usize(..length),
    };
    match rng.u8(..10) {
        0 => bytes.truncate(at),
        1 => bytes[at] = rng.u8(..),
        2..=4 => {
            let count = HUGE.len().min(length - at);
            bytes[at..at + count].copy_from_slice(&HUGE[..count]);
        }
        _ => bytes[at] ^= 1u8 << rng.u8(..8),
    }
}

/// Reads `table` while the file `name` is damaged. An error must name the table, or a file in it.
fn is_refused(lake: &mut Lake, rng: &mut Rng, table: &str, name: &str) -> bool {
    let sound = fs::read(lake.path(name)).unwrap();
    let mut bytes = sound.clone();
    harm(rng, &mut bytes);
    lake.write(name, bytes);
    let error = lake.batches(&format!("SELECT * FROM '@{table}'")).err();
    lake.write(name, sound);
    if let Some(error) = &error {
        let place = format!("{}{table}", lake.root());
        assert!(error.to_string().contains(&place), "{name}: {error}");
    }
    error.is_some()
}

fn fuzz_files(lake: &mut Lake, names: &[&str]) {
    for name in names {
        assert_ne!(lake.rows(&format!("SELECT count(*) FROM '@{name}'")), "0");
    }
    fuzz(150, |rng| {
        let name = pick(rng, names);
        is_refused(lake, rng, name, name)
    });
}

fn fuzz_table(lake: &mut Lake, names: &[&str]) {
    assert_eq!(lake.rows("SELECT count(*) FROM '@t/'"), "2");
    fuzz(80, |rng| {
        let name = pick(rng, names);
        is_refused(lake, rng, "t/", name)
    });
}

/// `bytes`, with `new` for the last `old`.
fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = bytes
        .windows(old.len())
        .rposition(|window| window == old)
        .unwrap();
    [&bytes[..at], new, &bytes[at + old.len()..]].concat()
}

fn checkpointed() -> Lake {
    let lake = Lake::new();
    for name in [
        &CHECKPOINT[2..],
        "_delta_log/00000000000000000002.json",
        "_delta_log/_last_checkpoint",
        "k=b/part-00000-945aaf1c-7024-4b72-b0c2-c980c67a9e9f-c000.snappy.parquet",
        "k=c/part-00000-9522bf69-6f7b-41f2-8a8d-c9bf690d68f6-c000.snappy.parquet",
    ] {
        lake.fixture(&format!("t/{name}"), &format!("checkpointed/{name}"));
    }
    lake
}

/// A live table whose segment is one frame, without the zeros that follow it.
fn one_frame() -> Lake {
    let mut lake = Lake::new();
    lake.restart();
    lake.rows(
        "CREATE EXTERNAL TABLE t (id BIGINT, s VARCHAR, l ARRAY<INT>, k VARCHAR) \
         STORED AS LIVE PARTITIONED BY (k) LOCATION '@t/'",
    );
    lake.rows("INSERT INTO t VALUES (1, 'one', [1, 2], 'a'), (2, NULL, [3], 'b')");
    let segment = fs::read(lake.path(SEGMENT)).unwrap();
    let length = u32::from_le_bytes(segment[4..8].try_into().unwrap());
    lake.write(SEGMENT, &segment[..length as usize]);
    lake
}

#[test]
fn parquet_gives_rows_or_an_error_that_names_it() {
    const ROWS: &str =
        "SELECT value AS id, 'n' || value AS name, [value, 1] AS pair FROM range(60) ORDER BY 1";
    let mut lake = Lake::new();
    lake.parquet("plain.parquet", ROWS);
    let packed = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(30));
    lake.parquet_with("packed.parquet", ROWS, packed.build());
    // Without dictionaries, the second version stores numbers and text as differences.
    let deltas = WriterProperties::builder()
        .set_writer_version(WriterVersion::PARQUET_2_0)
        .set_dictionary_enabled(false);
    lake.parquet_with("deltas.parquet", ROWS, deltas.build());
    let names = ["plain.parquet", "packed.parquet", "deltas.parquet"];
    fuzz_files(&mut lake, &names);
}

#[test]
fn parquet_count_beyond_its_file_is_refused() {
    let mut lake = Lake::new();
    lake.parquet("sound.parquet", "SELECT value AS id FROM range(37)");
    let sound = fs::read(lake.path("sound.parquet")).unwrap();
    let end = sound.len() - 8;
    let footer = u32::from_le_bytes(sound[end..end + 4].try_into().unwrap()) as usize;
    // Each is a field's header and its old value. Thrift spells 37 as 0x4A.
    let cases: [(&[u8], Vec<u8>); 4] = [
        (b"schema\x15\x02", [&b"schema\x15"[..], HUGE].concat()),
        (
            b"\x16\x4A\x19\x1C",
            b"\x16\x4A\x19\xFC\xFF\xFF\xFF\xFF\x07".to_vec(),
        ),
        (b"\x16\x4A\x26\x08", b"\x16\x4B\x26\x08".to_vec()),
        (b"\x16\x4A\x26\x08", b"\x16\x42\x26\x08".to_vec()),
    ];
    for (old, new) in cases {
        let mut bytes = replaced(&sound[..end], old, &new);
        bytes.extend(((footer + new.len() - old.len()) as u32).to_le_bytes());
        bytes.extend_from_slice(b"PAR1");
        lake.write("f.parquet", bytes);
        lake.refuses(
            "SELECT count(*) FROM '@f.parquet'",
            &["@f.parquet", "its footer", "counts"],
        );
    }
}

#[test]
fn parquet_page_index_that_counts_too_much_is_left_out() {
    let mut lake = Lake::new();
    lake.parquet("f.parquet", "SELECT value AS id FROM range(37)");
    let mut bytes = fs::read(lake.path("f.parquet")).unwrap();
    // The list of one page, and the header of that page's offset.
    let is_index = |window: &[u8]| window == b"\x19\x1C\x16";
    let at = bytes.windows(3).position(is_index).unwrap() + 1;
    bytes[at..at + 6].copy_from_slice(b"\xFC\xFF\xFF\xFF\xFF\x07");
    lake.write("f.parquet", bytes);
    assert_eq!(lake.rows("SELECT id FROM '@f.parquet' WHERE id = 3"), "3");
}

#[test]
fn orc_gives_rows_or_an_error_that_names_it() {
    let mut lake = Lake::new();
    let names = [
        "stripes.orc",
        "far.orc",
        "nested-uncompressed.orc",
        "nested-snappy.orc",
        "nested-lz4.orc",
    ];
    for name in names {
        lake.fixture(name, name);
        lake.rows(&format!("SELECT * FROM '@{name}' LIMIT 1"));
    }
    fuzz_files(&mut lake, &names);
}

#[test]
fn orc_type_that_holds_itself_and_list_of_no_end_are_refused() {
    let mut lake = Lake::new();
    lake.fixture("f.orc", "nested-uncompressed.orc");
    let sound = fs::read(lake.path("f.orc")).unwrap();
    // The list's type, whose child is type 2, is given the root for a child.
    let cycle = replaced(&sound, b"\x08\x0A\x12\x01\x02", b"\x08\x0A\x12\x01\x00");
    lake.write("f.orc", cycle);
    lake.refuses("SELECT * FROM '@f.orc'", &["@f.orc", "footer is damaged"]);

    // The first run of lengths becomes one value of eight bytes, ten times over.
    let is_first_run = |window: &[u8]| window == b"\x00\x00\x42";
    let at = sound.windows(3).position(is_first_run).unwrap();
    let mut bytes = sound;
    bytes[at] = 0x3F;
    lake.write("f.orc", bytes);
    lake.refuses("SELECT * FROM '@f.orc'", &["@f.orc", "column list counts"]);
}

#[test]
fn text_gives_rows_or_an_error_that_names_it() {
    let mut lake = Lake::new();
    let csv = format!("id,name,price\n{}", "1,\"é,\"\"b\",2.5\n".repeat(20));
    let json = "{\"id\": 1, \"name\": \"\\u00e9\", \"l\": [{\"a\": 1.5}, null]}\n".repeat(20);
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(csv.as_bytes()).unwrap();
    lake.write("a.csv.gz", gzip.finish().unwrap());
    lake.write("b.json.zst", zstd::encode_all(json.as_bytes(), 1).unwrap());
    lake.write("c.csv", csv);
    lake.write("d.json", json);
    fuzz_files(&mut lake, &["a.csv.gz", "b.json.zst", "c.csv", "d.json"]);
}

#[test]
fn commit_record_gives_rows_or_an_error_that_names_its_table() {
    const NAME: &str = "t/_lakehead/commits/00000000000000000001.json";
    const RECORD: &str = r#"{"version":1,"id":"x","removed":["old.csv"],"streams":{"a":"b"},
        "added":[{"staged":"_lakehead/staging/1-a/0","path":"new.csv","size":7}]}"#;
    let mut lake = Lake::with(&[
        (NAME, RECORD),
        ("t/old.csv", "id\n0\n"),
        ("t/_lakehead/staging/1-a/0", "id\n1\n2\n"),
    ]);
    fuzz_table(&mut lake, &[NAME]);
}

#[test]
fn delta_log_gives_rows_or_an_error_that_names_its_table() {
    let names = [
        CHECKPOINT,
        "t/_delta_log/00000000000000000002.json",
        "t/_delta_log/_last_checkpoint",
    ];
    fuzz_table(&mut checkpointed(), &names);
}

#[test]
fn checkpoint_that_is_cut_short_is_named() {
    let mut lake = checkpointed();
    let sound = fs::read(lake.path(CHECKPOINT)).unwrap();
    lake.write(CHECKPOINT, &sound[..sound.len() / 2]);
    lake.refuses("SELECT * FROM '@t/'", &[CHECKPOINT, "Restore it"]);
}

#[test]
fn iceberg_metadata_gives_rows_or_an_error_that_names_its_file() {
    let mut lake = Lake::new();
    lake.rows(
        "CREATE TABLE t (id BIGINT, at DATE) STORED AS ICEBERG PARTITIONED BY (year(at)) LOCATION '@t/'
         TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');
         INSERT INTO t VALUES (1, '2026-01-01'), (2, '2026-01-02'), (3, NULL); VACUUM t RETAIN 0 HOURS; DELETE FROM t WHERE id = 1",
    );
    let (latest, files) = (
        fs::read_to_string(lake.path("t/metadata/version-hint.text")).unwrap(),
        fs::read_dir(lake.path("t/metadata")).unwrap(),
    );
    let files =
        BTreeSet::from_iter(files.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    let current =
        fs::read_to_string(lake.path(&format!("t/metadata/v{latest}.metadata.json"))).unwrap();
    let last_list = current.rsplit("manifest-list").next().unwrap();
    let manifests = files.iter().filter(|name| {
        name.ends_with(".avro") && (!name.starts_with("snap-") || last_list.contains(*name))
    });
    let mut names = Vec::from_iter(manifests.map(|name| format!("t/metadata/{name}")));
    assert_eq!(names.len(), 3);
    for name in &names {
        let sound = fs::read(lake.path(name)).unwrap();
        // With no block, it is still a whole file of Avro.
        let header = sound
            .windows(16)
            .position(|window| sound.ends_with(window))
            .unwrap()
            + 16;
        for length in [0, header, sound.len() - 1] {
            lake.write(name, &sound[..length]);
            lake.refuses("SELECT * FROM t", &[name, "Restore it"]);
        }
        fs::remove_file(lake.path(name)).unwrap();
        lake.refuses("SELECT * FROM t", &[name, "missing"]);
        lake.write(name, sound);
    }
    names.extend([
        format!("t/metadata/v{latest}.metadata.json"),
        "t/metadata/version-hint.text".to_owned(),
    ]);
    fuzz_table(&mut lake, &Vec::from_iter(names.iter().map(String::as_str)));
}

#[test]
fn live_table_gives_rows_or_an_error_that_names_it() {
    let names = [
        SEGMENT,
        "t/_lakehead/log/head",
        "t/_lakehead/log/log.json",
        "t/_delta_log/00000000000000000000.json",
    ];
    fuzz_table(&mut one_frame(), &names);
}

#[test]
fn garbled_frame_with_a_right_checksum_gives_rows_or_an_error() {
    let mut lake = one_frame();
    let sound = fs::read(lake.path(SEGMENT)).unwrap();
    let identity = fs::read(lake.path("t/_lakehead/log/log.json")).unwrap();
    let identity: serde_json::Value = serde_json::from_slice(&identity).unwrap();
    fuzz(150, |rng| {
        let mut body = sound[16..].to_vec();
        harm(rng, &mut body);
        body.resize(sound.len() - 16, 0);
        let rest = [&sound[4..16], &body[..]].concat();
        let mut sum = flate2::Crc::new();
        sum.update(identity["id"].as_str().unwrap().as_bytes());
        sum.update(&rest);
        lake.write(SEGMENT, [&sum.sum().to_le_bytes()[..], &rest[..]].concat());
        let Err(error) = lake.batches("SELECT * FROM '@t/'") else {
            return false;
        };
        let message = error.to_string();
        assert!(
            !message.contains("checksum") && !message.contains("panick"),
            "{message}"
        );
        true
    });
}

#[test]
fn any_name_of_a_folder_gives_every_row_or_an_error_that_names_it() {
    const PIECES: &str = "% %F %FF %00 %2F %25 é NULL __HIVE_DEFAULT_PARTITION__ - + . = 1 007 1e999 \
                          99999999999999999999 2026-01-01 2026-02-30 T25:00:00 true";
    let pieces: Vec<_> = PIECES.split(' ').collect();
    let mut lake = Lake::new();
    fuzz(100, |rng| {
        for file in 0..3 {
            let mut name = pick(rng, &["k=", "k=", "k=", "k=", "K=", "%6B=", "j="]).to_owned();
            for _ in 0..rng.u8(..3) {
                name.push_str(pick(rng, &pieces));
            }
            lake.write(&format!("t/{name}/{file}.csv"), "id\n1\n");
        }
        let outcome = lake.batches("SELECT * FROM '@t/'");
        fs::remove_dir_all(lake.path("t")).unwrap();
        match &outcome {
            Ok(batches) => assert_eq!(
                batches.iter().map(|batch| batch.num_rows()).sum::<usize>(),
                3
            ),
            Err(error) => assert!(error.to_string().contains(&lake.root()), "{error}"),
        }
        outcome.is_err()
    });
}

#[test]
fn garbled_statement_gives_a_result_or_an_error() {
    // A path is one word with what comes before it, so that nothing is written outside the lake.
    const STATEMENTS: [&str; 16] = [
        "CREATE OR REPLACE TEMP VIEW v ( a , b ) AS FROM read_csv ( [ '@t/k=1/a.csv' ] , header = true , filename = true )",
        "CREATE OR REPLACE TEMP TABLE m AS SELECT _file , * FROM t",
        "WITH x AS ( FROM t ) PIVOT x ON k , id IN ( 1 AS one ) USING sum ( id ) GROUP BY k ORDER BY 1",
        "UNPIVOT t ON id , k INTO NAME n VALUE x",
        "FROM ( SUMMARIZE t ) PIVOT ( count ( * ) FOR min IN ( '1' ) )",
        "FROM t a ASOF LEFT JOIN t b ON a . k = b . k AND a . id >= b . id",
        "SELECT from_json ( '[1]' -> '$[0]' , 'INT' ) , strftime ( epoch_ms ( id ) , '%-d' ) , date_diff ( 'day' , now ( ) , now ( ) ) FROM t",
        "SELECT arg_max ( id , k ) , mode ( k ) , quantile_disc ( id , [ 0.5 ] ) , time_bucket ( INTERVAL '1' DAY , now ( ) ) FROM t",
        "CREATE EXTERNAL TABLE IF NOT EXISTS u ( d DECIMAL ( 9 , 2 ) , s STRUCT < a : INT > , l ARRAY < INT > ) \
         PARTITIONED BY ( k STRING ) STORED AS PARQUET LOCATION'@u/'",
        "ALTER TABLE t ADD IF NOT EXISTS PARTITION ( k = 1 ) LOCATION'@t/k=1/'",
        "SHOW PARTITIONS t",
        "DESCRIBE t",
        "DROP TABLE IF EXISTS u",
        "SELECT id , count ( * ) FROM t WHERE k IN ( 1 , 2 ) GROUP BY 1 LIMIT 1",
        "INSERT OVERWRITE'@t/' PARTITION ( k = 2 ) SELECT 1",
        "COPY ( SELECT 1 AS a , 2 AS k ) TO'@c/' STORED AS CSV PARTITIONED BY ( k )",
    ];
    const ODD: &str = "é '' ' \" ` -1 0 99999999999999999999 ; -- /* $1 ? . NULL";
    let all = STATEMENTS.into_iter().chain([ODD, ODD]);
    let words: Vec<&str> = all.flat_map(|statement| statement.split(' ')).collect();
    let mut lake = Lake::with(&[("t/k=1/a.csv", "id\n1\n")]);
    lake.restart();
    lake.rows(
        "CREATE EXTERNAL TABLE t (id INT, k INT) STORED AS CSV PARTITIONED BY (k) LOCATION '@t/'",
    );
    fuzz(600, |rng| {
        let mut statement: Vec<&str> = pick(rng, &STATEMENTS).split(' ').collect();
        for _ in 0..rng.u8(1..3) {
            let at = rng.usize(..statement.len());
            match rng.u8(..4) {
                0 => statement.truncate(at + 1),
                1 => statement.insert(at, pick(rng, &words)),
                2 => statement[at] = pick(rng, &words),
                _ => statement[at] = "",
            }
        }
        let statement = statement.join(" ");
        let Err(error) = lake.batches(&statement) else {
            return false;
        };
        assert!(
            !error.to_string().contains("panick"),
            "{statement}: {error}"
        );
        true
    });
}

#[test]
fn garbled_json_path_or_pattern_gives_a_value_or_an_error() {
    const CALLS: [(&str, &str, &str); 5] = [
        (
            "json_extract",
            r#"{"a": [1.5e3, {"b": "é\n\ud83d\ude00"}, null]}"#,
            r#"$."a"[#-2].*"#,
        ),
        (
            "json_extract_string",
            r#"{"a/": [true, -0.0, NaN]}"#,
            "/a~1/2",
        ),
        (
            "from_json",
            r#"{"a": [1, "2"], "d": "2026-01-02"}"#,
            r#"{"a": ["DECIMAL(9, 2)"], "d": "DATE"}"#,
        ),
        (
            "strptime",
            "é 9.03.26 15:47:05.123 +02",
            "é %-d.%m.%y %X.%g %z",
        ),
        ("regexp_extract", "GET /é/42", "/(é)/([0-9]{1,2})"),
    ];
    let mut lake = Lake::new();
    fuzz(600, |rng| {
        let (function, first, second) = CALLS[rng.usize(..CALLS.len())];
        let mut texts = [first, second].map(|text| text.as_bytes().to_vec());
        let harmed = rng.usize(..2);
        harm(rng, &mut texts[harmed]);
        let [first, second] = texts.map(|text| String::from_utf8_lossy(&text).replace('\'', "''"));
        let error = lake
            .batches(&format!("SELECT {function}('{first}', '{second}')"))
            .err();
        error
            .inspect(|error| {
                assert!(
                    !error.to_string().contains("report it"),
                    "{first} {second}: {error}"
                )
            })
            .is_some()
    });
}
