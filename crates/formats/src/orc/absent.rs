//! What stands in for ORC in a build without it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{Stream, stream};
use lakehead_connector::{Error, ReadContext, Result};

use crate::input::Input;
use crate::options::Codec;
use crate::{FileSchema, FileSplit};

pub(crate) fn schema(_: &Input) -> Result<FileSchema> {
    Err(refusal())
}

pub(crate) fn read(
    _: Arc<FileSplit>,
    _: Input,
    _: ReadContext,
) -> impl Stream<Item = Result<RecordBatch>> {
    stream::iter([Err(refusal())])
}

pub(crate) fn encode(_: &SchemaRef, _: Codec, _: Vec<RecordBatch>) -> Result<Vec<u8>> {
    Err(refusal())
}

fn refusal() -> Error {
    Error::unsupported("this Lakehead was built without ORC.")
        .with_hint("Turn the cargo feature orc on.")
}
