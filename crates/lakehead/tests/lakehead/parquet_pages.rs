//! Lakehead's own decoder of Parquet's pages gives what was written, whichever rows are picked.

use fastrand::Rng;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};

use crate::lake::Lake;

/// Runs, scattered values, scattered nulls and whole pages of them, in each type that it reads.
const ROWS: &str = "SELECT value AS id, CAST(value * 7919 % 1000 AS INT) AS scattered, value / 700 AS runs,
    nullif(value * 31 % 23, 4) AS holes, CASE WHEN value / 3000 % 2 = 0 THEN value % 5 END AS gaps,
    CAST(NULL AS BIGINT) AS nothing, CAST(value % 97 AS REAL) AS single, value * 0.5 AS double,
    CAST(value % 300 - 150 AS DECIMAL(7, 2)) AS narrow, CAST(-value AS DECIMAL(15, 2)) AS middling,
    CAST(value % 50 - 25 AS DECIMAL(30, 4)) AS wide, DATE '2024-01-01' + CAST(value % 400 AS INT) AS day,
    CAST(nullif('a word that is long ' || value % 11, 'a word that is long 3') AS VARCHAR) AS word,
    CAST(CASE WHEN value % 9 > 0 THEN 'é' || value END AS VARCHAR) AS text, value % 2 = 0 AS flag, [value] AS list
    FROM range(12000)";

const FILTERS: [&str; 9] = [
    "true",
    "scattered < 20",
    "holes IS NULL",
    "word LIKE '%7' AND holes > 15",
    "id BETWEEN 4100 AND 9000 AND gaps = 2",
    "runs = 11",
    "text LIKE '%77%'",
    "scattered + holes = 30 AND flag",
    "coalesce(gaps, 9) = 9 AND wide < -20 AND list[1] % 3 = 0",
];

#[test]
fn every_layout_gives_the_written_rows() {
    let (mut lake, mut dice) = (Lake::new(), Rng::with_seed(5));
    let expected = FILTERS.map(|filter| {
        lake.rows(&format!(
            "SELECT * FROM ({ROWS}) WHERE {filter} ORDER BY id"
        ))
    });
    for layout in 0..8 {
        let mut properties = WriterProperties::builder()
            .set_writer_version(
                [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][layout % 2],
            )
            .set_dictionary_enabled(layout / 2 != 1)
            .set_dictionary_page_size_limit([1 << 20, 2000][layout / 4])
            .set_write_batch_size(dice.usize(50..700))
            .set_data_page_row_count_limit(dice.usize(100..5000))
            .set_statistics_enabled(
                [EnabledStatistics::Page, EnabledStatistics::Chunk][dice.usize(..2)],
            )
            .set_compression([Compression::UNCOMPRESSED, Compression::SNAPPY][dice.usize(..2)]);
        // The second version's own encodings are left to the library.
        if layout != 7 {
            properties = properties.set_encoding(Encoding::PLAIN);
        }
        let name = format!("{layout}.parquet");
        lake.parquet_with(&name, &format!("{ROWS} ORDER BY 1"), properties.build());
        for (filter, expected) in FILTERS.iter().zip(&expected) {
            let found = lake.rows(&format!(
                "SELECT * FROM '@{name}' WHERE {filter} ORDER BY id"
            ));
            assert!(found == *expected, "layout {layout}: {filter}");
        }
    }
}
