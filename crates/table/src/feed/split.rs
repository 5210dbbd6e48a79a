//! A share of a table's stream, whose rows say what has become of them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use lakehead_connector::{
    ChangeType, DataFormat, InlineRows, ReadContext, Reader, ReaderFactory, Result, StreamRequest,
};
use serde::{Deserialize, Serialize};

use super::{overtaken, with_label};

/// A share of the stream of a table whose own splits are of the type `S`.
#[derive(Serialize, Deserialize)]
pub enum StreamSplit<S> {
    /// New rows, where the table has them. With the table's columns, and those of the request.
    Inserted(Arc<S>, [SchemaRef; 2]),
    /// Rows that it took reading to find.
    Changed(Arc<InlineRows>),
}

impl<S> StreamSplit<S> {
    /// Makes splits of new rows from the table's own, which must have all its columns.
    pub fn inserted(request: &StreamRequest) -> impl Fn(S) -> Self + use<S> {
        let columns = [request.schema.columns(), &request.columns].map(Arc::clone);
        move |split| Self::Inserted(Arc::new(split), columns.clone())
    }

    pub(super) fn changed(
        rows: &RecordBatch,
        label: ChangeType,
        columns: &SchemaRef,
    ) -> Result<Self> {
        Ok(Self::Changed(Arc::new(InlineRows(with_label(
            rows, label, columns,
        )?))))
    }
}

impl<S: ReaderFactory> ReaderFactory for StreamSplit<S> {
    fn open(self: Arc<Self>, preferred: DataFormat, cx: &ReadContext) -> Reader {
        match self.as_ref() {
            Self::Changed(rows) => Arc::clone(rows).open(preferred, cx),
            Self::Inserted(split, [own, all]) => {
                let (rows, all) = (
                    Arc::clone(split)
                        .open(preferred, cx)
                        .into_columns(Arc::clone(own)),
                    Arc::clone(all),
                );
                Reader::Columnar(
                    rows.map(move |rows| {
                        with_label(&rows.map_err(overtaken)?, ChangeType::Insert, &all)
                    })
                    .boxed(),
                )
            }
        }
    }

    fn is_remote(&self) -> bool {
        matches!(self, Self::Inserted(split, _) if split.is_remote())
    }

    fn size(&self) -> Option<u64> {
        match self {
            Self::Inserted(split, _) => split.size(),
            Self::Changed(_) => None,
        }
    }
}
