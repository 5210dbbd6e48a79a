use lakehead::connector::Counter::*;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::lake::Lake;

const NUMBERS: &str = "SELECT value AS id, value * 7919 % 1000 * 2 AS mixed, 'n' || value AS name FROM range(1000) ORDER BY 1";

fn ten_row_groups() -> parquet::file::properties::WriterPropertiesBuilder {
    WriterProperties::builder().set_max_row_group_row_count(Some(100))
}

#[test]
fn row_groups_are_skipped_by_statistics() {
    let mut lake = Lake::new();
    lake.parquet_with(
        "f.parquet",
        NUMBERS,
        ten_row_groups()
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .build(),
    );
    assert_eq!(
        lake.rows("SELECT count(*) FROM '@f.parquet' WHERE id < 5 OR name LIKE 'n95%'"),
        "16"
    );
    assert_eq!(
        (lake.count(RowGroupsRead), lake.count(RowGroupsSkipped)),
        (2, 8)
    );
}

#[test]
fn pages_are_skipped_by_their_index() {
    let mut lake = Lake::new();
    let small_pages = ten_row_groups()
        .set_write_batch_size(10)
        .set_data_page_row_count_limit(10);
    lake.parquet_with("f.parquet", NUMBERS, small_pages.build());
    assert_eq!(
        lake.rows("SELECT name FROM '@f.parquet' WHERE id = 555"),
        "n555"
    );
    assert_eq!(
        (lake.count(PageRowsSkipped), lake.count(RowsRead)),
        (90, 10)
    );
}

#[test]
fn row_groups_are_skipped_by_bloom_filters() {
    let mut lake = Lake::new();
    lake.parquet_with(
        "f.parquet",
        NUMBERS,
        ten_row_groups().set_bloom_filter_fpp(0.0001).build(),
    );
    assert_eq!(
        lake.rows("SELECT count(*) FROM '@f.parquet' WHERE mixed IN (1000, 1001)"),
        "1"
    );
    assert_eq!(lake.count(RowGroupsRead), 1);
    // For this many values the filters are read whole.
    let odd = Vec::from_iter((0..20).map(|n| (1001 + 2 * n).to_string())).join(", ");
    assert_eq!(
        lake.rows(&format!(
            "SELECT count(*) FROM '@f.parquet' WHERE mixed IN (1000, {odd})"
        )),
        "1"
    );
    assert_eq!(lake.count(RowGroupsRead), 1);
}

#[test]
fn nan_of_either_sign_is_greater_than_every_bound() {
    let mut lake = Lake::new();
    lake.parquet(
        "f.parquet",
        "SELECT unnest([3.0, CAST('NaN' AS DOUBLE), -CAST('NaN' AS DOUBLE)]) AS x",
    );
    assert_eq!(
        lake.rows("SELECT count(*) FROM '@f.parquet' WHERE x > 10"),
        "2"
    );
}

/// About 100 MB, in which `id` is a hundredth.
const LARGE: &str =
    "SELECT value AS id, repeat(md5(CAST(value AS VARCHAR)), 32) AS pad FROM range(100000)";

#[test]
fn large_file_is_split_by_row_group_and_only_needed_columns_are_fetched() {
    let mut lake = Lake::new();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(5000));
    lake.parquet_with("f.parquet", LARGE, properties.build());
    assert_eq!(
        lake.rows("SELECT count(*), sum(id) FROM '@f.parquet'"),
        "100000|4999950000"
    );
    assert!(lake.count(ColumnarSplits) > 10 && lake.count(BytesRead) < 2 << 20);
    assert_eq!((lake.count(FilesRead), lake.count(RowGroupsRead)), (1, 20));
}

#[test]
fn huge_row_group_is_read_a_page_at_a_time() {
    let mut lake = Lake::new();
    lake.parquet("f.parquet", LARGE);
    assert_eq!(
        lake.rows("SELECT sum(octet_length(pad)) FROM '@f.parquet'"),
        "102400000"
    );
    lake.rows("SELECT pad FROM '@f.parquet' LIMIT 1");
    assert!(lake.count(BytesRead) < 20 << 20);
}

#[test]
fn rewritten_file_is_not_read_with_its_old_footer() {
    let mut lake = Lake::new();
    for step in [1, 2] {
        lake.parquet(
            "f.parquet",
            &format!("SELECT value + {step}00000 AS id FROM range(20000)"),
        );
        assert_eq!(
            lake.rows(&format!(
                "SELECT count(*) FROM '@f.parquet' WHERE id = {step}00000"
            )),
            "1"
        );
    }
}

#[test]
fn stripes_are_skipped_by_statistics() {
    let mut lake = Lake::new();
    lake.fixture("f.orc", "stripes.orc");
    for (condition, rows, stripes) in [
        ("id = 1500", 1, 1),
        ("name >= 'n20'", 1000, 1),
        ("price < 1", 100, 1),
        ("score > 5", 1, 1),
        ("seen > TIMESTAMPTZ '2021-06-01 00:00:00Z'", 1000, 1),
        ("late IS NOT NULL", 10, 1),
        ("id IS NULL", 0, 0),
        ("id < 10 OR late > 0", 20, 2),
    ] {
        assert_eq!(
            lake.rows(&format!("SELECT count(*) FROM '@f.orc' WHERE {condition}")),
            rows.to_string()
        );
        assert_eq!(
            (lake.count(StripesRead), lake.count(StripesSkipped)),
            (stripes, 3 - stripes),
            "{condition}"
        );
    }
}

#[test]
fn one_scan_mixes_packed_rows_with_columns() {
    let mut lake = Lake::new();
    lake.fixture("t/k=1/f.orc", "stripes.orc");
    lake.parquet("t/k=2/f.parquet", "SELECT * FROM '@t/k=1/f.orc'");
    let query = "SELECT k, sum(id), max(name), sum(price), max(seen), count(late) FROM '@t' GROUP BY k ORDER BY k";
    let as_columns = lake.rows(query);
    assert_eq!(
        lake.rows(&format!(
            "SET lakehead.preferred_format = 'packed_row'; {query}"
        )),
        as_columns
    );
    assert_eq!(
        (lake.count(PackedRowSplits), lake.count(ColumnarSplits)),
        (1, 1)
    );
}

#[test]
fn timestamps_reach_beyond_the_years_of_nanoseconds() {
    for name in ["far.orc", "far.parquet"] {
        let mut lake = Lake::new();
        lake.fixture(name, name);
        let query =
            format!("SELECT to_char(f.at, '%Y %6f'), nested[1]['at'] = f.at FROM '@{name}' f");
        assert_eq!(
            lake.rows(&query),
            "1500 000000|true; 2026 000007|true; 9999 000000|true"
        );
    }
}

#[test]
fn orc_time_before_1970_keeps_its_fraction() {
    let mut lake = Lake::new();
    lake.fixture("f.orc", "early.orc");
    assert_eq!(lake.rows("FROM '@f.orc'"), "1960-01-01T00:00:00.500Z");
}

#[test]
fn hives_made_up_names_are_matched_by_position() {
    let mut lake = Lake::new();
    lake.fixture("t/p=1/000000_0", "hive.orc");
    let create = "CREATE EXTERNAL TABLE t (p INT, id INT, name STRING, added INT) STORED AS ORC PARTITIONED BY (p) LOCATION '@t'";
    assert_eq!(
        lake.rows(&format!("{create}; SELECT * FROM t WHERE id = 1")),
        "1|1|a|∅"
    );
}

#[test]
fn orc_numbers_in_every_encoding_read_as_in_parquet() {
    let mut lake = Lake::new();
    lake.python(
        "import decimal, random, pyarrow as pa
from pyarrow import orc, parquet
random.seed(1)
decimal.getcontext().prec = 38
def numbers(bits):
    values = []
    while len(values) < 70_000:
        near, far = (random.randrange(1, bits) for _ in range(2))
        any = lambda width: random.randrange(-1 << width, 1 << width)
        first, count = any(min(near, bits - 2)), random.choice([1, 3, 11, 130, 600])
        values += random.choice([
            lambda: [first] * count,
            lambda: [None] * count,
            lambda: [first + it * 3 for it in range(count)],
            lambda: sorted((any(near) for _ in range(count)), reverse=first < 0),
            lambda: [random.choice([None, any(near)]) for _ in range(count)],
            lambda: [first + (abs(any(min(far, bits - 3))) if it % 37 == 5 else it % 7) for it in range(count)],
        ])()
    return values[:70_000]
def decimals(bits, digits):
    scaled = [it and decimal.Decimal(it).scaleb(-3) for it in numbers(bits)]
    return pa.array(scaled, pa.decimal128(digits, 3))
columns = {f'i{it}': pa.array(numbers(it - 1), f'int{it}') for it in (16, 32, 64)}
columns |= {'day': pa.array(numbers(19), pa.date32()), 'small': decimals(40, 15), 'large': decimals(120, 38)}
rows = pa.table({'id': range(70_000), **columns})
parquet.write_table(rows, 'rows.parquet')
orc.write_table(rows, 'first.orc', file_version='0.11')
orc.write_table(rows, 'second.orc', compression='zstd', compression_strategy='compression')
orc.write_table(rows, 'third.orc', compression='zlib', stripe_size=1 << 16)",
    );
    for file in ["first", "second", "third"] {
        let columns = ["i16", "i32", "i64", "day", "small", "large"];
        let same = columns.map(|column| format!("(o.{column} IS NOT DISTINCT FROM p.{column})"));
        let query = format!(
            "SELECT count(*) FROM '@{file}.orc' o JOIN '@rows.parquet' p USING (id) WHERE {}",
            same.join(" AND ")
        );
        assert_eq!(lake.rows(&query), "70000", "{file}");
    }
}
