//! ORC: only the needed columns, of only the stripes that may match.

mod claims;
mod fetch;
mod prune;
mod runs;
mod tail;
mod timestamps;

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use futures::Stream;
use lakehead_connector::{Counter, Error, ReadContext, Result};
use lakehead_store::blocking;
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::schema::RootDataType;
use orc_rust::stripe::StripeMetadata;
use orc_rust::{ArrowSchemaOptions, TimestampPrecision};

use self::timestamps::Timestamps;
use crate::binding::Binding;
use crate::guard::{self, unreadable};
use crate::input::Input;
use crate::types::normalize;
use crate::{FileSchema, FileSplit, Format};

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(crate) fn schema(input: &Input) -> Result<FileSchema> {
    Ok(Footer::read(input)?.schema)
}

pub(crate) async fn read(
    split: Arc<FileSplit>,
    input: Input,
    cx: ReadContext,
) -> Result<impl Stream<Item = Result<RecordBatch>>> {
    let start = move || {
        let decoder = Arc::new(Decoder::new(&split, input, cx)?);
        let stripes = decoder.metadata.stripe_metadatas().to_vec().into_iter();
        let ours = stripes.filter(move |it| split.range.contains(&it.offset()));
        Ok(ours.flat_map(move |stripe| {
            decoder
                .stripe(&stripe)
                .unwrap_or_else(|error| Box::new(iter::once(Err(error))))
        }))
    };
    Ok(guard::pull(blocking(start).await?))
}

struct Footer {
    metadata: FileMetadata,
    /// The columns as the decoder would deliver them.
    fields: Fields,
    schema: FileSchema,
}

impl Footer {
    fn read(input: &Input) -> Result<Self> {
        input.check_unchanged()?;
        let metadata = tail::read(input)?;
        let micros =
            ArrowSchemaOptions::new().with_timestamp_precision(TimestampPrecision::Microsecond);
        let fields = metadata
            .root_data_type()
            .create_arrow_schema_with_options(&HashMap::new(), micros)
            .fields;
        let schema = FileSchema {
            format: Format::Orc,
            columns: normalize(&fields),
            rows: metadata.number_of_rows(),
            text_bytes: 0,
        };
        Ok(Self {
            metadata,
            fields,
            schema,
        })
    }
}

/// All that the stripes of one split share.
struct Decoder {
    input: Input,
    metadata: FileMetadata,
    binding: Arc<Binding>,
    projected: RootDataType,
    /// The types that the library decodes, and for each column the way on from there.
    decoded: SchemaRef,
    timestamps: Vec<Timestamps>,
    batch_size: usize,
    cx: ReadContext,
}

impl Decoder {
    fn new(split: &Arc<FileSplit>, input: Input, cx: ReadContext) -> Result<Self> {
        let Footer {
            metadata,
            fields,
            schema,
        } = Footer::read(&input)?;
        let made_up = fields
            .iter()
            .enumerate()
            .all(|(index, it)| *it.name() == format!("_col{index}"));
        let binding = Arc::new(Binding::new(split, &schema, made_up, &cx)?);
        let root = metadata.root_data_type();
        let ids = binding
            .stored()
            .iter()
            .map(|&it| root.children()[it].data_type().column_index());
        let timestamps: Vec<_> = (binding.stored().iter())
            .map(|&it| Timestamps::new(&fields[it], binding.target(it), &metadata, it))
            .collect();
        Ok(Self {
            projected: root.project(&ProjectionMask::roots(root, ids)),
            decoded: Arc::new(Schema::new(
                timestamps
                    .iter()
                    .map(Timestamps::decoded)
                    .collect::<Fields>(),
            )),
            batch_size: split.scan.batch_size(&cx),
            input,
            metadata,
            binding,
            timestamps,
            cx,
        })
    }

    fn stripe(self: &Arc<Self>, stripe: &StripeMetadata) -> Result<Batches> {
        if !prune::may_match(&self.metadata, stripe, &self.binding) {
            self.cx.metrics().add(Counter::StripesSkipped, 1);
            return Ok(Box::new(iter::empty()));
        }
        self.cx.metrics().add(Counter::StripesRead, 1);
        if self.binding.stored().is_empty() {
            let rows = stripe.number_of_rows() as usize;
            return Ok(Box::new(
                Arc::clone(&self.binding).count(rows, self.batch_size),
            ));
        }
        let streams = fetch::stripe(&self.input, &self.metadata, &self.projected, stripe)?;
        claims::check_stripe(&streams, stripe, &self.metadata)?;
        let batches = NaiveStripeDecoder::new(streams, Arc::clone(&self.decoded), self.batch_size);
        let decoder = Arc::clone(self);
        let finish = move |batch: Result<_, _>| decoder.finish(&batch.map_err(unreadable)?);
        Ok(Box::new(batches.map_err(unreadable)?.map(finish)))
    }

    fn finish(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = batch.columns().iter().zip(&self.timestamps);
        let columns = columns.map(|(column, timestamps)| timestamps.restore(column, &self.cx));
        let columns = columns.collect::<Result<Vec<ArrayRef>, Error>>()?;
        self.binding.assemble(&columns, batch.num_rows())
    }
}
