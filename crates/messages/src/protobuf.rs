//! Protobuf: the registry's `.proto` text, and the messages that it describes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lakehead_connector::{Error, Result, Row, Value};
use lakehead_formats::{RecordSchema, decimal_text, map_of};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor, ReflectMessage,
    Value as Proto,
};
use protox::file::{File, FileResolver, GoogleFileResolver};

/// The name under which a schema's own file is compiled.
const ROOT: &str = "schema of the message.proto";
/// A message may be used many times, so a short schema can stand for a vast one.
const MAX_FIELDS: usize = 100_000;
const MAX_DEPTH: usize = 32;
/// What the registry lets a schema import without a reference, beside Protobuf's own files.
const BUILT_IN: [(&str, &str); 7] = [
    (
        "google/type/decimal.proto",
        "package google.type; message Decimal { string value = 1; }",
    ),
    (
        "google/type/latlng.proto",
        "package google.type; message LatLng { double latitude = 1; double longitude = 2; }",
    ),
    (
        "google/type/money.proto",
        "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "confluent/meta.proto",
        "package confluent; import 'google/protobuf/descriptor.proto';
         message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
    (
        "google/type/date.proto",
        "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

/// Compiles a schema, which may import the files that it has `references` to.
pub(crate) fn compile(schema: String, references: Vec<(String, String)>) -> Result<FileDescriptor> {
    let built_in =
        BUILT_IN.map(|(name, text)| (name.to_owned(), format!("syntax = 'proto3'; {text}")));
    let sources = built_in
        .into_iter()
        .chain(references)
        .chain([(ROOT.to_owned(), schema)]);
    let mut compiler = protox::Compiler::with_file_resolver(Sources(sources.collect()));
    let failed = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("its Protobuf schema does not compile: {cause}"))
    };
    compiler.open_file(ROOT).map_err(|error| failed(&error))?;
    compiler
        .descriptor_pool()
        .get_file_by_name(ROOT)
        .ok_or_else(|| failed(&"it is empty"))
}

/// Files by their names. No import reaches the disk.
struct Sources(HashMap<String, String>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let Some(text) = self.0.get(name) else {
            return GoogleFileResolver::new().open_file(name);
        };
        // Some clients register a descriptor, and not text.
        match BASE64_STANDARD
            .decode(text)
            .ok()
            .and_then(|bytes| FileDescriptorProto::decode(&*bytes).ok())
        {
            Some(file) => Ok(File::from_file_descriptor_proto(FileDescriptorProto {
                name: Some(name.to_owned()),
                ..file
            })),
            None => File::from_source(name, text),
        }
    }
}

/// The messages of one type, as rows.
pub(crate) struct ProtobufRecords {
    message: MessageDescriptor,
    columns: Fields,
}

impl ProtobufRecords {
    /// Those of the type that `path` leads to: a position in `file`, then one within that, and so on.
    pub(crate) fn new(file: &FileDescriptor, path: &[usize]) -> Result<Self> {
        let outermost = file.messages().nth(path.first().copied().unwrap_or(0));
        let message = path.iter().skip(1).fold(outermost, |outer, &position| {
            outer?.child_messages().nth(position)
        });
        let message = message.ok_or_else(|| {
            Error::invalid("it names a type of message that its Protobuf schema does not have")
        })?;
        let columns = Typing {
            within: Vec::new(),
            count: 0,
        }
        .fields(&message)?;
        Ok(Self { message, columns })
    }
}

impl RecordSchema for ProtobufRecords {
    fn columns(&self) -> &Fields {
        &self.columns
    }

    fn decode(&self, records: &[&[u8]]) -> Result<Vec<ArrayRef>> {
        let row = |bytes: &&[u8]| {
            let message = DynamicMessage::decode(self.message.clone(), *bytes);
            values(
                &message.map_err(|error| Error::invalid(error.to_string()))?,
                &self.columns,
            )
            .map(Row)
        };
        let rows = records.iter().map(row).collect::<Result<Vec<_>>>()?;
        Ok(
            Row::to_columns(&rows, &Arc::new(Schema::new(self.columns.clone())))?
                .columns()
                .to_vec(),
        )
    }
}

struct Typing {
    /// The messages whose fields are being typed.
    within: Vec<MessageDescriptor>,
    count: usize,
}

impl Typing {
    fn fields(&mut self, message: &MessageDescriptor) -> Result<Fields> {
        self.count += message.fields().len();
        if self.count > MAX_FIELDS {
            return Err(Error::invalid(format!(
                "its Protobuf schema has over {MAX_FIELDS} fields"
            )));
        }
        self.within.push(message.clone());
        let fields = message
            .fields()
            .map(|field| Ok(Field::new(field.name(), self.field(&field)?, true)))
            .collect();
        self.within.pop();
        fields
    }

    fn field(&mut self, field: &FieldDescriptor) -> Result<DataType> {
        Ok(match field.kind() {
            Kind::Message(entry) if field.is_map() => map_of(
                self.field(&entry.map_entry_key_field())?,
                self.field(&entry.map_entry_value_field())?,
            ),
            kind if field.is_list() => DataType::new_list(self.kind(&kind)?, true),
            kind => self.kind(&kind)?,
        })
    }

    fn kind(&mut self, kind: &Kind) -> Result<DataType> {
        Ok(match kind {
            Kind::Bool => DataType::Boolean,
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => DataType::Int32,
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => {
                DataType::Int64
            }
            Kind::Uint64 | Kind::Fixed64 => DataType::Decimal128(20, 0),
            Kind::Float => DataType::Float32,
            Kind::Double => DataType::Float64,
            Kind::Bytes => DataType::Binary,
            Kind::String | Kind::Enum(_) => DataType::Utf8,
            Kind::Message(message) => match message.full_name() {
                "google.protobuf.Timestamp" => {
                    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
                }
                "confluent.type.Decimal"
                | "google.protobuf.Struct"
                | "google.protobuf.Value"
                | "google.protobuf.ListValue" => DataType::Utf8,
                _ if let Some(inner) = wrapped(message) => self.field(&inner)?,
                // No struct can hold itself, or nothing. These are JSON text.
                _ if self.within.contains(message)
                    || self.within.len() >= MAX_DEPTH
                    || message.fields().len() == 0 =>
                {
                    DataType::Utf8
                }
                _ => DataType::Struct(self.fields(message)?),
            },
        })
    }
}

/// The one field of a message such as `StringValue`, which stands for a scalar that may be null.
fn wrapped(message: &MessageDescriptor) -> Option<FieldDescriptor> {
    let is_wrapper = message.parent_file().name() == "google/protobuf/wrappers.proto";
    message
        .get_field(1)
        .filter(|field| is_wrapper && field.kind().as_message().is_none())
}

fn values(message: &DynamicMessage, columns: &Fields) -> Result<Vec<Value>> {
    if let Some(unknown) = message.unknown_fields().next() {
        return Err(Error::invalid(format!(
            "it has the field number {}, which its Protobuf schema lacks",
            unknown.number()
        )));
    }
    let descriptor = message.descriptor();
    let each = descriptor.fields().zip(columns).map(|(field, column)| {
        match field.supports_presence() && !message.has_field(&field) {
            true => Ok(Value::Null),
            false => value(
                &message.get_field(&field),
                &field.kind(),
                column.data_type(),
            ),
        }
    });
    each.collect()
}

fn value(given: &Proto, kind: &Kind, to: &DataType) -> Result<Value> {
    Ok(match (given, to) {
        (Proto::Bool(truth), _) => Value::Bool(*truth),
        (Proto::I32(number), _) => Value::Int((*number).into()),
        (Proto::U32(number), _) => Value::Int((*number).into()),
        (Proto::I64(number), _) => Value::Int(*number),
        (Proto::U64(number), _) => Value::Decimal((*number).into()),
        (Proto::F32(number), _) => Value::Float((*number).into()),
        (Proto::F64(number), _) => Value::Float(*number),
        (Proto::String(text), _) => Value::Text(text.clone()),
        (Proto::Bytes(bytes), _) => Value::Bytes(bytes.to_vec()),
        (Proto::EnumNumber(number), _) => {
            let known = kind
                .as_enum()
                .and_then(|symbols| symbols.get_value(*number));
            Value::Text(known.map_or_else(|| number.to_string(), |symbol| symbol.name().to_owned()))
        }
        (Proto::List(items), DataType::List(item)) => Value::List(
            items
                .iter()
                .map(|own| value(own, kind, item.data_type()))
                .collect::<Result<_>>()?,
        ),
        (Proto::Map(pairs), DataType::Map(entry, _))
            if let (DataType::Struct(parts), Kind::Message(entry)) = (entry.data_type(), kind) =>
        {
            let (mut pairs, kind) = (Vec::from_iter(pairs), entry.map_entry_value_field().kind());
            pairs.sort_unstable_by_key(|(key, _)| *key);
            let pair = |(key, own): (&prost_reflect::MapKey, _)| {
                Ok((
                    value(&key.clone().into(), &kind, parts[0].data_type())?,
                    value(own, &kind, parts[1].data_type())?,
                ))
            };
            Value::Map(pairs.into_iter().map(pair).collect::<Result<_>>()?)
        }
        (Proto::Message(message), DataType::Struct(columns)) => {
            Value::Struct(values(message, columns)?)
        }
        (Proto::Message(message), _) => scalar(message, to).ok_or_else(|| {
            Error::invalid(format!(
                "it has a {} that is out of range",
                message.descriptor().name()
            ))
        })?,
        _ => return Err(Error::invalid("it does not match its Protobuf schema")),
    })
}

/// A message that has no struct for its column.
fn scalar(message: &DynamicMessage, to: &DataType) -> Option<Value> {
    let (descriptor, field) = (message.descriptor(), |number| {
        message.get_field_by_number(number)
    });
    Some(match (descriptor.full_name(), wrapped(&descriptor)) {
        (_, Some(inner)) => value(&*field(1)?, &inner.kind(), to).ok()?,
        ("google.protobuf.Timestamp", _) => Value::Timestamp(
            field(1)?
                .as_i64()?
                .checked_mul(1_000_000)?
                .checked_add((field(2)?.as_i32()? / 1000).into())?,
        ),
        ("confluent.type.Decimal", _) => {
            Value::Text(decimal_text(field(1)?.as_bytes()?, field(3)?.as_i32()?).ok()?)
        }
        _ => Value::Text(serde_json::to_string(message).ok()?),
    })
}
