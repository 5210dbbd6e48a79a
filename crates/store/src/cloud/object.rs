//! One object, read by ranges for as long as it is the one that was listed.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::Result;
use object_store::path::Path;
use object_store::{GetOptions, coalesce_ranges};

use super::client::Connection;
use super::errors::{changed, explain};
use super::stamp;
use crate::{OpenFile, Stamp};

/// Ranges with a smaller gap are fetched as one: the gap costs less than a request.
const MAX_GAP_BYTES: u64 = 1 << 20;

pub(super) struct Object {
    pub(super) connection: Arc<Connection>,
    pub(super) key: Path,
    pub(super) path: String,
    pub(super) listed: Stamp,
}

impl Object {
    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let options = GetOptions {
            range: Some(range.into()),
            ..GetOptions::default()
        };
        let answer = self
            .connection
            .client()
            .await?
            .get_opts(&self.key, options)
            .await
            .map_err(|error| explain(&self.path, &error))?;
        if !self.listed.holds_for(stamp(&answer.meta)) {
            return Err(changed(&self.path));
        }
        answer
            .bytes()
            .await
            .map_err(|error| explain(&self.path, &error))
    }
}

impl OpenFile for Object {
    /// Each read checks for itself.
    fn is_as_listed(&self) -> bool {
        true
    }

    fn read<'a>(&'a self, ranges: &'a [Range<u64>]) -> BoxFuture<'a, Result<Vec<Bytes>>> {
        coalesce_ranges(ranges, |range| self.fetch(range), MAX_GAP_BYTES).boxed()
    }
}
