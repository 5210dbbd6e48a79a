//! A file's bytes become UTF-8 text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use lakehead_connector::{Error, Result};

use super::decompressed;
use crate::FileOptions;
use crate::guard::failed;
use crate::input::Input;

const FETCH_BYTES: u64 = 1 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// The text of a file. Reading it blocks.
pub(crate) type Text = Box<dyn BufRead + Send>;

pub(super) fn open(input: &Input, options: &FileOptions) -> Result<Text> {
    let (plain, _) = decompressed(
        BufReader::new(input.cursor(0, FETCH_BYTES)),
        &input.file().path,
    )?;
    let mut text = BufReader::with_capacity(BUFFER_BYTES, transcoded(plain, options));
    for _ in 0..options.skip_rows {
        if !skip_line(&mut text).map_err(failed)? {
            break;
        }
    }
    Ok(Box::new(text))
}

/// Passes a line that ends in LF, CRLF or CR. Returns false if the text ends first.
fn skip_line(text: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffer = text.fill_buf()?;
        let Some(at) = memchr::memchr2(b'\r', b'\n', buffer) else {
            let length = buffer.len();
            if length == 0 {
                return Ok(false);
            }
            text.consume(length);
            continue;
        };
        let is_return = buffer[at] == b'\r';
        text.consume(at + 1);
        if is_return && text.fill_buf()?.starts_with(b"\n") {
            text.consume(1);
        }
        return Ok(true);
    }
}

/// UTF-8 is passed through, so that a stray byte is an error and not a replacement character.
/// A byte-order mark outranks the option, so one folder may have files of both kinds.
pub(crate) fn transcoded<R: Read>(plain: R, options: &FileOptions) -> impl Read + use<R> {
    let encoding = options
        .encoding
        .as_ref()
        .and_then(|it| Encoding::for_label(it.as_bytes()))
        .filter(|&it| it != UTF_8);
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(encoding.is_none())
        .strip_bom(true)
        .build(plain)
}

pub(crate) fn not_utf8(line: u64) -> Error {
    Error::invalid(format!(
        "line {line} is not UTF-8. Save the file as UTF-8, or set the option encoding, \
         for instance to windows-1252 or utf-16le."
    ))
}
