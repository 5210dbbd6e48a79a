//! Table definitions and partition lists, in one SQLite file that several processes may share.
//!
//! ```
//! use lakehead_catalog::SqliteCatalog;
//! use lakehead_connector::{Catalog, TableDefinition};
//!
//! let catalog = SqliteCatalog::in_memory();
//! catalog.create_table("Sales", &TableDefinition::new("s3://lake/sales/"), false)?;
//! assert_eq!(catalog.table("sales")?.map(|it| it.name).as_deref(), Some("Sales"));
//! # Ok::<(), lakehead_connector::Error>(())
//! ```

mod database;
mod partitions;
mod secrets;
mod sqlite;
mod tables;

pub use self::database::SqliteCatalog;
