//! Random types and values, with the edges of each type well represented.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use fastrand::Rng;
use lakehead_connector::{Row, Value};

pub(crate) fn map_of(key: DataType, value: DataType) -> DataType {
    let entry = vec![
        Field::new("key", key, false),
        Field::new("value", value, true),
    ];
    DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
}

pub(crate) fn fields(types: impl IntoIterator<Item = DataType>) -> Vec<Field> {
    types
        .into_iter()
        .enumerate()
        .map(|(i, data_type)| Field::new(format!("c{i}"), data_type, true))
        .collect()
}

pub(crate) fn schema(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    Arc::new(Schema::new(fields(types)))
}

pub(crate) fn data_type(rng: &mut Rng, depth: usize) -> DataType {
    use DataType::*;
    match rng.u8(..8) {
        0 if depth > 0 => DataType::new_list(data_type(rng, depth - 1), true),
        1 if depth > 0 => {
            Struct(fields((0..rng.usize(1..4)).map(|_| data_type(rng, depth - 1))).into())
        }
        2 if depth > 0 => map_of(data_type(rng, 0), data_type(rng, depth - 1)),
        _ => rng
            .choice([
                Boolean,
                Int8,
                Int16,
                Int32,
                Int64,
                UInt8,
                UInt64,
                Float32,
                Float64,
                Date32,
                Utf8,
                Utf8View,
                LargeUtf8,
                Binary,
                BinaryView,
                Decimal128(9, 2),
                Decimal128(18, 0),
                Decimal128(19, 4),
                Decimal128(38, 10),
                Timestamp(TimeUnit::Microsecond, None),
                Time32(TimeUnit::Second),
                Timestamp(TimeUnit::Nanosecond, Some("Europe/Oslo".into())),
            ])
            .unwrap(),
    }
}

pub(crate) fn value(rng: &mut Rng, data_type: &DataType) -> Value {
    if rng.u8(..5) == 0 {
        Value::Null
    } else {
        present(rng, data_type)
    }
}

fn present(rng: &mut Rng, data_type: &DataType) -> Value {
    use DataType::*;
    let mut between = |min: i128, max: i128| {
        let picks = [
            min,
            max,
            0,
            1,
            rng.i128(min..=max),
            rng.i128(min..=max) >> rng.u32(..127),
        ];
        picks[rng.usize(..picks.len())]
    };
    let bits = 8 * data_type.primitive_width().unwrap_or(1).min(8);
    let signed = between(-1 << (bits - 1), (1 << (bits - 1)) - 1) as i64;
    match data_type {
        Boolean => Value::Bool(signed > 0),
        Int8 | Int16 | Int32 | Int64 | Time32(_) => Value::Int(signed),
        UInt8 | UInt64 => Value::UInt(between(0, (1 << bits) - 1) as u64),
        Date32 => Value::Date(signed as i32),
        Timestamp(..) => Value::Timestamp(signed),
        Decimal128(digits, _) => {
            let max = 10_i128.pow((*digits).into()) - 1;
            Value::Decimal(between(-max, max))
        }
        Float32 | Float64 => Value::Float(
            rng.choice([f64::NAN, f64::INFINITY, -0.0, 0.0, -1.5, 2.25, 7.0])
                .unwrap(),
        ),
        Utf8 | Utf8View | LargeUtf8 => Value::Text(
            (0..rng.usize(..10))
                .map(|_| rng.choice(['a', 'b', 'é', '東']).unwrap())
                .collect(),
        ),
        Binary | BinaryView => Value::Bytes((0..rng.usize(..20)).map(|_| rng.u8(..)).collect()),
        List(element) => Value::List(
            (0..rng.choice([0, 1, 3, 3, 65]).unwrap())
                .map(|_| value(rng, element.data_type()))
                .collect(),
        ),
        Struct(fields) => Value::Struct(
            fields
                .iter()
                .map(|field| value(rng, field.data_type()))
                .collect(),
        ),
        Map(entry, _) if let Struct(parts) = entry.data_type() => {
            let entries = (0..rng.usize(..4)).map(|_| {
                (
                    present(rng, parts[0].data_type()),
                    value(rng, parts[1].data_type()),
                )
            });
            Value::Map(entries.collect())
        }
        other => panic!("no values for {other}"),
    }
}

pub(crate) fn rows(rng: &mut Rng, schema: &Schema, count: usize) -> Vec<Row> {
    (0..count)
        .map(|_| {
            Row(schema
                .fields()
                .iter()
                .map(|field| value(rng, field.data_type()))
                .collect())
        })
        .collect()
}
