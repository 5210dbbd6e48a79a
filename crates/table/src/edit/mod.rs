//! Changes to chosen rows: by a statement that has found them, or by their primary keys.

mod remove;
mod statement;
mod upsert;

pub use self::remove::{ReadFiles, SnapshotFiles};
pub use self::statement::Editor;
pub use self::upsert::{Resolved, find_rows};
