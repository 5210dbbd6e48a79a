//! Table definitions and partition lists, in one SQLite file that several processes may share.
//!
//! ```
//! use lakehead_catalog::Catalog;
//! use lakehead_connector::TableDefinition;
//!
//! let catalog = Catalog::in_memory();
//! catalog.create_table("Sales", &TableDefinition::new("s3://lake/sales/"), false)?;
//! assert_eq!(catalog.table("sales")?.map(|it| it.name).as_deref(), Some("Sales"));
//! # Ok::<(), lakehead_connector::Error>(())
//! ```

mod database;
mod partitions;
mod secrets;
mod tables;

pub use self::database::Catalog;
pub use self::partitions::Change;
pub use self::tables::NamedTable;
