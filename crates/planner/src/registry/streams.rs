//! Finds the connector for a stream.

use futures::FutureExt;
use lakehead_connector::{
    Continuous, Error, MicroBatches, Options, ReadContext, Result, StreamSource, TableDefinition,
};

use crate::registry::{Probe, scheme_of};
use crate::{Connectors, Split, Stream};

/// The two ways to read a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StreamMode {
    /// See [`MicroBatches`].
    MicroBatches,
    /// See [`Continuous`].
    Continuous,
}

type Decode = fn(&[u8]) -> Result<Split>;

/// One mode of one source.
#[derive(Clone)]
pub(super) struct StreamConnector {
    pub(super) name: &'static str,
    aliases: &'static [&'static str],
    schemes: &'static [&'static str],
    pub(super) options: &'static [&'static str],
    pub(super) secrets: &'static [&'static str],
    recognizes: Probe<bool>,
    mode: StreamMode,
    open: Probe<Stream>,
    pub(super) decode: Option<Decode>,
}

impl Connectors {
    /// Adds a stream that is read in micro-batches.
    #[must_use]
    pub fn with_micro_batches<S: MicroBatches>(self) -> Self {
        let open: Probe<_> = |source, cx| {
            S::open(source, cx)
                .map(|opened| opened.map(Stream::micro_batches))
                .boxed()
        };
        self.with_stream::<S>(
            StreamMode::MicroBatches,
            open,
            Some(Split::decode_of_stream::<S>),
        )
    }

    /// Adds a stream that is read continuously. A source that offers both modes is added twice.
    #[must_use]
    pub fn with_continuous<S: Continuous>(self) -> Self {
        let open: Probe<_> = |source, cx| {
            S::open(source, cx)
                .map(|opened| opened.map(Stream::continuous))
                .boxed()
        };
        self.with_stream::<S>(StreamMode::Continuous, open, None)
    }

    fn with_stream<S: StreamSource>(
        mut self,
        mode: StreamMode,
        open: Probe<Stream>,
        decode: Option<Decode>,
    ) -> Self {
        let recognizes: Probe<_> = |source, cx| S::recognizes(source, cx).boxed();
        let (name, schemes, options) = (S::NAME, S::SCHEMES, S::OPTIONS);
        self.streams.insert(
            0,
            StreamConnector {
                name,
                aliases: S::ALIASES,
                schemes,
                options,
                secrets: S::SECRETS,
                recognizes,
                mode,
                open,
                decode,
            },
        );
        self
    }

    /// Opens a stream, with a connector that is chosen as a table's is. It is read in the
    /// `preferred` mode if the source offers that.
    #[doc(hidden)]
    pub async fn stream(
        &self,
        source: &TableDefinition,
        preferred: StreamMode,
        cx: &ReadContext,
    ) -> Result<Stream> {
        let found = self.find_stream(source, cx).await?;
        let is_preferred =
            |stream: &&StreamConnector| stream.name == found.name && stream.mode == preferred;
        let connector = self.streams.iter().find(is_preferred).unwrap_or(found);
        source.options.check(connector.options)?;
        (connector.open)(&self.completed(source, connector.options), cx).await
    }

    /// Whether `source` has a URL scheme or an option that streams know, and tables do not.
    #[doc(hidden)]
    pub fn is_only_a_stream(&self, source: &TableDefinition) -> bool {
        let knows =
            |schemes: &[&str]| scheme_of(source).is_some_and(|scheme| schemes.contains(&&*scheme));
        let is_for_streams = |(name, _): (&str, &str)| {
            self.streams
                .iter()
                .any(|stream| Options::is_among(name, stream.options))
                && !self
                    .connectors
                    .iter()
                    .any(|connector| Options::is_among(name, connector.options))
        };
        self.streams.iter().any(|stream| knows(stream.schemes))
            && !self
                .connectors
                .iter()
                .any(|connector| knows(connector.schemes))
            || source.options.iter().any(is_for_streams)
    }

    async fn find_stream(
        &self,
        source: &TableDefinition,
        cx: &ReadContext,
    ) -> Result<&StreamConnector> {
        let is_named = |stream: &&StreamConnector| match (&source.format, scheme_of(source)) {
            (Some(format), _) => stream.name == format || stream.aliases.contains(&format.as_str()),
            (None, scheme) => scheme.is_some_and(|scheme| stream.schemes.contains(&&*scheme)),
        };
        if let Some(named) = self.streams.iter().find(is_named) {
            return Ok(named);
        }
        for connector in self.streams.iter().filter(|_| source.format.is_none()) {
            if (connector.recognizes)(&self.completed(source, connector.options), cx).await? {
                return Ok(connector);
            }
        }
        let mut names: Vec<_> = self
            .streams
            .iter()
            .rev()
            .map(|stream| stream.name)
            .collect();
        names.dedup();
        Err(Error::unsupported(format!(
            "no connector reads {} as a stream. These read streams: {}.",
            source.location,
            names.join(", ")
        )))
    }
}
