//! A file of rejects as a stream. Its position is the ids that have landed, so the file may be edited, moved or added to.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use arrow::json::ReaderBuilder;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    CHANGE_TYPE, ChangeType, Consumer, Error, InlineRows, Latest, MicroBatches, Origin,
    ReadContext, Result, Row, Splits, Start, StreamRequest, StreamSource, TableDefinition,
    TableSchema, Value,
};
use lakehead_formats::{
    Context, FileOptions, RawRecord, RecordDecoder, RecordSchema, map_of, sampled_schema,
};
use lakehead_messages::{MessageReader, with_unchanged};
use lakehead_store::{Access, blocking, option_names};
use serde_json::{Value as Json, json};

use crate::reject::{Format, Line, TypedJson, read_json};

/// The most records in one epoch, and in one of its batches.
const EPOCH_RECORDS: usize = 1 << 16;
const BATCH_RECORDS: usize = 1024;

/// The records that jobs have set aside, when the option `from` is `rejects`.
pub struct Replay(Arc<File>);

struct File {
    path: String,
    access: Access,
    messages: MessageReader,
    takes_changes: bool,
    cx: ReadContext,
}

/// Some lines that are read in one way.
struct Run<'a> {
    context: Context,
    lines: Vec<(&'a Line, Option<ChangeType>)>,
    records: Vec<RawRecord>,
}

impl File {
    /// The first lines whose ids are `wanted`, each id once, and whether there are more.
    async fn lines(&self, most: usize, wanted: impl Fn(&str) -> bool) -> Result<(Vec<Line>, bool)> {
        let text = self
            .access
            .store(&self.path, &self.cx)?
            .read(&self.path)
            .await?;
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        let (mut lines, mut seen) = (Vec::new(), HashSet::new());
        let mut parsed = serde_json::Deserializer::from_slice(text).into_iter::<Line>();
        let (mut number, mut counted) = (1, 0);
        while let Some(line) = parsed.next() {
            let mut line = match line {
                // A job is writing it, or was killed as it did.
                Err(error) if error.is_eof() && !text.ends_with(b"\n") => {
                    self.cx.warn(format!(
                        "{} ends in a line that is not whole, which waits.",
                        self.path
                    ));
                    break;
                }
                line => line.map_err(|error| {
                    Error::invalid(format!("it is not as --rejects wrote it: {error}."))
                        .with_hint("Each line is JSON, with an id and a record.")
                        .in_file(&self.path)
                })?,
            };
            number += memchr::memchr_iter(b'\n', &text[counted..parsed.byte_offset()]).count();
            counted = parsed.byte_offset();
            if wanted(&line.id) && seen.insert(line.id.clone()) {
                if lines.len() == most {
                    return Ok((lines, true));
                }
                let has_query = self
                    .cx
                    .resource::<Consumer>()
                    .is_some_and(|job| job.has_query);
                line.check(has_query, self.takes_changes)
                    .map_err(|error| error.at(format_args!("{}, line {number}", self.path)))?;
                line.number = number;
                lines.push(line);
            }
        }
        Ok((lines, false))
    }

    /// It blocks.
    fn runs<'a>(&self, lines: &'a [Line]) -> Result<Vec<Run<'a>>> {
        let alike = lines
            .chunk_by(|a, b| a.format == b.format)
            .flat_map(|lines| lines.chunks(BATCH_RECORDS));
        alike
            .map(|lines| {
                self.run(lines).map_err(|error| {
                    error.at(format_args!("{}, line {}", self.path, lines[0].number))
                })
            })
            .collect()
    }

    fn run<'a>(&self, lines: &'a [Line]) -> Result<Run<'a>> {
        let (context, bytes) = (
            self.messages.context().clone(),
            lines.iter().map(Line::bytes),
        );
        let mut run = Run {
            context,
            lines: lines.iter().map(|line| (line, None)).collect(),
            records: Vec::new(),
        };
        match &lines[0].format {
            None => run.records.extend(bytes.map(Some).map(RawRecord::text)),
            Some(Format::File(recipe)) => {
                run.context = run.context.following(recipe);
                run.records = run.context.later_records(bytes)?;
            }
            Some(Format::Row(types)) => {
                let schema: Arc<dyn RecordSchema> = Arc::new(TypedJson::new(types)?);
                run.records
                    .extend(bytes.map(|bytes| RawRecord::of(Arc::clone(&schema), bytes)));
            }
            Some(Format::Message(recipe)) => {
                run.lines.clear();
                for line in lines {
                    let change;
                    (run.context, change) = self.messages.reopen(recipe, line.bytes(), &self.cx)?;
                    run.lines
                        .extend(change.as_ref().map(|(change, _)| (line, Some(*change))));
                    run.records.extend(change.map(|(_, record)| record));
                }
            }
        }
        Ok(run)
    }

    /// It blocks.
    fn decode(
        &self,
        Run {
            context,
            lines,
            records,
        }: &Run<'_>,
        decoder: &RecordDecoder,
    ) -> Result<RecordBatch> {
        let metadata = |rows: &[usize]| {
            let mut text = String::new();
            for (line, change) in rows.iter().map(|&row| lines[row]) {
                let mut values = Json::Object(line.metadata.clone().unwrap_or_default());
                (values["_reject_id"], values["_reject_line"]) =
                    (json!(line.id), json!(line.number));
                if let Some(change) = change {
                    values[CHANGE_TYPE] = json!(change.name());
                }
                text += &format!("{values}\n");
            }
            match rows.len() {
                0 => Ok(RecordBatch::new_empty(metadata()).columns().to_vec()),
                count => Ok(
                    read_json(text.as_bytes(), count, ReaderBuilder::new(metadata()))?
                        .columns()
                        .to_vec(),
                ),
            }
        };
        let original = |row: usize| (lines[row].0.bytes(), json!(lines[row].0.format));
        let rows = decoder.decode_parts(records, context, metadata, &original, &self.cx)?;
        if lines
            .iter()
            .all(|(_, change)| change != &Some(ChangeType::UpdatePostimage))
        {
            return Ok(rows);
        }
        with_unchanged(&rows, decoder)
    }
}

/// Which line a row is of, and what the built-in sources say of their records.
fn metadata() -> SchemaRef {
    use DataType::*;
    let own = [
        ("_reject_id", Utf8),
        ("_reject_line", Int64),
        ("_file", Utf8View),
        ("_line", Int64),
        ("_partition", Int32),
        ("_offset", Int64),
        ("_key", Utf8View),
    ];
    let of_topics = [
        (
            "_timestamp",
            Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        ),
        ("_headers", map_of(Utf8, Utf8)),
    ];
    let fields = own
        .into_iter()
        .chain(of_topics)
        .map(|(name, data_type)| Field::new(name, data_type, true));
    Arc::new(Schema::new(Fields::from_iter(
        fields.chain([ChangeType::field(), ChangeType::unchanged_field()]),
    )))
}

impl StreamSource for Replay {
    const NAME: &str = "rejects";
    const OPTIONS: &[&str] = option_names![
        ["from", "replay_changes"],
        FileOptions::TEXT_OPTIONS,
        MessageReader::OPTIONS,
        Access::OPTIONS
    ];
    const SECRETS: &[&str] = option_names![MessageReader::SECRETS, Access::SECRETS];

    type Offset = BTreeSet<String>;

    async fn recognizes(source: &TableDefinition, _: &ReadContext) -> Result<bool> {
        Ok(source.options.get("from") == Some(Self::NAME))
    }

    async fn open(source: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let path = lakehead_store::absolute(&source.location)?;
        let messages =
            MessageReader::new(&source.clone().with_option("from", "jsonl"), path.clone())?;
        Ok(Self(Arc::new(File {
            path,
            access: Access::new(&source.options)?,
            takes_changes: source.options.flag("replay_changes")? == Some(true),
            messages,
            cx: cx.clone(),
        })))
    }

    /// It is one stream for all files, so that a copy lands nothing twice.
    fn identity(&self) -> Option<String> {
        Some(Self::NAME.to_owned())
    }

    async fn start(
        &self,
        stored: Option<Self::Offset>,
        start: Option<Start>,
    ) -> Result<Self::Offset> {
        match stored {
            None if start == Some(Start::Latest) => Ok(self
                .0
                .lines(usize::MAX, |_| true)
                .await?
                .0
                .into_iter()
                .map(|line| line.id)
                .collect()),
            stored => Ok(stored.unwrap_or_default()),
        }
    }

    async fn schema(&self, from: &Self::Offset, known: &Fields) -> Result<TableSchema> {
        let ((lines, _), file) = (
            self.0.lines(EPOCH_RECORDS, |id| !from.contains(id)).await?,
            Arc::clone(&self.0),
        );
        let known = known.clone();
        let sample = move || {
            let samples = file
                .runs(&lines)?
                .into_iter()
                .map(|run| run.context.infer(&run.records, &file.cx));
            sampled_schema(
                &file.messages.context().declared,
                &known,
                &samples.collect::<Result<Vec<_>>>()?,
            )
        };
        blocking(sample).await
    }

    fn metadata(&self) -> Fields {
        metadata()
            .fields()
            .iter()
            .cloned()
            .chain(RecordDecoder::metadata().map(Arc::new))
            .collect()
    }

    fn locate(&self, Row(metadata): &Row) -> Option<Origin> {
        let [Value::Text(id), Value::Int(line), ..] = &metadata[..] else {
            return None;
        };
        Some(Origin::new(
            format!("{}, line {line}", self.0.path),
            id.clone(),
        ))
    }
}

impl MicroBatches for Replay {
    type Split = InlineRows;

    async fn latest(&self, from: &Self::Offset) -> Result<Latest<Self::Offset>> {
        let (lines, has_more) = self.0.lines(EPOCH_RECORDS, |id| !from.contains(id)).await?;
        let mut latest = Latest::at(
            from.iter()
                .cloned()
                .chain(lines.into_iter().map(|line| line.id))
                .collect(),
        );
        latest.has_more = has_more;
        Ok(latest)
    }

    fn splits(
        &self,
        from: &Self::Offset,
        to: &Self::Offset,
        request: &StreamRequest,
    ) -> Splits<InlineRows> {
        let (file, ids, decoder) = (Arc::clone(&self.0), to - from, RecordDecoder::new(request));
        let read = async move {
            let (lines, _) = file.lines(usize::MAX, |id| ids.contains(id)).await?;
            if lines.len() < ids.len() {
                return Err(Error::conflict(format!(
                    "{} has changed while it was read. Run this again.",
                    file.path
                )));
            }
            let decode = move || {
                let runs = file
                    .runs(&lines)?
                    .into_iter()
                    .filter(|run| !run.records.is_empty());
                Ok(stream::iter(Vec::from_iter(
                    runs.map(|run| file.decode(&run, &decoder).map(InlineRows)),
                )))
            };
            blocking(decode).await
        };
        stream::once(read).try_flatten().boxed()
    }
}
