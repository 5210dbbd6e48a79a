//! One factory for each split, three data formats and two modes.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use serde::{Deserialize, Serialize};

use crate::{PackedRows, ReadContext, Result, Row};

/// The shapes in which a split can deliver its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataFormat {
    /// Owned values: [`Row`].
    Row,
    /// A buffer of rows in Spark's `UnsafeRow` layout: [`PackedRows`].
    PackedRow,
    /// Arrow columns: [`RecordBatch`].
    #[default]
    Columnar,
}

impl DataFormat {
    /// Every format.
    pub const ALL: [Self; 3] = [Self::Row, Self::PackedRow, Self::Columnar];
}

/// Says what travels beside the data: nothing in a [`Batch`], an offset when [`Streaming`].
pub trait Mode: sealed::Sealed + 'static {
    /// One piece of data of type `T`, with whatever this mode adds to it.
    type Item<T: Send + 'static>: Send + 'static;

    /// Replaces the data in an item, and keeps the rest.
    fn try_map<A: Send + 'static, B: Send + 'static>(
        item: Self::Item<A>,
        convert: impl FnOnce(A) -> Result<B>,
    ) -> Result<Self::Item<B>>;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Batch {}
    impl<O> Sealed for super::Streaming<O> {}
}

/// The mode of a split that ends. Its items are bare data.
#[derive(Debug)]
pub enum Batch {}

impl Mode for Batch {
    type Item<T: Send + 'static> = T;

    fn try_map<A: Send + 'static, B: Send + 'static>(
        item: A,
        convert: impl FnOnce(A) -> Result<B>,
    ) -> Result<B> {
        convert(item)
    }
}

/// The mode of a split that may never end. Each item carries the offset `O` just past its data.
#[derive(Debug)]
pub struct Streaming<O>(PhantomData<O>);

impl<O: Send + 'static> Mode for Streaming<O> {
    type Item<T: Send + 'static> = (T, O);

    fn try_map<A: Send + 'static, B: Send + 'static>(
        (data, offset): (A, O),
        convert: impl FnOnce(A) -> Result<B>,
    ) -> Result<(B, O)> {
        Ok((convert(data)?, offset))
    }
}

/// A stream of data. Its first error is its end, and dropping it cancels the read.
pub type DataReader<T> = BoxStream<'static, Result<T>>;

/// A split: one share of a scan, with all that is needed to read it.
///
/// The variant of [`Reader`] both names the format and fixes the type of the data, so this builds:
///
/// ```
/// # use std::sync::Arc;
/// # use futures::{StreamExt, stream};
/// # use lakehead_connector::*;
/// struct Seven;
/// impl ReaderFactory for Seven {
///     fn open(self: Arc<Self>, _: DataFormat, _: &ReadContext) -> Reader {
///         let rows = vec![Row(vec![7.into()])];
///         Reader::Row(stream::iter([Ok(rows)]).boxed())
///     }
/// }
/// ```
///
/// and naming columns while delivering rows does not:
///
/// ```compile_fail,E0271
/// # use std::sync::Arc;
/// # use futures::{StreamExt, stream};
/// # use lakehead_connector::*;
/// struct Seven;
/// impl ReaderFactory for Seven {
///     fn open(self: Arc<Self>, _: DataFormat, _: &ReadContext) -> Reader {
///         let rows = vec![Row(vec![7.into()])];
///         Reader::Columnar(stream::iter([Ok(rows)]).boxed())
///     }
/// }
/// ```
pub trait ReaderFactory<M: Mode = Batch>: Send + Sync {
    /// Starts a read. `preferred` is the engine's wish, and the answer is the split's choice.
    ///
    /// No I/O happens until the reader is polled. A split may be opened any number of times, in
    /// any process, and delivers the same rows each time. The rows hold either the columns that
    /// the scan requested or every column of the table, in the table's order.
    fn open(self: Arc<Self>, preferred: DataFormat, cx: &ReadContext) -> Reader<M>;

    /// Whether reading it is mostly waiting for a network, so that a core can read several at once.
    fn is_remote(&self) -> bool {
        false
    }

    /// The path of the one file that its rows come from, which a query reads as `_file`.
    fn file(&self) -> Option<&str> {
        None
    }

    /// About how many stored bytes it covers, by which an engine makes tasks of like size.
    fn size(&self) -> Option<u64> {
        None
    }
}

/// An open split, in the format that it chose.
pub enum Reader<M: Mode = Batch> {
    /// Owned values, some rows at a time.
    Row(DataReader<M::Item<Vec<Row>>>),
    /// Buffers of packed rows.
    PackedRow(DataReader<M::Item<PackedRows>>),
    /// Arrow batches.
    Columnar(DataReader<M::Item<RecordBatch>>),
}

impl Reader {
    /// A reader of `rows`, which are produced as they are asked for.
    pub fn from_rows(rows: impl Iterator<Item = Row> + Send + 'static, cx: &ReadContext) -> Self {
        Self::Row(stream::iter(rows).chunks(cx.batch_size()).map(Ok).boxed())
    }
}

impl<M: Mode> Reader<M> {
    /// The format that the split chose.
    pub fn format(&self) -> DataFormat {
        match self {
            Self::Row(_) => DataFormat::Row,
            Self::PackedRow(_) => DataFormat::PackedRow,
            Self::Columnar(_) => DataFormat::Columnar,
        }
    }

    /// The data as owned values.
    pub fn into_rows(self) -> DataReader<M::Item<Vec<Row>>> {
        match self {
            Self::Row(reader) => reader,
            Self::PackedRow(reader) => convert::<M, PackedRows, _>(reader, |rows| rows.to_rows()),
            Self::Columnar(reader) => convert::<M, _, _>(reader, |batch| Row::from_columns(&batch)),
        }
    }

    /// The data as packed rows. `schema` types owned values, which have no schema of their own.
    pub fn into_packed_rows(self, schema: SchemaRef) -> DataReader<M::Item<PackedRows>> {
        match self {
            Self::Row(reader) => {
                convert::<M, Vec<Row>, _>(reader, move |rows| PackedRows::from_rows(&rows, &schema))
            }
            Self::PackedRow(reader) => reader,
            Self::Columnar(reader) => {
                convert::<M, _, _>(reader, |batch| PackedRows::from_columns(&batch))
            }
        }
    }

    /// The data as columns. `schema` types owned values, which have no schema of their own.
    pub fn into_columns(self, schema: SchemaRef) -> DataReader<M::Item<RecordBatch>> {
        self.into_columns_with(
            move |rows| Row::to_columns(rows, &schema),
            PackedRows::to_columns,
        )
    }

    /// The same, with an engine's own conversions.
    #[doc(hidden)]
    pub fn into_columns_with(
        self,
        from_rows: impl Fn(&[Row]) -> Result<RecordBatch> + Send + 'static,
        unpack: impl Fn(&PackedRows) -> Result<RecordBatch> + Send + 'static,
    ) -> DataReader<M::Item<RecordBatch>> {
        match self {
            Self::Row(reader) => convert::<M, Vec<Row>, _>(reader, move |rows| from_rows(&rows)),
            Self::PackedRow(reader) => {
                convert::<M, PackedRows, _>(reader, move |rows| unpack(&rows))
            }
            Self::Columnar(reader) => reader,
        }
    }
}

fn convert<M: Mode, A: Send + 'static, B: Send + 'static>(
    reader: DataReader<M::Item<A>>,
    step: impl Fn(A) -> Result<B> + Send + 'static,
) -> DataReader<M::Item<B>> {
    reader
        .and_then(move |item| future::ready(M::try_map(item, &step)))
        .boxed()
}
