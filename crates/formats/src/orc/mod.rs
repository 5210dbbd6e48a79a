//! ORC: only the needed columns, of only the stripes that may match.

mod fetch;
mod numbers;
mod prune;
mod runs;
mod sizes;
mod stripe;
mod tail;
mod timestamps;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Fields};
use async_stream::try_stream;
use futures::Stream;
use lakehead_connector::{Counter, ReadContext, Result};
use lakehead_store::blocking;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::schema::{DataType as OrcType, RootDataType};
use orc_rust::statistics::TypeStatistics;
use orc_rust::stripe::StripeMetadata;
use orc_rust::{ArrowSchemaOptions, TimestampPrecision};

use self::stripe::StripeDecoder;
use self::timestamps::Timestamps;
pub(crate) use self::write::encode;
use crate::binding::Binding;
use crate::fixes::{Fix, Fixes};
use crate::input::Input;
use crate::split::rows_per_batch;
use crate::{FileSchema, FileSplit, Format};

pub(crate) fn schema(input: &Input) -> Result<FileSchema> {
    Ok(Footer::read(input)?.schema)
}

pub(crate) fn read(
    split: Arc<FileSplit>,
    input: Input,
    cx: ReadContext,
) -> impl Stream<Item = Result<RecordBatch>> {
    try_stream! {
        let range = split.range.clone();
        let decoder = Arc::new(blocking(move || Decoder::new(&split, input, cx)).await?);
        let Decoder { metadata, binding, batch_size, cx, .. } = decoder.as_ref();
        for stripe in metadata.stripe_metadatas().iter().filter(|stripe| range.contains(&stripe.offset())) {
            if !prune::may_match(metadata, stripe, binding) {
                cx.metrics().add(Counter::StripesSkipped, 1);
                continue;
            }
            cx.metrics().add(Counter::StripesRead, 1);
            if binding.stored().is_empty() {
                for batch in Arc::clone(binding).count(stripe.number_of_rows() as usize, *batch_size) {
                    yield batch?;
                }
                continue;
            }
            let fitting = rows_per_batch(stripe.number_of_rows(), decoder.bytes_in(stripe));
            let (shared, stripe) = (Arc::clone(&decoder), stripe.clone());
            let mut stripe = blocking(move || shared.open(&stripe)).await?;
            while !stripe.is_done() {
                for columns in stripe.step(*batch_size, fitting).await? {
                    yield decoder.finish(&columns, stripe.zone)?;
                }
            }
        }
    }
}

struct Footer {
    metadata: FileMetadata,
    /// The columns as the decoder would deliver them.
    fields: Fields,
    schema: FileSchema,
    is_julian: bool,
}

impl Footer {
    fn read(input: &Input) -> Result<Self> {
        input.check_unchanged()?;
        let (metadata, notes) = tail::read(input)?;
        let micros =
            ArrowSchemaOptions::new().with_timestamp_precision(TimestampPrecision::Microsecond);
        let fields = metadata
            .root_data_type()
            .create_arrow_schema_with_options(&HashMap::new(), micros)
            .fields;
        let roots = metadata.root_data_type().children().iter();
        let mut ids = roots.flat_map(|column| leaves(column.data_type()));
        let (fixes, columns) = Fixes::choose(&fields, |leaf| match (ids.next()?, leaf) {
            (id, DataType::Int64) if notes.timestamps.contains(&id) => Some(Fix::Microseconds),
            (_, DataType::Date32) if notes.is_julian => Some(Fix::JulianDate),
            _ => None,
        });
        let schema = FileSchema {
            rows: metadata.number_of_rows(),
            fixes,
            ..FileSchema::new(Format::Orc, columns)
        };
        Ok(Self {
            metadata,
            fields,
            schema,
            is_julian: notes.is_julian,
        })
    }
}

/// The ids of the types within a column that are no list, map or struct, in order.
fn leaves(column: &OrcType) -> Vec<usize> {
    match column {
        OrcType::Struct { children, .. } => children
            .iter()
            .flat_map(|child| leaves(child.data_type()))
            .collect(),
        OrcType::List { child, .. } => leaves(child),
        OrcType::Map { key, value, .. } => [leaves(key), leaves(value)].concat(),
        leaf => vec![leaf.column_index()],
    }
}

/// All that the stripes of one split share.
struct Decoder {
    input: Input,
    metadata: FileMetadata,
    binding: Arc<Binding>,
    projected: RootDataType,
    /// The types that the library decodes, and for each column the way on from there.
    decoded: Fields,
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
            is_julian,
        } = Footer::read(&input)?;
        let made_up = fields
            .iter()
            .enumerate()
            .all(|(index, field)| *field.name() == format!("_col{index}"));
        let binding = Arc::new(Binding::new(split, &schema, made_up, &cx)?);
        let root = metadata.root_data_type();
        let ids = binding
            .stored()
            .iter()
            .map(|&position| root.children()[position].data_type().column_index());
        let timestamps: Vec<_> = (binding.stored().iter())
            .map(|&position| {
                Timestamps::new(
                    &fields[position],
                    binding.target(position),
                    &metadata,
                    position,
                    is_julian,
                )
            })
            .collect();
        Ok(Self {
            projected: root.project(&ProjectionMask::roots(root, ids)),
            decoded: timestamps.iter().map(Timestamps::decoded).collect(),
            batch_size: split.scan.batch_size(&cx),
            input,
            metadata,
            binding,
            timestamps,
            cx,
        })
    }

    /// It blocks.
    fn open(&self, stripe: &StripeMetadata) -> Result<StripeDecoder> {
        let streams = fetch::stripe(&self.input, &self.metadata, &self.projected, stripe)?;
        sizes::check_stripe(&streams, stripe, &self.metadata)?;
        StripeDecoder::new(&streams, &self.decoded)
    }

    /// About how many bytes the text in the wanted columns of a stripe takes.
    fn bytes_in(&self, stripe: &StripeMetadata) -> u64 {
        let ids = self
            .projected
            .children()
            .iter()
            .flat_map(|column| leaves(column.data_type()));
        let text = |id: usize| match stripe
            .column_statistics()
            .get(id)
            .map(|known| known.type_statistics())
        {
            Some(Some(TypeStatistics::String { sum, .. } | TypeStatistics::Binary { sum })) => {
                sum.unsigned_abs()
            }
            Some(_) => 0,
            None => stripe.data_length() / self.metadata.root_data_type().children().len() as u64,
        };
        ids.map(text).fold(0, u64::saturating_add)
    }

    fn finish(&self, decoded: &[ArrayRef], zone: Option<Tz>) -> Result<RecordBatch> {
        let columns = decoded.iter().zip(&self.timestamps);
        let columns =
            columns.map(|(column, timestamps)| timestamps.restore(column, zone, &self.cx));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        self.binding.assemble(&columns, decoded[0].len())
    }
}
