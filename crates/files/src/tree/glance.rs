//! One round trip to what may be a table's folder: its log and its entries are asked for together.

use futures::future;
use lakehead_connector::{ReadContext, Result};
use lakehead_store::{Access, Entry, canonical, if_found};

use crate::commit::{Head, Log};

pub(super) enum Glance {
    /// It has a log with commits, so its entries were not waited for.
    Commits,
    Entries(Vec<Entry>),
    /// It may be empty, missing or a file.
    Nothing,
}

impl Glance {
    pub(super) async fn at(path: &str, access: &Access, cx: &ReadContext) -> Result<Self> {
        let log = Log {
            store: access.store(path, cx)?,
            root: format!("{}/", path.trim_end_matches('/')),
        };
        // Either can settle it without the other. A log that cannot be read is reported when it is opened.
        let commits = async {
            match cx.snapshot(&canonical(&log.root), Head::read(&log)).await {
                Ok(head) if head.number > 0 => Err(Ok(Self::Commits)),
                _ => Ok(()),
            }
        };
        let entries = async { if_found(log.store.list_one(&log.root).await).map_err(Err) };
        match future::try_join(commits, entries).await {
            Ok(((), Some(entries))) if !entries.is_empty() => Ok(Self::Entries(entries)),
            Ok(_) => Ok(Self::Nothing),
            Err(settled) => settled,
        }
    }
}
