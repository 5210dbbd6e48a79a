//! Erases the types of a stream's source, offsets and splits.

use std::sync::Arc;

use arrow::datatypes::Fields;
use futures::future::{self, BoxFuture};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    Boundary, Continuous, DataFormat, DataReader, Error, Lag, Latest, MicroBatches, Origin,
    ReadContext, Reader, ReaderFactory, Result, Row, Splits, Start, StreamRequest, StreamSource,
    Streaming, TableSchema,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Split;

/// An offset of any stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
#[doc(hidden)]
pub struct Offset(Arc<serde_json::Value>);

impl Offset {
    fn of(typed: &impl Serialize) -> Result<Self> {
        let json = serde_json::to_value(typed)
            .map_err(|error| Error::invalid(format!("an offset cannot be stored: {error}")))?;
        Ok(Self(Arc::new(json)))
    }

    fn typed<O: DeserializeOwned>(&self) -> Result<O> {
        O::deserialize(self.0.as_ref()).map_err(|error| {
            Error::damaged(format!(
                "the stream's position cannot be read ({error}). Start another stream with --name."
            ))
        })
    }
}

/// An open stream of any connector. Its methods are those of [`StreamSource`].
#[derive(Clone)]
#[doc(hidden)]
pub struct Stream {
    source: Arc<dyn AnyStream>,
    reading: Reading,
}

/// The mode in which a [`Stream`] is read.
#[derive(Clone)]
#[doc(hidden)]
pub enum Reading {
    /// See [`MicroBatches`].
    MicroBatches(Arc<dyn MicroBatchStream>),
    /// See [`Continuous`].
    Continuous(Arc<dyn ContinuousStream>),
}

impl Stream {
    /// Wraps an open source, to be read in micro-batches.
    pub(crate) fn micro_batches(source: impl MicroBatches) -> Self {
        let source = Arc::new(Erased(source));
        Self {
            reading: Reading::MicroBatches(source.clone()),
            source,
        }
    }

    /// Wraps an open source, to be read continuously.
    pub(crate) fn continuous(source: impl Continuous) -> Self {
        let source = Arc::new(Erased(source));
        Self {
            reading: Reading::Continuous(source.clone()),
            source,
        }
    }

    /// The name of its connector.
    pub fn connector(&self) -> &'static str {
        self.source.name()
    }

    /// Its mode, with the methods of that.
    pub fn reading(&self) -> &Reading {
        &self.reading
    }

    /// See [`StreamSource::identity`].
    pub fn identity(&self) -> Option<String> {
        self.source.identity()
    }

    /// See [`StreamSource::overlaps`].
    pub async fn overlaps(&self, name: &str, offset: &Offset) -> Result<bool> {
        self.source.overlaps(name, offset).await
    }

    /// See [`StreamSource::start`].
    pub async fn start(&self, stored: Option<&Offset>, start: Option<Start>) -> Result<Offset> {
        self.source.start(stored, start).await
    }

    /// See [`StreamSource::schema`].
    pub async fn schema(&self, from: &Offset, known: &Fields) -> Result<TableSchema> {
        self.source.schema(from, known).await
    }

    /// See [`StreamSource::metadata`].
    pub fn metadata(&self) -> Fields {
        self.source.metadata()
    }

    /// See [`StreamSource::primary_key`].
    pub fn primary_key(&self) -> Option<Vec<String>> {
        self.source.primary_key()
    }

    /// See [`StreamSource::locate`].
    pub fn locate(&self, metadata: &Row) -> Option<Origin> {
        self.source.locate(metadata)
    }

    /// See [`StreamSource::lag`].
    pub fn lag(&self, at: &Offset) -> Option<Lag> {
        self.source.lag(at)
    }

    /// See [`StreamSource::committed`].
    pub async fn committed(&self, at: &Offset, is_ending: bool) {
        self.source.committed(at, is_ending).await;
    }
}

struct Erased<S>(S);

trait AnyStream: Send + Sync {
    fn name(&self) -> &'static str;
    fn identity(&self) -> Option<String>;
    fn overlaps<'a>(&'a self, name: &'a str, offset: &'a Offset) -> BoxFuture<'a, Result<bool>>;
    fn start<'a>(
        &'a self,
        stored: Option<&'a Offset>,
        start: Option<Start>,
    ) -> BoxFuture<'a, Result<Offset>>;
    fn schema<'a>(
        &'a self,
        from: &'a Offset,
        known: &'a Fields,
    ) -> BoxFuture<'a, Result<TableSchema>>;
    fn metadata(&self) -> Fields;
    fn primary_key(&self) -> Option<Vec<String>>;
    fn locate(&self, metadata: &Row) -> Option<Origin>;
    fn lag(&self, at: &Offset) -> Option<Lag>;
    fn committed<'a>(&'a self, at: &'a Offset, is_ending: bool) -> BoxFuture<'a, ()>;
}

impl<S: StreamSource> AnyStream for Erased<S> {
    fn name(&self) -> &'static str {
        S::NAME
    }

    fn identity(&self) -> Option<String> {
        self.0.identity()
    }

    fn overlaps<'a>(&'a self, name: &'a str, offset: &'a Offset) -> BoxFuture<'a, Result<bool>> {
        async move { self.0.overlaps(name, &offset.typed()?).await }.boxed()
    }

    fn start<'a>(
        &'a self,
        stored: Option<&'a Offset>,
        start: Option<Start>,
    ) -> BoxFuture<'a, Result<Offset>> {
        async move {
            if matches!(start, Some(Start::At(_))) && !S::STARTS_AT_TIMES {
                return Err(Error::unsupported(format!(
                    "the {} connector cannot start at a time.",
                    S::NAME
                ))
                .with_hint("Start at the earliest, and leave the older rows out with --select."));
            }
            Offset::of(
                &self
                    .0
                    .start(stored.map(Offset::typed).transpose()?, start)
                    .await?,
            )
        }
        .boxed()
    }

    fn schema<'a>(
        &'a self,
        from: &'a Offset,
        known: &'a Fields,
    ) -> BoxFuture<'a, Result<TableSchema>> {
        async move { self.0.schema(&from.typed()?, known).await }.boxed()
    }

    fn metadata(&self) -> Fields {
        self.0.metadata()
    }

    fn primary_key(&self) -> Option<Vec<String>> {
        self.0.primary_key()
    }

    fn locate(&self, metadata: &Row) -> Option<Origin> {
        self.0.locate(metadata)
    }

    fn lag(&self, at: &Offset) -> Option<Lag> {
        self.0.lag(&at.typed().ok()?)
    }

    fn committed<'a>(&'a self, at: &'a Offset, is_ending: bool) -> BoxFuture<'a, ()> {
        async move {
            if let Ok(at) = at.typed() {
                self.0.committed(&at, is_ending).await;
            }
        }
        .boxed()
    }
}

/// [`MicroBatches`] of any connector.
#[doc(hidden)]
pub trait MicroBatchStream: Send + Sync {
    /// See [`MicroBatches::latest`].
    fn latest<'a>(&'a self, from: &'a Offset) -> BoxFuture<'a, Result<Latest<Offset>>>;

    /// See [`MicroBatches::splits`].
    fn splits(&self, from: &Offset, to: &Offset, request: &StreamRequest) -> Splits<Split>;
}

impl<S: MicroBatches> MicroBatchStream for Erased<S> {
    fn latest<'a>(&'a self, from: &'a Offset) -> BoxFuture<'a, Result<Latest<Offset>>> {
        async move {
            let typed = self.0.latest(&from.typed()?).await?;
            let mut erased = Latest::at(Offset::of(&typed.offset)?);
            (erased.has_more, erased.left) = (typed.has_more, typed.left);
            Ok(erased)
        }
        .boxed()
    }

    fn splits(&self, from: &Offset, to: &Offset, request: &StreamRequest) -> Splits<Split> {
        match from
            .typed()
            .and_then(|from| Ok(self.0.splits(&from, &to.typed()?, request)))
        {
            Ok(splits) => splits.map_ok(Split::of_stream::<S>).boxed(),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }
}

/// A continuous split of any connector.
#[doc(hidden)]
pub type ContinuousSplit = Arc<dyn ReaderFactory<Streaming<Offset>>>;

/// [`Continuous`] of any connector.
#[doc(hidden)]
pub trait ContinuousStream: Send + Sync {
    /// See [`Continuous::splits`].
    fn splits<'a>(
        &'a self,
        from: &'a Offset,
        request: &'a StreamRequest,
    ) -> BoxFuture<'a, Result<Vec<ContinuousSplit>>>;

    /// See [`Continuous::merge`].
    fn merge(&self, whole: &Offset, reached: &Offset) -> Result<Offset>;

    /// See [`Continuous::boundary`].
    fn boundary(&self, reached: &Offset) -> Result<Boundary>;

    /// See [`Continuous::splits_changed`].
    fn splits_changed(&self) -> BoxFuture<'_, Result<()>>;
}

impl<S: Continuous> ContinuousStream for Erased<S> {
    fn splits<'a>(
        &'a self,
        from: &'a Offset,
        request: &'a StreamRequest,
    ) -> BoxFuture<'a, Result<Vec<ContinuousSplit>>> {
        async move {
            let splits = self.0.splits(&from.typed()?, request).await?;
            Ok(splits
                .into_iter()
                .map(|split| Arc::new(ErasedSplit::<S>(Arc::new(split))) as _)
                .collect())
        }
        .boxed()
    }

    fn merge(&self, whole: &Offset, reached: &Offset) -> Result<Offset> {
        Offset::of(&self.0.merge(whole.typed()?, reached.typed()?))
    }

    fn boundary(&self, reached: &Offset) -> Result<Boundary> {
        Ok(self.0.boundary(&reached.typed()?))
    }

    fn splits_changed(&self) -> BoxFuture<'_, Result<()>> {
        self.0.splits_changed().boxed()
    }
}

struct ErasedSplit<S: Continuous>(Arc<S::Split>);

impl<S: Continuous> ReaderFactory<Streaming<Offset>> for ErasedSplit<S> {
    fn open(self: Arc<Self>, preferred: DataFormat, cx: &ReadContext) -> Reader<Streaming<Offset>> {
        fn erase<T: Send + 'static>(
            items: DataReader<(T, impl Serialize + Send + 'static)>,
        ) -> DataReader<(T, Offset)> {
            items
                .and_then(|(data, offset)| {
                    future::ready(Offset::of(&offset).map(|erased| (data, erased)))
                })
                .boxed()
        }
        match Arc::clone(&self.0).open(preferred, cx) {
            Reader::Row(items) => Reader::Row(erase(items)),
            Reader::PackedRow(items) => Reader::PackedRow(erase(items)),
            Reader::Columnar(items) => Reader::Columnar(erase(items)),
        }
    }
}
