//! Catalogs. [`SqliteCatalog`] is one file that several processes may share. With the feature `remote`
//! there are also the Hive metastore, Glue and Iceberg REST.
//!
//! ```
//! use lakehead_catalog::SqliteCatalog;
//! use lakehead_connector::{Catalog, TableDefinition};
//!
//! # futures::executor::block_on(async {
//! let catalog = SqliteCatalog::in_memory();
//! catalog.create_table("Sales", &TableDefinition::new("s3://lake/sales/"), false).await?;
//! assert_eq!(catalog.table("sales").await?.map(|it| it.name).as_deref(), Some("Sales"));
//! # Ok::<(), lakehead_connector::Error>(()) }).unwrap();
//! ```

#[cfg(feature = "remote")]
mod hive;
mod hive_format;
#[cfg(feature = "remote")]
mod http;
#[cfg(feature = "remote")]
mod remote;
#[cfg(feature = "remote")]
mod rest;
mod secrets;
mod sqlite;

pub use self::hive_format::hive_format;
pub use self::sqlite::{Attachment, SqliteCatalog, View};
#[cfg(feature = "remote")]
pub use self::{hive::HiveCatalog, rest::RestCatalog};
