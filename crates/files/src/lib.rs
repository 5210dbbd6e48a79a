//! The connector for `key=value` folders, single files and globs.
//!
//! Folders are listed level by level, and only under prefixes that the query's conditions leave.
//! A table that is named by its path alone first learns its columns from a sample.
//! [`Folder`] is the table format that writes such folders, and each of its commits is atomic.
//!
//! ```
//! use lakehead_connector::TableDefinition;
//! use lakehead_planner::Connectors;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let lake = tempfile::tempdir()?;
//! std::fs::create_dir(lake.path().join("year=2026"))?;
//! std::fs::write(lake.path().join("year=2026/sales.csv"), "item,price\ntea,2.5\n")?;
//!
//! let connectors = Connectors::new().with::<lakehead_files::Files>();
//! let definition = TableDefinition::new(lake.path().to_string_lossy());
//! let table = connectors.open(&definition, &Default::default()).await?;
//! assert_eq!(table.schema().keys()[0].name(), "year");
//! # Ok(()) }
//! ```

mod commit;
mod contents;
mod edit;
mod export;
mod folder;
mod layout;
mod listed;
mod partitions;
mod sample;
mod scan;
mod source;
mod tree;

pub use self::folder::Folder;
pub use self::source::Files;
