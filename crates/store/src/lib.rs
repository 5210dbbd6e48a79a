//! Where a table's files live. A location becomes a [`Store`], which lists folders and reads
//! byte ranges. Stores run on a Tokio runtime.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> lakehead_connector::Result<()> {
//! let folder = lakehead_store::absolute("src/")?;
//! let store = lakehead_store::for_path(&folder, &Default::default())?;
//! let entries = store.list(&[folder]).await.remove(0)?;
//! assert!(entries.iter().any(|entry| entry.name == "lib.rs"));
//! # Ok(()) }
//! ```

mod local;
mod location;
mod store;

pub use self::local::LocalDisk;
pub use self::location::{absolute, for_path};
pub use self::store::{Entry, Kind, OpenFile, Stamp, Store};
