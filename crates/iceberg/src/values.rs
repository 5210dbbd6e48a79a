//! The primitive types, and the forms that their values take in metadata.

use arrow::array::StringArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use lakehead_connector::Value;
use lakehead_formats::avro::Datum;
use lakehead_table::partitioning::{decimal_bytes, spell_hidden};
use serde_json::Value as Json;
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Primitive {
    /// It holds only nulls.
    Unknown,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal(u8, i8),
    Date,
    Time,
    Timestamp {
        unit: TimeUnit,
        is_instant: bool,
    },
    String,
    /// A query sees it as text.
    Uuid,
    Binary,
    /// Bytes of one length.
    Fixed(usize),
}

impl Primitive {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let timestamp = |unit| Self::Timestamp {
            unit,
            is_instant: name.contains("tz"),
        };
        Some(match name {
            "unknown" => Self::Unknown,
            "boolean" => Self::Boolean,
            "int" => Self::Int,
            "long" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" | "timestamptz" => timestamp(TimeUnit::Microsecond),
            "timestamp_ns" | "timestamptz_ns" => timestamp(TimeUnit::Nanosecond),
            "string" => Self::String,
            "uuid" => Self::Uuid,
            "binary" => Self::Binary,
            _ if let Some(rest) = name.strip_prefix("fixed[") => {
                Self::Fixed(rest.strip_suffix(']')?.trim().parse::<u16>().ok()?.into())
            }
            _ => {
                let (digits, scale) = name
                    .strip_prefix("decimal(")?
                    .strip_suffix(')')?
                    .split_once(',')?;
                let (digits, scale): (u8, i8) =
                    (digits.trim().parse().ok()?, scale.trim().parse().ok()?);
                ((1..=38).contains(&digits) && (0..=digits as i8).contains(&scale))
                    .then_some(Self::Decimal(digits, scale))?
            }
        })
    }

    pub(crate) fn arrow(self) -> DataType {
        match self {
            Self::Unknown => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(digits, scale) => DataType::Decimal128(digits, scale),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp { unit, is_instant } => {
                DataType::Timestamp(unit, is_instant.then(|| "UTC".into()))
            }
            Self::String | Self::Uuid => DataType::Utf8,
            Self::Binary | Self::Fixed(_) => DataType::Binary,
        }
    }

    /// The type in which a file has it.
    pub(crate) fn in_files(self) -> DataType {
        match self {
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Fixed(length) => DataType::FixedSizeBinary(length as i32),
            other => other.arrow(),
        }
    }

    /// The name of the one that a table gives back as `data_type`, which is storable.
    pub(crate) fn name_for(data_type: &DataType) -> String {
        use DataType::*;
        let name = match data_type {
            Decimal128(digits, scale) => &format!("decimal({digits}, {scale})"),
            Boolean => "boolean",
            Int32 => "int",
            Int64 => "long",
            Float32 => "float",
            Float64 => "double",
            Date32 => "date",
            Time64(_) => "time",
            Timestamp(_, None) => "timestamp",
            Timestamp(_, Some(_)) => "timestamptz",
            Binary => "binary",
            _ => "string",
        };
        name.to_owned()
    }

    /// Whether a column may become `wider` where it lies.
    pub(crate) fn promotes_to(self, wider: Self) -> bool {
        match (self, wider) {
            (Self::Decimal(own, own_scale), Self::Decimal(digits, scale)) => {
                own < digits && own_scale == scale
            }
            pair => matches!(pair, (Self::Int, Self::Long) | (Self::Float, Self::Double)),
        }
    }

    /// How many of its steps a day has, if it is a date or a timestamp.
    pub(crate) fn per_day(self) -> Option<i64> {
        match self {
            Self::Date => Some(1),
            Self::Timestamp {
                unit: TimeUnit::Nanosecond,
                ..
            } => Some(86_400_000_000_000),
            Self::Timestamp { .. } => Some(86_400_000_000),
            _ => None,
        }
    }

    /// The value that is stored as this whole number.
    pub(crate) fn of_integer(self, number: i64) -> Option<Value> {
        match self {
            Self::Int | Self::Long | Self::Time => Some(Value::Int(number)),
            Self::Date => number.try_into().ok().map(Value::Date),
            Self::Timestamp { .. } => Some(Value::Timestamp(number)),
            _ => None,
        }
    }

    /// A bound. One from before the column was promoted has the length of the earlier type.
    pub(crate) fn of_bytes(self, bytes: &[u8]) -> Option<Value> {
        let (four, eight) = (
            <[u8; 4]>::try_from(bytes).ok(),
            <[u8; 8]>::try_from(bytes).ok(),
        );
        match self {
            Self::Unknown => None,
            Self::Boolean => Some(Value::Bool(*bytes.first()? != 0)),
            Self::Float | Self::Double => {
                let narrow = four.map(|bytes| f32::from_le_bytes(bytes).into());
                narrow.or(eight.map(f64::from_le_bytes)).map(Value::Float)
            }
            Self::Decimal(..) => {
                let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xFF }; 16];
                wide[16_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
                Some(Value::Decimal(i128::from_be_bytes(wide)))
            }
            Self::String => str::from_utf8(bytes).ok().map(Value::from),
            Self::Uuid => Some(Uuid::from_slice(bytes).ok()?.to_string().into()),
            Self::Binary | Self::Fixed(_) => Some(Value::Bytes(bytes.to_vec())),
            Self::Int | Self::Long | Self::Date | Self::Time | Self::Timestamp { .. } => {
                let narrow = |bytes| {
                    i64::from(i32::from_le_bytes(bytes)).checked_mul(self.per_day().unwrap_or(1))
                };
                self.of_integer(four.and_then(narrow).or(eight.map(i64::from_le_bytes))?)
            }
        }
    }

    /// The bytes of a bound.
    pub(crate) fn to_bytes(self, value: &Value) -> Option<Vec<u8>> {
        Some(match (self, value) {
            (_, Value::Bool(truth)) => vec![u8::from(*truth)],
            (Self::Int, Value::Int(number)) => i32::try_from(*number).ok()?.to_le_bytes().into(),
            (_, Value::Date(day)) => day.to_le_bytes().into(),
            (_, Value::Int(number) | Value::Timestamp(number)) => number.to_le_bytes().into(),
            (Self::Float, Value::Float(float)) => (*float as f32).to_le_bytes().into(),
            (_, Value::Float(float)) => float.to_le_bytes().into(),
            (_, Value::Decimal(digits)) => decimal_bytes(*digits),
            (Self::Uuid, Value::Text(text)) => Uuid::try_parse(text).ok()?.into_bytes().into(),
            (_, Value::Text(text)) => text.as_bytes().into(),
            (_, Value::Bytes(bytes)) => bytes.clone(),
            _ => return None,
        })
    }

    /// The text of a hidden level's value, as a writer of rows spells it.
    pub(crate) fn to_hidden(self, value: &Value) -> Option<String> {
        match self {
            Self::Uuid => spell_hidden(&Value::Bytes(self.to_bytes(value)?)),
            _ => spell_hidden(value),
        }
    }

    /// The value that is spelled so.
    pub(crate) fn of_hidden(self, text: &str) -> Option<Value> {
        match self {
            Self::Boolean => text.parse().ok().map(Value::Bool),
            Self::Float | Self::Double => text.parse().ok().map(Value::Float),
            Self::Decimal(..) => text.parse().ok().map(Value::Decimal),
            Self::String => Some(text.into()),
            Self::Uuid | Self::Binary | Self::Fixed(_) => {
                let byte = |start| u8::from_str_radix(text.get(start..start + 2)?, 16).ok();
                self.of_bytes(
                    &(0..text.len())
                        .step_by(2)
                        .map(byte)
                        .collect::<Option<Vec<_>>>()?,
                )
            }
            _ => self.of_integer(text.parse().ok()?),
        }
    }

    /// A value of a file's partition.
    pub(crate) fn of_datum(self, datum: Datum<'_>) -> Option<Value> {
        match (datum.integer(), datum.bytes()) {
            (Some(number), _) => self.of_integer(number),
            (_, Some(text)) if self == Self::Uuid && text.len() > 16 => {
                Some(Uuid::try_parse_ascii(text).ok()?.to_string().into())
            }
            (_, Some(bytes)) => self.of_bytes(bytes),
            _ => datum.is_null().then_some(Value::Null),
        }
    }

    /// A column's default.
    pub(crate) fn of_json(self, json: &Json) -> Option<Value> {
        let text = json
            .as_str()
            .map_or_else(|| json.to_string(), str::to_owned);
        if self == Self::Uuid {
            return Some(Uuid::try_parse(&text).ok()?.to_string().into());
        }
        if self.arrow() == DataType::Binary {
            return self.of_hidden(&text);
        }
        let typed = cast(&StringArray::from(vec![text]), &self.arrow()).ok()?;
        Value::from_column(&typed)
            .ok()?
            .pop()
            .filter(|value| !value.is_null())
    }

    /// The bytes that a bucket is the hash of. Equal values have equal bytes, whether or not their column was promoted.
    pub(crate) fn hashed(self, value: &Value) -> Option<Vec<u8>> {
        Some(match (self, value) {
            (
                Self::Timestamp {
                    unit: TimeUnit::Nanosecond,
                    ..
                },
                Value::Timestamp(time),
            ) => time.div_euclid(1000).to_le_bytes().into(),
            (Self::Int | Self::Long | Self::Time, Value::Int(number))
            | (Self::Timestamp { .. }, Value::Timestamp(number)) => number.to_le_bytes().into(),
            (Self::Date, Value::Date(day)) => i64::from(*day).to_le_bytes().into(),
            (Self::Decimal(..), Value::Decimal(_))
            | (Self::String | Self::Uuid, Value::Text(_))
            | (Self::Binary | Self::Fixed(_), Value::Bytes(_)) => self.to_bytes(value)?,
            _ => return None,
        })
    }
}
