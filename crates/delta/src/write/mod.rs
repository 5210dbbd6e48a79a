//! What it takes to write a table: its definition, its data files and its checkpoints.

mod bounds;
mod checkpoint;
mod definition;
mod files;
mod merge;
mod retype;
mod types;

pub use self::files::{DataFiles, partition_of, started};
pub use self::retype::retyped;
pub use self::types::{columns_from_json, columns_to_json, storable, widened};
