//! Where a table's files live. A location becomes a [`Store`], on the local disk or in a cloud, which
//! lists folders, reads byte ranges and writes durably. Stores run on a Tokio runtime.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> lakehead_connector::Result<()> {
//! let folder = lakehead_store::absolute("src/")?;
//! let store = lakehead_store::Access::default().store(&folder, &Default::default())?;
//! assert!(store.list_one(&folder).await?.iter().any(|entry| entry.name == "lib.rs"));
//! # Ok(()) }
//! ```

mod access;
mod blocking;
mod cause;
#[cfg(feature = "s3")]
mod cloud;
mod glob;
mod id;
mod local;
mod location;
mod open;
mod option_names;
mod settings;
mod spill;
mod store;

pub use self::access::Access;
pub use self::blocking::{blocking, cores, each_on_a_thread, start_blocking};
pub use self::cause::cause;
#[cfg(feature = "s3")]
pub use self::cloud::Aws;
pub use self::glob::{Glob, GlobProgress};
pub use self::id::unique_id;
pub use self::local::LocalDisk;
pub use self::location::{
    absolute, canonical, folder, from_hadoop, is_hidden, is_in_a_store, is_url, origin,
};
pub use self::option_names::joined;
pub use self::spill::{Spill, Spilled};
pub use self::store::{Entry, FlatPage, Kind, OpenFile, Stamp, Store, if_found};
