//! The report of `--stats`.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use lakehead_connector::{Counter, Metrics};

pub(super) fn report(metrics: &Metrics, returned: u64, elapsed: Duration) -> String {
    use Counter::*;
    let counts = |parts: &[(Counter, &str)]| {
        let texts = parts
            .iter()
            .map(|&(counter, what)| format!("{} {what}", HumanCount(metrics.get(counter))));
        texts.collect::<Vec<_>>().join(", ")
    };
    // A line about one format is left out where that format had no part.
    let if_any = |parts: &[(Counter, &str)]| {
        parts
            .iter()
            .any(|part| metrics.get(part.0) > 0)
            .then(|| counts(parts))
    };
    let bytes = HumanBytes(metrics.get(BytesRead));
    let lines = [
        (
            "partitions",
            Some(counts(&[
                (PartitionsRead, "read"),
                (PartitionsPruned, "pruned"),
            ])),
        ),
        ("folders", Some(counts(&[(FoldersListed, "listed")]))),
        (
            "files",
            Some(format!(
                "{}, {bytes}",
                counts(&[(FilesRead, "read"), (FilesSkipped, "skipped")])
            )),
        ),
        (
            "row groups",
            if_any(&[(RowGroupsRead, "read"), (RowGroupsSkipped, "skipped")]),
        ),
        ("pages", if_any(&[(PageRowsSkipped, "rows skipped")])),
        ("hints", if_any(&[(RowsSieved, "rows sieved")])),
        (
            "stripes",
            if_any(&[(StripesRead, "read"), (StripesSkipped, "skipped")]),
        ),
        (
            "log",
            if_any(&[(SegmentsRead, "segments"), (LogRowsRead, "rows")]),
        ),
        (
            "splits",
            Some(counts(&[
                (ColumnarSplits, "columnar"),
                (PackedRowSplits, "packed row"),
                (RowSplits, "row"),
            ])),
        ),
        (
            "rows",
            Some(format!(
                "{}, {} returned",
                counts(&[(RowsRead, "read")]),
                HumanCount(returned)
            )),
        ),
        ("time", Some(format!("{elapsed:.1?}"))),
    ];
    lines
        .into_iter()
        .filter_map(|(label, text)| Some(format!("{label:<11} {}\n", text?)))
        .collect()
}
