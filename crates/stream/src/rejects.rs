//! The file in which bad records are set aside, as JSON lines.
//!
//! It is synced before their epoch commits, so an epoch that is run again brings the same ones. Each
//! line has an id by which those are known.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use arrow::array::{Array, AsArray, RecordBatch};
use lakehead_connector::{
    BAD_FORMAT, BAD_REASON, BAD_RECORD, Error, ErrorKind, Origin, Result, row_as_record,
};
use serde_json::{Value as Json, json};
use twox_hash::XxHash64;

/// The name of the stream that replays such files into a table.
#[doc(hidden)]
pub const REPLAY: &str = "rejects";

/// That of a line. One that has none is of version 1.
const VERSION: u32 = 1;

/// A record that could not be read, transformed or stored.
pub(crate) struct Reject {
    pub(crate) origin: Origin,
    pub(crate) reason: String,
    /// As it came, or as JSON if it got as far as being a row.
    record: Vec<u8>,
    /// What it takes to read that again, and the values of its source's metadata.
    format: Json,
    metadata: Json,
}

impl Reject {
    /// That of one row, which has the source's `own` columns and then its `metadata`.
    pub(crate) fn new(
        own: &RecordBatch,
        metadata: &RecordBatch,
        reason: String,
        origin: impl FnOnce(&[u8]) -> Origin,
    ) -> Result<Self> {
        let given = |name| {
            metadata
                .column_by_name(name)
                .filter(|column| column.is_valid(0))
        };
        let record = given(BAD_RECORD)
            .and_then(|column| Some(column.as_binary_opt::<i32>()?.value(0).to_vec()));
        let format = given(BAD_FORMAT)
            .and_then(|column| serde_json::from_str(column.as_string_opt::<i32>()?.value(0)).ok());
        let (record, format) = match record {
            Some(record) => (record, format.unwrap_or_default()),
            None => row_as_record(own)?,
        };
        let fields = metadata.schema_ref().fields();
        let shown = (0..fields.len()).filter(|&index| {
            ![BAD_REASON, BAD_RECORD, BAD_FORMAT].contains(&fields[index].name().as_str())
        });
        let (metadata, _) = row_as_record(&metadata.project(&Vec::from_iter(shown))?)?;
        Ok(Self {
            origin: origin(&record),
            reason,
            record,
            format,
            metadata: serde_json::from_slice(&metadata).unwrap_or_default(),
        })
    }
}

pub(crate) struct Rejects {
    path: PathBuf,
    stream: String,
    has_query: bool,
    /// The ids in the file's first `known_bytes`.
    ids: HashSet<u64>,
    known_bytes: u64,
}

impl Rejects {
    /// Makes the file now, so that a path that cannot be written stops the job at its start.
    pub(crate) fn open(path: &Path, stream: &str, has_query: bool) -> Result<Self> {
        let mut rejects = Self {
            path: path.to_owned(),
            stream: stream.to_owned(),
            has_query,
            ids: HashSet::new(),
            known_bytes: 0,
        };
        rejects.add(&[]).map(|()| rejects)
    }

    /// Durably adds those that the file does not have. It blocks.
    pub(crate) fn add(&mut self, rejects: &[Reject]) -> Result<()> {
        self.try_add(rejects).map_err(|error| {
            Error::new(
                ErrorKind::Io,
                format!("cannot write {}: {error}", self.path.display()),
            )
        })
    }

    fn try_add(&mut self, rejects: &[Reject]) -> io::Result<()> {
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&self.path)?;
        // Another copy of the job may be about to add the same.
        file.lock()?;
        let mut text = if self.catch_up(&mut file)? {
            String::new()
        } else {
            "\n".to_owned()
        };
        for Reject {
            origin,
            reason,
            record,
            format,
            metadata,
        } in rejects
        {
            let id = XxHash64::oneshot(
                0,
                &[
                    self.stream.as_bytes(),
                    b"\0",
                    origin.key.as_bytes(),
                    b"\0",
                    record,
                ]
                .concat(),
            );
            if self.ids.insert(id) {
                let mut line = json!({
                    "id": format!("{id:016x}"),
                    "position": origin.place,
                    "reason": reason,
                    "record": String::from_utf8_lossy(record),
                });
                if str::from_utf8(record).is_err() {
                    line["record_hex"] = hex::encode(record).into();
                }
                (line["format"], line["metadata"]) = (format.clone(), metadata.clone());
                (line["select"], line["version"]) = (self.has_query.into(), VERSION.into());
                text += &format!("{line}\n");
            }
        }
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        File::open(std::path::absolute(&self.path)?.with_file_name(""))?.sync_all()
    }

    /// Learns the ids that were added since it last looked. Returns whether the last line has ended.
    fn catch_up(&mut self, file: &mut File) -> io::Result<bool> {
        const OPENING: &[u8] = br#"{"id":""#;
        if file.metadata()?.len() < self.known_bytes {
            (self.ids, self.known_bytes) = Default::default();
        }
        file.seek(SeekFrom::Start(self.known_bytes))?;
        let (mut lines, mut line) = (BufReader::new(&*file), Vec::new());
        while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let id = line.strip_prefix(OPENING).and_then(|rest| {
                u64::from_str_radix(str::from_utf8(rest.get(..16)?).ok()?, 16).ok()
            });
            self.ids.extend(id);
            self.known_bytes += line.len() as u64;
            line.clear();
        }
        // A crash has cut this line, so its epoch did not commit and will bring it again.
        if line.starts_with(&OPENING[..line.len().min(OPENING.len())]) {
            return file.set_len(self.known_bytes).map(|()| true);
        }
        Ok(false)
    }
}
