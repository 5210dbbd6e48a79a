//! A key or a value, out of its framing and with its schema.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use lakehead_connector::{Error, ErrorKind, ReadContext, Result};
use lakehead_formats::avro::{AvroRecords, Names, Output, Type};
use lakehead_formats::{RawRecord, RecordSchema, varint};
use prost_reflect::FileDescriptor;
use quick_cache::sync::Cache;

use crate::connect;
use crate::json::{member, members};
use crate::protobuf::{self, ProtobufRecords};
use crate::registry::{Registry, URL};

/// How many schemas of each kind are kept.
const KEPT: usize = 1024;

pub(crate) enum Payload {
    Json(Bytes),
    Avro(Arc<AvroSchema>, Bytes),
    Protobuf(Arc<ProtobufRecords>, Bytes),
}

impl Payload {
    pub(crate) fn into_record(self) -> RawRecord {
        match self {
            Self::Json(text) => RawRecord::text(Some(text)),
            Self::Avro(schema, bytes) => RawRecord::of(Arc::clone(&schema.whole), bytes),
            Self::Protobuf(schema, bytes) => RawRecord::of(schema, bytes),
        }
    }
}

pub(crate) struct AvroSchema {
    pub(crate) kind: Type,
    whole: Arc<dyn RecordSchema>,
    /// That of the row within an envelope.
    row: OnceLock<Arc<dyn RecordSchema>>,
}

impl AvroSchema {
    fn new(kind: Type) -> Arc<Self> {
        Arc::new(Self {
            whole: Arc::new(AvroRecords::new(kind.clone())),
            kind,
            row: OnceLock::new(),
        })
    }

    /// An envelope's `before` and `after` have one type, which is `kind`.
    pub(crate) fn row(&self, kind: &Type) -> Arc<dyn RecordSchema> {
        Arc::clone(
            self.row
                .get_or_init(|| Arc::new(AvroRecords::new(kind.clone()))),
        )
    }
}

#[derive(Clone)]
enum Schema {
    Json,
    Avro(Arc<AvroSchema>),
    Protobuf(FileDescriptor),
}

/// The schemas that messages have needed.
pub(crate) struct Schemas {
    registered: Cache<u32, Schema>,
    types: Cache<(u32, Vec<usize>), Arc<ProtobufRecords>>,
    carried: Cache<Vec<u8>, Arc<AvroSchema>>,
}

impl Default for Schemas {
    fn default() -> Self {
        Self {
            registered: Cache::new(KEPT),
            types: Cache::new(KEPT),
            carried: Cache::new(KEPT),
        }
    }
}

/// Why a message could not be opened.
pub(crate) enum Failure {
    /// It is at fault, for this reason.
    Bad(String),
    /// The job is, or the registry.
    Stop(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Bad(error.to_string())
    }
}

pub(crate) fn bad<T>(reason: &str) -> Result<T, Failure> {
    Err(Failure::Bad(reason.to_owned()))
}

/// Opens one batch of messages.
pub(crate) struct Opener<'a> {
    registry: Option<&'a Registry>,
    schemas: &'a Schemas,
    cx: &'a ReadContext,
    /// What each id has led to. One that the registry lacks is asked for again in the next batch.
    seen: HashMap<u32, Result<Schema>>,
    last: Option<(u32, Schema)>,
}

impl<'a> Opener<'a> {
    pub(crate) fn new(
        registry: Option<&'a Registry>,
        schemas: &'a Schemas,
        cx: &'a ReadContext,
    ) -> Self {
        Self {
            registry,
            schemas,
            cx,
            seen: HashMap::new(),
            last: None,
        }
    }

    /// A zero, the id of a schema in the registry, and a payload. `None` is a message that is not framed so.
    pub(crate) fn framed(&mut self, message: &Bytes) -> Result<Option<Payload>, Failure> {
        let Some((&[0, id @ ..], mut rest)) = message.split_first_chunk::<5>() else {
            return Ok(None);
        };
        let id = u32::from_be_bytes(id);
        Ok(Some(match self.schema(id)? {
            Schema::Json => Payload::Json(message.slice(5..)),
            Schema::Avro(schema) => Payload::Avro(schema, message.slice(5..)),
            Schema::Protobuf(file) => {
                let mut number = || usize::try_from(varint::signed(&mut rest)?).ok();
                let Some(path) = number()
                    .and_then(|count| (0..count).map(|_| number()).collect::<Option<Vec<_>>>())
                else {
                    return bad("it does not say which of its schema's Protobuf messages it is");
                };
                let key = (id, path);
                let records = self.schemas.types.get_or_insert_with(&key, || {
                    ProtobufRecords::new(&file, &key.1).map(Arc::new)
                })?;
                Payload::Protobuf(records, message.slice_ref(rest))
            }
        }))
    }

    /// What Kafka Connect has written: a framed message, or JSON with or without its schema. `None` is a null.
    pub(crate) fn converted(&mut self, message: &Bytes) -> Result<Option<Payload>, Failure> {
        if let Some(payload) = self.framed(message)? {
            return Ok(Some(payload));
        }
        let parts = members(message).filter(|parts| {
            parts.len() == 2
                && parts
                    .iter()
                    .all(|(name, _)| name == "schema" || name == "payload")
        });
        Ok(
            match parts
                .as_ref()
                .map(|parts| (member(parts, "schema"), member(parts, "payload")))
            {
                None if matches!(message.trim_ascii(), b"" | b"null") => None,
                None => Some(Payload::Json(message.clone())),
                Some((None, payload) | (_, payload @ None)) => payload.cloned().map(Payload::Json),
                Some((Some(schema), payload)) => {
                    let parse = || {
                        connect::parse(schema)
                            .map(|kind| AvroSchema::new(kind.without_null().clone()))
                    };
                    let (schema, mut bytes) = (
                        self.schemas
                            .carried
                            .get_or_insert_with(&schema[..], parse)?,
                        Output::default(),
                    );
                    connect::encode(&schema.kind, payload, &mut bytes)?;
                    Some(Payload::Avro(schema, bytes.0.into()))
                }
            },
        )
    }

    fn schema(&mut self, id: u32) -> Result<Schema, Failure> {
        if let Some((_, schema)) = self.last.as_ref().filter(|(last, _)| *last == id) {
            return Ok(schema.clone());
        }
        if !self.seen.contains_key(&id) {
            let found = self
                .schemas
                .registered
                .get(&id)
                .map_or_else(|| self.fetch(id), |known| Ok(Ok(known)));
            self.seen.insert(id, found.map_err(Failure::Stop)?);
        }
        let schema = self.seen[&id].clone()?;
        Ok(self.last.insert((id, schema)).1.clone())
    }

    /// The inner error is the fault of the messages that have this `id`.
    fn fetch(&self, id: u32) -> Result<Result<Schema>> {
        let unnamed = || {
            Error::invalid("the messages have their schemas in a registry.")
                .with_hint(format!("Name it with --option {URL}=URL."))
        };
        let (registered, references) = match self.registry.ok_or_else(unnamed)?.schema(id, self.cx)
        {
            Err(error) if *error.kind() == ErrorKind::NotFound => return Ok(Err(error)),
            outcome => outcome?,
        };
        let schema = match registered.kind.as_deref().unwrap_or("AVRO") {
            "AVRO" => {
                let mut names = Names::default();
                let defined = references
                    .iter()
                    .try_for_each(|(_, text)| names.parse(text.as_bytes()).map(drop));
                defined
                    .and_then(|()| names.parse(registered.schema.as_bytes()))
                    .map(|kind| Schema::Avro(AvroSchema::new(kind)))
            }
            "PROTOBUF" => protobuf::compile(registered.schema, references).map(Schema::Protobuf),
            "JSON" => Ok(Schema::Json),
            other => Err(Error::unsupported(format!("it is of the type {other:.40}"))),
        };
        Ok(schema
            .inspect(|schema| self.schemas.registered.insert(id, schema.clone()))
            .map_err(|error| error.at(format_args!("schema {id}"))))
    }
}
