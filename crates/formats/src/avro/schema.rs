//! An Avro schema, and the columns that it stands for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use lakehead_connector::{Error, Result};
use serde_json::Value as Json;

use crate::types::{distinct_name, map_of};

/// A named type may be used many times, so a short schema can stand for a vast one.
const MAX_TYPES: usize = 100_000;
const MAX_DEPTH: usize = 64;

/// How a value is encoded, and what it means.
#[derive(Clone, Debug)]
pub enum Type {
    /// It takes no byte.
    Null,
    /// One byte.
    Boolean,
    /// An `int`, a `long` or an `enum`.
    Integer(Meaning),
    /// Four bytes.
    Float,
    /// Eight.
    Double,
    /// `bytes` or a `string`.
    Bytes(Meaning),
    /// This many bytes.
    Fixed(usize, Meaning),
    /// Items of this type.
    Array(Arc<Type>),
    /// Items that are records of a key and a value.
    Map(Arc<Type>),
    /// One of these, each of which is called as its type is.
    Union(Arc<[Member]>),
    /// Each of these.
    Record(Arc<[Member]>),
    /// Debezium's decimal of any scale, which is this record of a scale and digits. It is read as text.
    VariableDecimal(Arc<Type>),
}

/// What a number or some bytes stand for.
#[derive(Clone, Debug)]
pub enum Meaning {
    /// A value of this type. A string that is no text spells it.
    Plain(DataType),
    /// The position of one of these.
    Symbol(Arc<[String]>),
    /// The digits of a decimal with this precision and scale. One that no column can hold is read as text.
    Decimal(u64, u16),
    /// A UUID, which is read as text.
    Uuid,
}

/// A field of a record, or a branch of a union.
#[derive(Debug)]
pub struct Member {
    /// Its name.
    pub name: String,
    /// Iceberg's id of it.
    pub id: Option<i64>,
    /// Its type.
    pub kind: Type,
}

/// The types that schemas have defined so far, by their full names.
#[derive(Default)]
pub struct Names {
    /// Each with its size and its height. One that is still being defined has none.
    defined: HashMap<String, Option<(Type, usize, usize)>>,
    size: usize,
    deepest: usize,
}

impl Names {
    /// Reads a schema, which may use the types of those that were read before.
    pub fn parse(&mut self, schema: &[u8]) -> Result<Type> {
        let json = serde_json::from_slice(schema)
            .map_err(|error| Error::damaged(format!("its Avro schema is not JSON: {error}")))?;
        self.read(&json, "", 0)
    }

    fn read(&mut self, json: &Json, space: &str, depth: usize) -> Result<Type> {
        self.grow(1, depth)?;
        let malformed = || {
            Error::damaged(format!(
                "its Avro schema has a type that is not sound: {:.100}",
                json.to_string()
            ))
        };
        let word = match (json, &json["type"]) {
            (Json::String(word), _) | (_, Json::String(word)) => word.as_str(),
            (Json::Array(branches), _) => {
                let mut taken = HashSet::new();
                let branch = |json| {
                    Ok(Member {
                        name: distinct_name(branch_name(json), &mut taken),
                        id: None,
                        kind: self.read(json, space, depth + 1)?,
                    })
                };
                return branches
                    .iter()
                    .map(branch)
                    .collect::<Result<_>>()
                    .map(Type::Union);
            }
            (_, Json::Null) => return Err(malformed()),
            (_, inner) => return self.read(inner, space, depth + 1),
        };
        let plain = |data_type| meaning(json, word).unwrap_or(Meaning::Plain(data_type));
        Ok(match word {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" => Type::Integer(plain(DataType::Int32)),
            "long" => Type::Integer(plain(DataType::Int64)),
            "float" => Type::Float,
            "double" => Type::Double,
            "bytes" => Type::Bytes(plain(DataType::Binary)),
            "string" => Type::Bytes(plain(DataType::Utf8)),
            "array" => Type::Array(self.read(&json["items"], space, depth + 1)?.into()),
            "map" => Type::map_of(self.read(&json["values"], space, depth + 1)?),
            "record" | "error" | "enum" | "fixed" if json.is_object() => {
                let name = full_name(
                    json["name"].as_str().unwrap_or_default(),
                    json["namespace"].as_str().unwrap_or(space),
                );
                let (space, before) = (name.rsplit_once('.').unwrap_or_default().0, self.size);
                let deepest = std::mem::replace(&mut self.deepest, depth);
                self.defined.insert(name.clone(), None);
                let kind = match word {
                    "fixed" => Type::Fixed(
                        json["size"].as_u64().ok_or_else(malformed)? as usize,
                        plain(DataType::Binary),
                    ),
                    "enum" => {
                        let symbols = json["symbols"].as_array().ok_or_else(malformed)?.iter();
                        let symbols = symbols.map(|symbol| symbol.as_str().map(str::to_owned));
                        Type::Integer(Meaning::Symbol(
                            symbols.collect::<Option<_>>().ok_or_else(malformed)?,
                        ))
                    }
                    _ => {
                        let field = |field: &Json| {
                            let name = field["name"].as_str().ok_or_else(malformed)?.to_owned();
                            Ok(Member {
                                name,
                                id: field["field-id"].as_i64(),
                                kind: self.read(&field["type"], space, depth + 1)?,
                            })
                        };
                        let fields = json["fields"]
                            .as_array()
                            .ok_or_else(malformed)?
                            .iter()
                            .map(field);
                        record(
                            fields.collect::<Result<_>>()?,
                            json["connect.name"].as_str().unwrap_or(&name),
                        )
                    }
                };
                self.defined.insert(
                    name,
                    Some((kind.clone(), self.size - before, self.deepest - depth)),
                );
                self.deepest = self.deepest.max(deepest);
                kind
            }
            name => match self
                .defined
                .get(&full_name(name, space))
                .or(self.defined.get(name))
                .cloned()
            {
                Some(Some((kind, size, height))) => {
                    self.grow(size, depth + height).map(|()| kind)?
                }
                Some(None) => {
                    return Err(Error::unsupported(format!(
                        "its Avro type {name} holds itself, which no column can"
                    )));
                }
                None => {
                    return Err(Error::damaged(format!(
                        "its Avro schema does not define the type {name:.100}"
                    )));
                }
            },
        })
    }

    fn grow(&mut self, size: usize, depth: usize) -> Result<()> {
        (self.size, self.deepest) = (self.size + size, self.deepest.max(depth));
        match self.size > MAX_TYPES || depth > MAX_DEPTH {
            true => Err(Error::unsupported(format!(
                "its Avro schema has over {MAX_TYPES} types, or is over {MAX_DEPTH} deep"
            ))),
            false => Ok(()),
        }
    }
}

fn full_name(name: &str, space: &str) -> String {
    match name.contains('.') || space.is_empty() {
        true => name.to_owned(),
        false => format!("{space}.{name}"),
    }
}

fn branch_name(json: &Json) -> &str {
    let name = json
        .as_str()
        .or(json["name"].as_str())
        .or(json["type"].as_str());
    name.and_then(|name| name.rsplit('.').next())
        .unwrap_or_default()
}

fn record(fields: Arc<[Member]>, name: &str) -> Type {
    match (name, &fields[..]) {
        (
            "io.debezium.data.VariableScaleDecimal",
            [
                Member {
                    kind: Type::Integer(_),
                    ..
                },
                Member {
                    kind: Type::Bytes(_),
                    ..
                },
            ],
        ) => Type::VariableDecimal(Type::Record(fields).into()),
        _ => Type::Record(fields),
    }
}

/// What a logical type of Avro's, of Kafka Connect's or of Debezium's makes of the type `word`. One that is
/// unknown or misplaced makes nothing of it, as the specification says.
fn meaning(json: &Json, word: &str) -> Option<Meaning> {
    use DataType::*;
    use TimeUnit::*;
    let of_connect = json["connect.name"].as_str().and_then(|name| {
        name.strip_prefix("io.debezium.time.")
            .or(name.strip_prefix("org.apache.kafka.connect."))
    });
    let (utc, parameter) = (
        || Some("UTC".into()),
        |name: &str| {
            json["connect.parameters"][name]
                .as_str()?
                .parse::<u64>()
                .ok()
        },
    );
    Some(Meaning::Plain(
        match (json["logicalType"].as_str().or(of_connect)?, word) {
            ("date" | "Date" | "data.Date", "int") => Date32,
            ("time-millis" | "Time" | "data.Time", "int") => Time32(Millisecond),
            ("time-micros" | "MicroTime", "long") => Time64(Microsecond),
            ("NanoTime", "long") => Time64(Nanosecond),
            ("timestamp-millis" | "data.Timestamp", "long") => Timestamp(Millisecond, utc()),
            ("timestamp-micros", "long") | ("ZonedTimestamp", "string") => {
                Timestamp(Microsecond, utc())
            }
            ("timestamp-nanos", "long") => Timestamp(Nanosecond, utc()),
            ("local-timestamp-millis" | "Timestamp", "long") => Timestamp(Millisecond, None),
            ("local-timestamp-micros" | "MicroTimestamp", "long") => Timestamp(Microsecond, None),
            ("local-timestamp-nanos" | "NanoTimestamp", "long") => Timestamp(Nanosecond, None),
            ("uuid", "fixed") if json["size"] == 16 => return Some(Meaning::Uuid),
            ("decimal" | "data.Decimal", "bytes" | "fixed") => {
                // Confluent's converter says 64 digits where Connect has said none.
                let digits = match of_connect {
                    Some(_) => parameter("connect.decimal.precision").unwrap_or(38),
                    None => json["precision"].as_u64().filter(|&digits| digits > 0)?,
                };
                let scale = json["scale"].as_u64().or(parameter("scale")).unwrap_or(0);
                return Some(Meaning::Decimal(
                    digits.max(scale).max(1),
                    scale.try_into().ok()?,
                ));
            }
            _ => return None,
        },
    ))
}

impl Type {
    pub(super) fn map_of(values: Self) -> Self {
        let pair = [
            ("key", Self::Bytes(Meaning::Plain(DataType::Utf8))),
            ("value", values),
        ];
        Self::Map(
            Self::Record(
                pair.map(|(name, kind)| Member {
                    name: name.to_owned(),
                    id: None,
                    kind,
                })
                .into(),
            )
            .into(),
        )
    }

    /// The type that a union is, if it has only that one and perhaps null. Any other type is itself.
    pub fn without_null(&self) -> &Self {
        let Self::Union(branches) = self else {
            return self;
        };
        let mut others = branches
            .iter()
            .filter(|branch| !matches!(branch.kind, Self::Null));
        match (others.next(), others.next()) {
            (None, _) => &Self::Null,
            (Some(only), None) if !matches!(only.kind, Self::Union(_)) => &only.kind,
            _ => self,
        }
    }

    /// That of its column. A union of several types is a struct, with a field for each.
    pub(super) fn data_type(&self) -> DataType {
        match self.without_null() {
            Self::Null => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Integer(meaning) | Self::Bytes(meaning) | Self::Fixed(_, meaning) => {
                match *meaning {
                    Meaning::Plain(ref data_type) => data_type.clone(),
                    Meaning::Decimal(digits @ ..=38, scale) => {
                        DataType::Decimal128(digits as u8, scale as i8)
                    }
                    Meaning::Decimal(..) | Meaning::Symbol(_) | Meaning::Uuid => DataType::Utf8,
                }
            }
            Self::VariableDecimal(_) => DataType::Utf8,
            Self::Array(item) => DataType::new_list(item.data_type(), true),
            Self::Map(pair) => map_of(DataType::Utf8, pair.columns()[1].data_type().clone()),
            // No table can hold an empty struct.
            Self::Record(fields) if fields.is_empty() => DataType::Utf8,
            nested @ (Self::Union(_) | Self::Record(_)) => DataType::Struct(nested.columns()),
        }
    }

    /// The members that are fields of its struct.
    pub(super) fn members(&self) -> impl Iterator<Item = &Member> {
        let (members, is_record) = match self {
            Self::Record(members) => (&members[..], true),
            Self::Union(members) => (&members[..], false),
            _ => (&[][..], false),
        };
        members
            .iter()
            .filter(move |member| is_record || !matches!(member.kind, Self::Null))
    }

    pub(super) fn columns(&self) -> Fields {
        self.members()
            .map(|member| Field::new(&member.name, member.kind.data_type(), true))
            .collect()
    }
}
