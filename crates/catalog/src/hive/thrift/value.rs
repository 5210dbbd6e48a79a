//! Any Thrift value. A struct that is read, changed and sent back keeps the fields that Lakehead does not know.

use std::collections::BTreeMap;

use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol,
    TSetIdentifier, TStructIdentifier, TType,
};
use thrift::{ProtocolErrorKind, new_protocol_error};

use crate::hive::metastore::Parameters;

#[derive(Clone)]
pub(super) enum Value {
    Bool(bool),
    Byte(i8),
    Short(i16),
    Int(i32),
    Long(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Struct),
    List(TType, Vec<Value>),
    Set(TType, Vec<Value>),
    Map([TType; 2], Vec<[Value; 2]>),
}

/// Fields by their numbers. One that is missing, or has another type, reads as empty.
#[derive(Clone, Default)]
pub(super) struct Struct(pub(super) BTreeMap<i16, Value>);

static EMPTY: Struct = Struct(BTreeMap::new());

impl Struct {
    pub(super) fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    pub(super) fn text(&self, id: i16) -> String {
        self.0.get(&id).map(Value::text).unwrap_or_default()
    }

    pub(super) fn number(&self, id: i16) -> Option<i64> {
        match self.0.get(&id)? {
            Value::Int(number) => Some((*number).into()),
            Value::Long(number) => Some(*number),
            _ => None,
        }
    }

    pub(super) fn inner(&self, id: i16) -> &Self {
        self.0.get(&id).map_or(&EMPTY, Value::fields)
    }

    pub(super) fn structs(&self, id: i16) -> impl Iterator<Item = &Self> {
        self.items(id).iter().map(Value::fields)
    }

    pub(super) fn texts(&self, id: i16) -> Vec<String> {
        self.items(id).iter().map(Value::text).collect()
    }

    pub(super) fn parameters(&self, id: i16) -> Parameters {
        match self.0.get(&id) {
            Some(Value::Map(_, pairs)) => pairs
                .iter()
                .map(|[name, value]| (name.text(), value.text()))
                .collect(),
            _ => Parameters::new(),
        }
    }

    fn items(&self, id: i16) -> &[Value] {
        match self.0.get(&id) {
            Some(Value::List(_, items)) => items,
            _ => &[],
        }
    }

    /// One whose values are nested at most to this `depth`.
    pub(super) fn read(input: &mut impl TInputProtocol, depth: usize) -> thrift::Result<Self> {
        input.read_struct_begin()?;
        let mut fields = BTreeMap::new();
        while let field = input.read_field_begin()?
            && field.field_type != TType::Stop
        {
            fields.insert(
                field.id.unwrap_or_default(),
                Value::read(input, field.field_type, depth)?,
            );
            input.read_field_end()?;
        }
        input.read_struct_end().map(|()| Self(fields))
    }

    pub(super) fn write(&self, output: &mut impl TOutputProtocol) -> thrift::Result<()> {
        output.write_struct_begin(&TStructIdentifier::new(""))?;
        for (&id, value) in &self.0 {
            output.write_field_begin(&TFieldIdentifier {
                name: None,
                field_type: value.kind(),
                id: Some(id),
            })?;
            value.write(output)?;
            output.write_field_end()?;
        }
        output.write_field_stop()?;
        output.write_struct_end()
    }
}

impl Value {
    fn text(&self) -> String {
        match self {
            Self::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            _ => String::new(),
        }
    }

    fn fields(&self) -> &Struct {
        match self {
            Self::Struct(fields) => fields,
            _ => &EMPTY,
        }
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::Byte(_) => TType::I08,
            Self::Short(_) => TType::I16,
            Self::Int(_) => TType::I32,
            Self::Long(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    fn read<P: TInputProtocol>(input: &mut P, kind: TType, depth: usize) -> thrift::Result<Self> {
        let depth = depth.checked_sub(1).ok_or_else(|| {
            new_protocol_error(ProtocolErrorKind::DepthLimit, "it is nested too deeply")
        })?;
        let items = |input: &mut P, kind, size| {
            (0..size)
                .map(|_| Self::read(input, kind, depth))
                .collect::<thrift::Result<_>>()
        };
        match kind {
            TType::Bool => input.read_bool().map(Self::Bool),
            TType::I08 => input.read_i8().map(Self::Byte),
            TType::I16 => input.read_i16().map(Self::Short),
            TType::I32 => input.read_i32().map(Self::Int),
            TType::I64 => input.read_i64().map(Self::Long),
            TType::Double => input.read_double().map(Self::Double),
            TType::String => input.read_bytes().map(Self::Bytes),
            TType::Struct => Struct::read(input, depth).map(Self::Struct),
            TType::List => {
                let TListIdentifier { element_type, size } = input.read_list_begin()?;
                let items = items(input, element_type, size)?;
                input
                    .read_list_end()
                    .map(|()| Self::List(element_type, items))
            }
            TType::Set => {
                let TSetIdentifier { element_type, size } = input.read_set_begin()?;
                let items = items(input, element_type, size)?;
                input
                    .read_set_end()
                    .map(|()| Self::Set(element_type, items))
            }
            TType::Map => {
                let TMapIdentifier {
                    key_type,
                    value_type,
                    size,
                } = input.read_map_begin()?;
                let [key, value] = [key_type, value_type].map(|kind| kind.unwrap_or(TType::String));
                let pair = |_| {
                    Ok([
                        Self::read(input, key, depth)?,
                        Self::read(input, value, depth)?,
                    ])
                };
                let pairs = (0..size).map(pair).collect::<thrift::Result<_>>()?;
                input
                    .read_map_end()
                    .map(|()| Self::Map([key, value], pairs))
            }
            _ => Err(new_protocol_error(
                ProtocolErrorKind::InvalidData,
                "it has a value of an unknown type",
            )),
        }
    }

    fn write<P: TOutputProtocol>(&self, output: &mut P) -> thrift::Result<()> {
        let all =
            |items: &[Self], output: &mut P| items.iter().try_for_each(|item| item.write(output));
        match self {
            Self::Bool(truth) => output.write_bool(*truth),
            Self::Byte(number) => output.write_i8(*number),
            Self::Short(number) => output.write_i16(*number),
            Self::Int(number) => output.write_i32(*number),
            Self::Long(number) => output.write_i64(*number),
            Self::Double(number) => output.write_double(*number),
            Self::Bytes(bytes) => output.write_bytes(bytes),
            Self::Struct(fields) => fields.write(output),
            Self::List(kind, items) => {
                output.write_list_begin(&TListIdentifier::new(*kind, items.len() as i32))?;
                all(items, output)?;
                output.write_list_end()
            }
            Self::Set(kind, items) => {
                output.write_set_begin(&TSetIdentifier::new(*kind, items.len() as i32))?;
                all(items, output)?;
                output.write_set_end()
            }
            Self::Map([key, value], pairs) => {
                output.write_map_begin(&TMapIdentifier::new(*key, *value, pairs.len() as i32))?;
                all(pairs.as_flattened(), output)?;
                output.write_map_end()
            }
        }
    }
}

macro_rules! value_from {
    ($($given:ty => |$name:ident| $value:expr),+ $(,)?) => {
        $(impl From<$given> for Value {
            fn from($name: $given) -> Self {
                $value
            }
        })+
    };
}

value_from!(
    bool => |truth| Self::Bool(truth),
    i16 => |number| Self::Short(number),
    i32 => |number| Self::Int(number),
    i64 => |number| Self::Long(number),
    &str => |text| Self::Bytes(text.into()),
    &String => |text| text.as_str().into(),
    Struct => |fields| Self::Struct(fields),
    Vec<Struct> => |items| Self::List(TType::Struct, items.into_iter().map(Self::Struct).collect()),
    &[String] => |texts| Self::List(TType::String, texts.iter().map(Self::from).collect()),
    &Parameters => |map| Self::Map([TType::String; 2], map.iter().map(|(name, value)| [name.into(), value.into()]).collect()),
);
