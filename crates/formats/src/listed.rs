//! A data file, before it is opened.

use lakehead_store::Stamp;
use serde::{Deserialize, Serialize};

use crate::Format;

/// A file of a table, as a listing found it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListedFile {
    /// Its absolute path.
    pub path: String,
    /// Its size and version.
    pub stamp: Stamp,
    /// Its format, or `None` if only its content can tell.
    pub format: Option<Format>,
    /// Where it lies until a commit moves it to `path`, if one is about to.
    pub staged: Option<String>,
}
