use std::sync::Arc;

use arrow::datatypes::DataType;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::*;

use crate::generate::schema;

/// Counts for ever, with the next number as its offset.
struct Ticks;

impl ReaderFactory<Streaming<i64>> for Ticks {
    fn open(self: Arc<Self>, preferred: DataFormat, _: &ReadContext) -> Reader<Streaming<i64>> {
        let ticks = stream::iter(0..).map(|tick: i64| Ok((vec![Row(vec![tick.into()])], tick + 1)));
        let rows = Reader::<Streaming<i64>>::Row(ticks.boxed());
        match preferred {
            DataFormat::Row => rows,
            DataFormat::PackedRow => {
                Reader::PackedRow(rows.into_packed_rows(schema([DataType::Int64])))
            }
            DataFormat::Columnar => Reader::Columnar(rows.into_columns(schema([DataType::Int64]))),
        }
    }
}

#[tokio::test]
async fn offsets_travel_with_their_rows_through_every_format() {
    for format in DataFormat::ALL {
        let reader = Arc::new(Ticks).open(format, &ReadContext::default());
        assert_eq!(reader.format(), format);
        let items: Vec<_> = reader.into_rows().take(2).try_collect().await.unwrap();
        assert_eq!(
            items,
            [
                (vec![Row(vec![0.into()])], 1),
                (vec![Row(vec![1.into()])], 2)
            ]
        );
    }
}
