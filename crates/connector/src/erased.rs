//! The one place where a connector's own types are erased.

use std::fmt;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use serde::Serialize;

use crate::{
    DataFormat, Error, Measure, PartitionFilter, PartitionPushDown, Partitions, Predicate,
    ReadContext, Reader, ReaderFactory, Result, Scan, ScanRequest, Source, Splits, Support,
    TableSchema,
};

/// Splits pass between processes of one build and are never stored, so only the current version
/// is read.
const SPLIT_VERSION: u32 = 1;

/// A split of any connector.
#[derive(Clone)]
pub struct Split {
    connector: &'static str,
    factory: Arc<dyn PortableFactory>,
}

impl Split {
    fn new<S: Source>(split: S::Split) -> Self {
        Self {
            connector: S::NAME,
            factory: Arc::new(split),
        }
    }

    /// Starts a read, as [`ReaderFactory::open`] does.
    pub fn open(&self, preferred: DataFormat, cx: &ReadContext) -> Reader {
        Arc::clone(&self.factory).open(preferred, cx)
    }

    /// The split as bytes, which [`Connectors::split`](crate::Connectors::split) turns back.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        encode(&(SPLIT_VERSION, self.connector), &mut bytes)?;
        self.factory.encode(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads the name of a split's connector, and leaves `bytes` at what follows it.
    pub(crate) fn decode_header(bytes: &mut &[u8]) -> Result<String> {
        match ciborium::from_reader(bytes).map_err(not_a_split)? {
            (SPLIT_VERSION, connector) => Ok(connector),
            (version, _) => Err(Error::unsupported(format!(
                "a split has version {version}, and this build reads {SPLIT_VERSION}. \
                 Run the same Lakehead in every process."
            ))),
        }
    }

    pub(crate) fn decode_body<S: Source>(bytes: &[u8]) -> Result<Self> {
        let split = ciborium::from_reader(bytes).map_err(not_a_split)?;
        Ok(Self::new::<S>(split))
    }
}

impl fmt::Debug for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Split").field(&self.connector).finish()
    }
}

fn encode(value: &impl Serialize, bytes: &mut Vec<u8>) -> Result<()> {
    ciborium::into_writer(value, bytes)
        .map_err(|error| Error::invalid(format!("a split cannot be serialized: {error}")))
}

fn not_a_split(error: impl fmt::Display) -> Error {
    Error::damaged(format!("these bytes are not a split: {error}"))
}

trait PortableFactory: ReaderFactory {
    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()>;
}

impl<F: ReaderFactory + Serialize> PortableFactory for F {
    fn encode(&self, bytes: &mut Vec<u8>) -> Result<()> {
        encode(self, bytes)
    }
}

/// [`Source`] as a trait object.
pub(crate) trait AnySource: Send + Sync {
    fn name(&self) -> &'static str;
    fn schema(&self) -> &TableSchema;
    fn support(&self, predicate: &Predicate) -> Support;
    fn scan(&self, request: ScanRequest) -> Scan<Split>;
    fn details(&self) -> Vec<(String, String)>;
    fn measure(&self) -> Option<&dyn Measure>;
}

impl<S: Source> AnySource for S {
    fn name(&self) -> &'static str {
        S::NAME
    }

    fn schema(&self) -> &TableSchema {
        Source::schema(self)
    }

    fn support(&self, predicate: &Predicate) -> Support {
        Source::support(self, predicate)
    }

    fn scan(&self, request: ScanRequest) -> Scan<Split> {
        match Source::scan(self, request) {
            Scan::Whole(splits) => Scan::Whole(splits.map_ok(Split::new::<S>).boxed()),
            Scan::Partitioned(typed) => Scan::Partitioned(Box::new(AnyPushDown::<S>(typed))),
        }
    }

    fn details(&self) -> Vec<(String, String)> {
        Source::details(self)
    }

    fn measure(&self) -> Option<&dyn Measure> {
        Source::measure(self)
    }
}

struct AnyPushDown<S: Source>(Box<dyn PartitionPushDown<S::Split>>);

impl<S: Source> PartitionPushDown<Split> for AnyPushDown<S> {
    fn list_partitions(&self, filter: Arc<PartitionFilter>) -> Option<Partitions> {
        self.0.list_partitions(filter)
    }

    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<Split> {
        let splits = self.0.apply_partitions(remaining);
        splits.map_ok(Split::new::<S>).boxed()
    }
}
