//! Checkpoints: all the actions that are in force as of one version, as Parquet.

mod entries;
mod read;
mod write;

pub(crate) use self::read::{Checkpoint, Pruner};
pub(crate) use self::write::encode;

/// Where a checkpoint of the second kind keeps its actions on files, below the log.
pub(crate) const SIDECARS: &str = "_sidecars/";
/// The key in the footer of a checkpoint whose files are sorted by partition, and whose statistics
/// of `PARSED_VALUES` can be trusted.
const SORTED: &str = "lakehead.sorted";
/// The field of `add` that has the partition's values in their own types.
const PARSED_VALUES: &str = "partitionValues_parsed";
/// For each kind of action that names no data file, a field that it always has.
const TABLE_ACTIONS: [(&str, &str); 5] = [
    ("protocol", "minReaderVersion"),
    ("metaData", "id"),
    ("txn", "appId"),
    ("domainMetadata", "domain"),
    ("sidecar", "path"),
];
/// A row group has this many files. Fewer would prune better, and make the footer slow to read.
const GROUP_ROWS: usize = 4096;
