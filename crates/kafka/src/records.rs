//! Some records of a topic, and the metadata that they have.

use std::borrow::Cow;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int32Array, Int64Array, MapBuilder, MapFieldNames, StringBuilder, StringViewArray,
    TimestampMicrosecondArray,
};
use arrow::datatypes::{DataType, Field, TimeUnit};
use bytes::Bytes;
use lakehead_formats::map_of;
use lakehead_messages::Message;
use rdkafka::message::Headers;

/// Records as they came.
#[derive(Default)]
pub(crate) struct Records {
    text: Vec<u8>,
    each: Vec<Record>,
}

struct Record {
    partition: i32,
    offset: i64,
    milliseconds: Option<i64>,
    /// Where each part is in the text. A tombstone has no value.
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    headers: Vec<(String, Option<Range<usize>>)>,
}

impl Records {
    /// The columns of [`Records::metadata`].
    pub(crate) fn fields() -> [Field; 5] {
        let columns = [
            ("_partition", DataType::Int32),
            ("_offset", DataType::Int64),
            ("_key", DataType::Utf8View),
            (
                "_timestamp",
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            ),
            ("_headers", map_of(DataType::Utf8, DataType::Utf8)),
        ];
        columns.map(|(name, data_type)| Field::new(name, data_type, true))
    }

    pub(crate) fn push(&mut self, message: &impl rdkafka::Message) {
        let mut keep = |bytes: &[u8]| {
            self.text.extend_from_slice(bytes);
            self.text.len() - bytes.len()..self.text.len()
        };
        let mut headers = Vec::new();
        // The bindings panic at a name that is not UTF-8, which the protocol does not allow.
        let all = message.headers().into_iter().flat_map(|all| {
            (0..all.count())
                .filter_map(move |index| catch_unwind(AssertUnwindSafe(|| all.get(index))).ok())
        });
        for header in all {
            // A map has each name once, and Kafka's own clients take the last.
            headers.retain(|(name, _)| name != header.key);
            headers.push((header.key.to_owned(), header.value.map(&mut keep)));
        }
        self.each.push(Record {
            partition: message.partition(),
            offset: message.offset(),
            milliseconds: message.timestamp().to_millis(),
            key: message.key().map(&mut keep),
            value: message
                .payload()
                .filter(|payload| !payload.is_empty())
                .map(keep),
            headers,
        });
    }

    pub(crate) fn len(&self) -> usize {
        self.each.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn messages(&self) -> Vec<Message> {
        let text = Bytes::copy_from_slice(&self.text);
        let part = |range: &Option<Range<usize>>| range.clone().map(|range| text.slice(range));
        self.each
            .iter()
            .map(|record| Message {
                key: part(&record.key),
                value: part(&record.value),
            })
            .collect()
    }

    /// The offset of the first whose time is `milliseconds` or later.
    pub(crate) fn first_since(&self, milliseconds: i64) -> Option<i64> {
        self.each
            .iter()
            .find(|record| record.milliseconds >= Some(milliseconds))
            .map(|record| record.offset)
    }

    pub(crate) fn metadata(&self, positions: &[usize]) -> Vec<ArrayRef> {
        let each = || positions.iter().map(|&position| &self.each[position]);
        let text = |range: &Option<Range<usize>>| {
            let bytes = &self.text[range.clone()?];
            Some(str::from_utf8(bytes).map_or_else(
                |_| Cow::Owned(bytes.escape_ascii().to_string()),
                Cow::Borrowed,
            ))
        };
        let times: TimestampMicrosecondArray = each()
            .map(|record| record.milliseconds?.checked_mul(1000))
            .collect();
        let names = MapFieldNames {
            entry: "entries".to_owned(),
            key: "key".to_owned(),
            value: "value".to_owned(),
        };
        let mut headers = MapBuilder::new(Some(names), StringBuilder::new(), StringBuilder::new());
        for record in each() {
            for (name, value) in &record.headers {
                headers.keys().append_value(name);
                headers.values().append_option(text(value));
            }
            // It fails only if there are not as many values as keys.
            let _ = headers.append(true);
        }
        vec![
            Arc::new(Int32Array::from_iter_values(
                each().map(|record| record.partition),
            )),
            Arc::new(Int64Array::from_iter_values(
                each().map(|record| record.offset),
            )),
            Arc::new(
                each()
                    .map(|record| text(&record.key))
                    .collect::<StringViewArray>(),
            ),
            Arc::new(times.with_timezone("UTC")),
            Arc::new(headers.finish()),
        ]
    }
}
