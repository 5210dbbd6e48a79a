//! The one way from a source's messages to its rows.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch, StringViewArray, new_null_array};
use arrow::datatypes::{Field, Fields};
use bytes::Bytes;
use lakehead_connector::{ChangeType, Error, ReadContext, Result, TableDefinition};
use lakehead_formats::{Context, FileOptions, RawRecord, RecordDecoder, RecordFormat};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::debezium::{self, with_unchanged};
use crate::payload::{Failure, Opener, Payload, Schemas, bad};
use crate::registry::{self, Registry};

/// One message.
pub struct Message {
    /// Its key, if it has one.
    pub key: Option<Bytes>,
    /// Its value. A tombstone has none.
    pub value: Option<Bytes>,
}

/// What a value holds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    /// A JSON object, which may be framed.
    Json,
    Csv,
    Text,
    /// A framed record, in whichever language its schema is.
    Framed,
    Debezium,
}

/// What a message that is set aside keeps beside its value. It is stored in files of rejects, so every later release must read it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct MessageRecipe {
    from: Content,
    /// Debezium's key, in hexadecimal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key_hex: Option<String>,
}

/// Reads the messages of one source.
#[derive(Serialize, Deserialize)]
pub struct MessageReader {
    content: Content,
    context: Context,
    registry: Option<Registry>,
    #[serde(skip)]
    schemas: Schemas,
    /// The columns of the first of Debezium's keys.
    #[serde(skip)]
    key: OnceLock<Vec<String>>,
}

impl MessageReader {
    /// The options that say where the registry is.
    pub const OPTIONS: [&str; 5] = [
        registry::URL,
        registry::USERNAME,
        registry::PASSWORD,
        registry::TOKEN,
        registry::CA,
    ];
    /// Those of them that are secrets.
    pub const SECRETS: [&str; 2] = [registry::PASSWORD, registry::TOKEN];

    /// The reader that the option `from` of `source` asks for. Errors call that by its `title`.
    pub fn new(source: &TableDefinition, title: String) -> Result<Self> {
        let named = |name: &str| match name.to_lowercase().as_str() {
            "jsonl" | "json" | "ndjson" | "json-schema" => Some(Content::Json),
            "csv" | "tsv" => Some(Content::Csv),
            "text" => Some(Content::Text),
            "avro" | "protobuf" => Some(Content::Framed),
            "debezium" => Some(Content::Debezium),
            _ => None,
        };
        let content = source.options.parse(
            "from",
            "jsonl, csv, text, avro, protobuf, json-schema or debezium",
            named,
        )?;
        let (content, registry) = (
            content.unwrap_or(Content::Json),
            Registry::new(&source.options)?,
        );
        if content == Content::Framed && registry.is_none() {
            return Err(Error::invalid(
                "messages in Avro or Protobuf have their schemas in a registry.",
            )
            .with_hint(format!("Name it with --option {}=URL.", registry::URL)));
        }
        // A message is too short to show its delimiter.
        let mut options = source.options.clone();
        if options
            .get("from")
            .is_some_and(|name| name.eq_ignore_ascii_case("tsv"))
            && options.get("delimiter").is_none()
        {
            options.set("delimiter", "tab");
        }
        let context = Context {
            format: RecordFormat::Json,
            options: FileOptions::new(&options)?,
            declared: source.columns.clone(),
            path: title,
            head: Vec::new(),
            constants: Vec::new(),
        };
        Ok(Self {
            content,
            context,
            registry,
            schemas: Schemas::default(),
            key: OnceLock::new(),
        })
    }

    /// What its records have in common, were they JSON.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// See [`StreamSource::primary_key`](lakehead_connector::StreamSource::primary_key).
    pub fn primary_key(&self) -> Option<Vec<String>> {
        (self.content == Content::Debezium).then(|| self.key.get().cloned().unwrap_or_default())
    }

    /// The last of the source's metadata, which [`MessageReader::decode`] fills in.
    pub fn metadata(&self) -> impl Iterator<Item = Field> + use<> {
        let changes = (self.content == Content::Debezium)
            .then(|| [ChangeType::field(), ChangeType::unchanged_field()]);
        changes
            .into_iter()
            .flatten()
            .chain(RecordDecoder::metadata())
    }

    /// The columns that `messages` show.
    pub fn infer(&self, messages: &[Message], cx: &ReadContext) -> Result<Fields> {
        self.context_of(self.content)
            .infer(&self.open_all(messages, true, cx)?.records, cx)
    }

    /// The rows of `messages`. `metadata` gives the source's own columns, for those at some positions. They are
    /// `in_order` if the source has one partition.
    pub fn decode(
        &self,
        messages: &[Message],
        in_order: bool,
        decoder: &RecordDecoder,
        metadata: impl FnOnce(&[usize]) -> Vec<ArrayRef>,
        cx: &ReadContext,
    ) -> Result<RecordBatch> {
        let (
            Opened {
                records,
                positions,
                changes,
            },
            has_changes,
        ) = (
            self.open_all(messages, in_order, cx)?,
            self.content == Content::Debezium,
        );
        let metadata = |rows: &[usize]| {
            let mut columns = metadata(&Vec::from_iter(rows.iter().map(|&row| positions[row])));
            if has_changes {
                columns.push(Arc::new(StringViewArray::from_iter_values(
                    rows.iter().map(|&row| changes[row].name()),
                )));
                columns.push(new_null_array(
                    ChangeType::unchanged_field().data_type(),
                    rows.len(),
                ));
            }
            Ok(columns)
        };
        let original = |row: usize| {
            let Message { key, value } = &messages[positions[row]];
            let recipe = MessageRecipe {
                from: self.content,
                key_hex: key.as_ref().filter(|_| has_changes).map(hex::encode),
            };
            (
                value.clone().unwrap_or_default(),
                json!({"message": recipe}),
            )
        };
        let rows = decoder.decode_parts(
            &records,
            &self.context_of(self.content),
            metadata,
            &original,
            cx,
        )?;
        if has_changes {
            with_unchanged(&rows, decoder)
        } else {
            Ok(rows)
        }
    }

    /// A `value` that was set aside: its context, and unless it changes nothing, its record and what that does.
    pub fn reopen(
        &self,
        recipe: &MessageRecipe,
        value: Bytes,
        cx: &ReadContext,
    ) -> Result<(Context, Option<(ChangeType, RawRecord)>)> {
        let key = recipe
            .key_hex
            .as_ref()
            .and_then(|key| hex::decode(key).ok());
        let message = Message {
            key: key.map(Bytes::from),
            value: Some(value).filter(|value| !value.is_empty()),
        };
        let mut opener = Opener::new(self.registry.as_ref(), &self.schemas, cx);
        Ok((
            self.context_of(recipe.from),
            settled(self.open(recipe.from, &message, false, &mut opener))?,
        ))
    }

    fn context_of(&self, content: Content) -> Context {
        let format = match content {
            Content::Csv => RecordFormat::Csv,
            Content::Text => RecordFormat::Text,
            Content::Json | Content::Framed | Content::Debezium => RecordFormat::Json,
        };
        Context {
            format,
            ..self.context.clone()
        }
    }

    fn open_all(&self, messages: &[Message], in_order: bool, cx: &ReadContext) -> Result<Opened> {
        let (mut opener, mut opened) = (
            Opener::new(self.registry.as_ref(), &self.schemas, cx),
            Opened::default(),
        );
        for (position, message) in messages.iter().enumerate() {
            if let Some((change, record)) =
                settled(self.open(self.content, message, in_order, &mut opener))?
            {
                if let (ChangeType::UpdatePostimage, None, Some(value)) =
                    (change, &message.key, &message.value)
                    && let Ok(Some(envelope)) = opener.converted(value)
                    && let Some(before) = debezium::replaced(&envelope)
                {
                    opened.push(ChangeType::UpdatePreimage, before, position);
                }
                opened.push(change, record, position);
            }
        }
        Ok(opened)
    }

    fn open(
        &self,
        content: Content,
        message: &Message,
        in_order: bool,
        opener: &mut Opener<'_>,
    ) -> Result<Option<(ChangeType, RawRecord)>, Failure> {
        // Unless it is plain text, a blank message has no value.
        let value = message
            .value
            .as_ref()
            .filter(|value| content == Content::Text || !value.trim_ascii().is_empty());
        let record = match (content, value) {
            (Content::Debezium, _) => {
                return self.open_envelope(message.key.as_ref(), value, in_order, opener);
            }
            (Content::Framed, None) => return Ok(None),
            (Content::Csv | Content::Text, _) | (_, None) => RawRecord::text(value.cloned()),
            // JSON needs no schema to be read.
            (Content::Json, Some(value))
                if self.registry.is_none()
                    && matches!(value[..], [0, _, _, _, _, b'{', .., b'}']) =>
            {
                RawRecord::text(Some(value.slice(5..)))
            }
            (Content::Json, Some(value))
                if self.registry.is_none() && value.len() > 5 && value[0] == 0 =>
            {
                return bad(
                    "it starts as a registry's messages do, and is not JSON. Say what it is with --from, and set the option schema_registry",
                );
            }
            (Content::Json, Some(value)) => opener
                .framed(value)?
                .unwrap_or_else(|| Payload::Json(value.clone()))
                .into_record(),
            (Content::Framed, Some(value)) => match opener.framed(value)? {
                Some(payload) => payload.into_record(),
                None => {
                    return bad(
                        "it does not start with a zero and the id of a schema, as a registry's messages do",
                    );
                }
            },
        };
        Ok(Some((ChangeType::Insert, record)))
    }

    fn open_envelope(
        &self,
        key: Option<&Bytes>,
        value: Option<&Bytes>,
        in_order: bool,
        opener: &mut Opener<'_>,
    ) -> Result<Option<(ChangeType, RawRecord)>, Failure> {
        let value = value.map_or(Ok(None), |value| opener.converted(value))?;
        let mut open_key = || key.map_or(Ok(None), |key| opener.converted(key));
        let change = debezium::change(value, &mut open_key)?;
        match change {
            Some((ChangeType::Truncate, _)) if !in_order => {
                return bad(
                    "it is a TRUNCATE, and the order of other partitions' messages does not say which rows came before it",
                );
            }
            Some(_)
                if self.key.get().is_none()
                    && let Some(names) = open_key()?.map(|key| debezium::field_names(&key))
                    && !names.is_empty() =>
            {
                self.key.get_or_init(|| names);
            }
            _ => {}
        }
        Ok(change)
    }
}

#[derive(Default)]
struct Opened {
    records: Vec<RawRecord>,
    /// That of each record's message, and what it does.
    positions: Vec<usize>,
    changes: Vec<ChangeType>,
}

impl Opened {
    fn push(&mut self, change: ChangeType, record: RawRecord, position: usize) {
        self.records.push(record);
        self.positions.push(position);
        self.changes.push(change);
    }
}

/// A message that is at fault becomes a bad record.
fn settled(
    outcome: Result<Option<(ChangeType, RawRecord)>, Failure>,
) -> Result<Option<(ChangeType, RawRecord)>> {
    match outcome {
        Ok(change) => Ok(change),
        Err(Failure::Bad(reason)) => Ok(Some((ChangeType::Insert, RawRecord::bad(reason)))),
        Err(Failure::Stop(error)) => Err(error),
    }
}
