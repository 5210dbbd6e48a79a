//! Where one record ends and the next begins.

use bytes::Bytes;
use lakehead_connector::{Error, Result, TableDefinition};
use memchr::{memchr, memchr_iter, memchr2, memrchr};

use crate::text::BYTE_ORDER_MARK;
use crate::{FileOptions, RawRecord, RecordFormat, avro, json};

impl RecordFormat {
    /// What the option `from` says.
    pub fn chosen(source: &TableDefinition) -> Result<Option<Self>> {
        let named = |name: &str| match name.to_lowercase().as_str() {
            "jsonl" | "json" | "ndjson" => Some(Self::Json),
            "csv" | "tsv" => Some(Self::Csv),
            "text" => Some(Self::Text),
            "avro" => Some(Self::Avro),
            _ => None,
        };
        let chosen = source
            .options
            .parse("from", "jsonl, csv, text or avro, for files", named)?;
        Ok(chosen.or_else(|| named(source.format.as_deref()?)))
    }

    /// Refuses a file whose start shows that line feeds do not part its records. Read by lines,
    /// it would give no rows, or the wrong ones.
    pub fn check_start(self, text: &[u8], options: &FileOptions) -> Result<()> {
        if text.len() >= avro::MAGIC.len() && text.starts_with(avro::MAGIC) != (self == Self::Avro)
        {
            return Err(Error::invalid(match self {
                Self::Avro => "it is no Avro file. Say what it is with --from.",
                _ => "it is an Avro file. Read it with --from avro.",
            }));
        }
        let text = without_zeros(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text));
        if self.has_bare_returns(text, options) {
            return Err(Error::unsupported(
                "its lines end in a carriage return alone, and ingest needs line feeds. Save it \
                 with LF or CRLF, or load the file with INSERT INTO or COPY.",
            ));
        }
        if self != Self::Json {
            return Ok(());
        }
        let skipped: usize = text
            .split_inclusive(|&byte| byte == b'\n')
            .take(options.skip_rows)
            .map(<[u8]>::len)
            .sum();
        let (form, filter) = match text[skipped..].trim_ascii_start() {
            [b'[', b'\r' | b'\n', ..] => ("a JSON array", "'.[]'"),
            [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => {
                ("a JSON array", "'.[]'")
            }
            [b'{', b'\r' | b'\n', ..] => ("indented JSON", "."),
            _ => return Ok(()),
        };
        Err(Error::unsupported(format!(
            "it is {form}, and ingest reads one object to a line. Pass it through jq -c {filter}, \
             or load the file with INSERT INTO or COPY."
        )))
    }

    /// Whether a carriage return parts two records before the first line feed.
    fn has_bare_returns(self, text: &[u8], options: &FileOptions) -> bool {
        let line = &text[..memchr(b'\n', text).unwrap_or(text.len())];
        let (quote, mut is_quoted) = (self.quote(options), false);
        match self {
            Self::Csv => line.windows(2).any(|pair| {
                is_quoted ^= Some(pair[0]) == quote;
                !is_quoted && pair[0] == b'\r' && !pair[1].is_ascii_control()
            }),
            Self::Json => memchr::memmem::find(line, b"}\r{").is_some(),
            Self::Text | Self::Avro => false,
        }
    }

    /// How much of `text`, which starts with a record, is records that have ended.
    pub fn ended(self, text: &[u8], options: &FileOptions) -> usize {
        if self == Self::Avro {
            return avro::pieces(text).last().map_or(0, |(end, _)| end);
        }
        if self
            .quote(options)
            .is_none_or(|quote| memchr(quote, text).is_none())
        {
            let lines = memrchr(b'\n', text).map_or(0, |newline| newline + 1);
            // An object that the next one follows at once has ended too.
            let rest = without_zeros(&text[lines..]);
            let ends = (self == Self::Json && json::has_joint(rest)).then(|| json::objects(rest));
            let last = ends
                .into_iter()
                .flatten()
                .rfind(|&end| rest[end..].trim_ascii_start().starts_with(b"{"));
            return last.map_or(lines, |end| text.len() - rest.len() + end);
        }
        let mut length = 0;
        while let Some(next) = self.first(&text[length..], options) {
            length += next;
        }
        length
    }

    /// How many lines `text` has, which is whole records.
    pub fn lines(self, text: &[u8]) -> u64 {
        match self {
            Self::Avro => avro::pieces(text).fold(0, |sum, (_, count)| {
                sum + count.min(u32::MAX as usize) as u64
            }),
            _ => memchr_iter(b'\n', text).count() as u64,
        }
    }

    /// How much of `text`, which is whole records, has about the first `most` of them, unless that is all.
    pub fn front(self, text: &[u8], most: usize, options: &FileOptions) -> Option<usize> {
        let end = match self {
            Self::Avro => {
                let mut left = most;
                let is_enough = |(_, count): &(usize, usize)| {
                    left = left.saturating_sub(*count);
                    left == 0
                };
                avro::pieces(text).find(is_enough)?.0
            }
            _ if text.len() <= most || memchr_iter(b'\n', text).count() <= most => return None,
            _ => self.ended(&text[..=memchr_iter(b'\n', text).nth(most - 1)?], options),
        };
        (1..text.len()).contains(&end).then_some(end)
    }

    /// Whether a last line is a whole record, though it has not ended. Only JSON can show that.
    pub fn is_whole(self, line: &[u8]) -> bool {
        self == Self::Json
            && !objects_of(without_zeros(
                line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line),
            ))
            .is_empty()
    }

    /// The records of `text`, without their line ends. The first starts on `line`.
    pub(super) fn records(
        self,
        text: &Bytes,
        mut line: u64,
        options: &FileOptions,
    ) -> Vec<RawRecord> {
        let mut start = if line == 1 && text.starts_with(BYTE_ORDER_MARK) {
            BYTE_ORDER_MARK.len()
        } else {
            0
        };
        let (mut records, has_joint) = (Vec::new(), self == Self::Json && json::has_joint(text));
        loop {
            start = text.len() - without_zeros(&text[start..]).len();
            if start == text.len() {
                return records;
            }
            let whole = &text[start..][..self
                .first(&text[start..], options)
                .unwrap_or(text.len() - start)];
            let bare = whole.strip_suffix(b"\n").unwrap_or(whole);
            let bare = bare.strip_suffix(b"\r").unwrap_or(bare);
            if line > options.skip_rows as u64 {
                let mut joints = if has_joint {
                    objects_of(bare)
                } else {
                    Vec::new()
                };
                joints.pop();
                let mut from = start;
                for end in joints
                    .into_iter()
                    .chain([bare.len()])
                    .map(|end| start + end)
                {
                    records.push(RawRecord {
                        bytes: Some(text.slice(from..end)),
                        line,
                        schema: None,
                    });
                    from = end;
                }
            }
            line += if self == Self::Csv {
                memchr_iter(b'\n', whole).count() as u64
            } else {
                1
            };
            start += whole.len();
        }
    }

    /// How much of a file's start reaches to the end of its first row, if `text` does. All of
    /// `text` is whole records.
    pub fn through_first_row(self, text: &Bytes, options: &FileOptions) -> Option<usize> {
        if self == Self::Avro {
            return avro::pieces(text)
                .find(|(_, count)| *count > 0)
                .map(|(end, _)| end);
        }
        let headers = usize::from(self == Self::Csv && options.header != Some(false));
        let is_filled = |line: &Bytes| self == Self::Text || !line.trim_ascii().is_empty();
        let row = self
            .records(text, 1, options)
            .into_iter()
            .filter_map(|record| record.bytes)
            .filter(is_filled)
            .nth(headers)?;
        Some(if row.is_empty() {
            0
        } else {
            row.as_ptr().addr() - text.as_ptr().addr() + row.trim_ascii_end().len()
        })
    }

    /// The length of the first record and its line end, if it has one.
    fn first(self, text: &[u8], options: &FileOptions) -> Option<usize> {
        let Some(quote) = self.quote(options) else {
            return memchr(b'\n', text).map(|newline| newline + 1);
        };
        let is_delimiter = |byte: &u8| {
            options
                .delimiter
                .map_or(b",;\t|".contains(byte), |chosen| chosen == *byte)
        };
        let mut at = 0;
        loop {
            at += memchr2(b'\n', quote, &text[at..])? + 1;
            if text[at - 1] == b'\n' {
                return Some(at);
            }
            // A quote opens only a field, and within one it is plain text.
            let before = text[..at - 1]
                .strip_prefix(BYTE_ORDER_MARK)
                .unwrap_or(&text[..at - 1]);
            let mut is_open = before
                .strip_suffix(b" ")
                .unwrap_or(before)
                .last()
                .is_none_or(is_delimiter);
            let (escape, mut is_doubled) =
                (options.escape.filter(|&escape| escape != quote), false);
            while is_open {
                at += memchr2(quote, escape.unwrap_or(quote), &text[at..])? + 1;
                let next = *text.get(at)?;
                // Unless quotes are doubled here, Spark's `\""` is a quote and then the field's end.
                let is_spark_end = next == quote
                    && options.escape.is_none()
                    && !is_doubled
                    && text[..at - 1].ends_with(b"\\")
                    && text
                        .get(at + 1)
                        .is_some_and(|after| is_delimiter(after) || b"\r\n".contains(after));
                is_open = Some(text[at - 1]) == escape || next == quote && !is_spark_end;
                is_doubled |= is_open;
                at += usize::from(is_open || is_spark_end);
            }
        }
    }

    fn quote(self, options: &FileOptions) -> Option<u8> {
        options
            .quote
            .unwrap_or(Some(b'"'))
            .filter(|_| self == Self::Csv)
    }
}

/// A log that was truncated under its writer has zeros up to where that went on.
pub fn without_zeros(text: &[u8]) -> &[u8] {
    &text[text
        .iter()
        .position(|&byte| byte != 0)
        .unwrap_or(text.len())..]
}

/// Where each object ends, in a line that holds nothing else.
fn objects_of(line: &[u8]) -> Vec<usize> {
    let ends = json::objects(line);
    match ends
        .last()
        .is_some_and(|&end| line[end..].trim_ascii().is_empty())
    {
        true => ends,
        false => Vec::new(),
    }
}
