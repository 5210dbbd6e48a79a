//! A split of any connector, and its bytes.

use std::fmt;
use std::sync::Arc;

use lakehead_connector::{
    DataFormat, MicroBatches, ReadContext, Reader, ReaderFactory, Result, Source,
};
use serde::Serialize;

use crate::wire;

/// What goes before the name of a stream's connector in the bytes of its splits.
pub(crate) const STREAM_PREFIX: &str = "stream ";

/// A split of any connector.
#[derive(Clone)]
#[doc(hidden)]
pub struct Split {
    connector: &'static str,
    /// A stream's connector may have the name of a table's.
    is_of_stream: bool,
    factory: Arc<dyn PortableFactory>,
}

impl Split {
    pub(crate) fn new<S: Source>(split: S::Split) -> Self {
        Self {
            connector: S::NAME,
            is_of_stream: false,
            factory: Arc::new(split),
        }
    }

    pub(crate) fn of_stream<S: MicroBatches>(split: S::Split) -> Self {
        Self {
            connector: S::NAME,
            is_of_stream: true,
            factory: Arc::new(split),
        }
    }

    pub(crate) fn connector(&self) -> &'static str {
        self.connector
    }

    /// Starts a read, as [`ReaderFactory::open`] does.
    pub fn open(&self, preferred: DataFormat, cx: &ReadContext) -> Reader {
        Arc::clone(&self.factory).open(preferred, cx)
    }

    /// See [`ReaderFactory::is_remote`].
    pub fn is_remote(&self) -> bool {
        self.factory.is_remote()
    }

    pub(crate) fn file(&self) -> Option<&str> {
        self.factory.file()
    }

    /// See [`ReaderFactory::size`].
    pub fn size(&self) -> Option<u64> {
        self.factory.size()
    }

    /// The split as bytes, which [`Connectors::split`](crate::Connectors::split) turns back.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let prefix = if self.is_of_stream { STREAM_PREFIX } else { "" };
        self.factory
            .to_bytes(&format!("{prefix}{}", self.connector))
    }

    pub(crate) fn decode<S: Source>(body: &[u8]) -> Result<Self> {
        Ok(Self::new::<S>(wire::decode(body)?))
    }

    pub(crate) fn decode_of_stream<S: MicroBatches>(body: &[u8]) -> Result<Self> {
        Ok(Self::of_stream::<S>(wire::decode(body)?))
    }
}

impl fmt::Debug for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Split").field(&self.connector).finish()
    }
}

trait PortableFactory: ReaderFactory {
    fn to_bytes(&self, connector: &str) -> Result<Vec<u8>>;
}

impl<F: ReaderFactory + Serialize> PortableFactory for F {
    fn to_bytes(&self, connector: &str) -> Result<Vec<u8>> {
        wire::encode(connector, self)
    }
}
