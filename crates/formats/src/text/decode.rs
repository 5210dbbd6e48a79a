//! A file's bytes become UTF-8 text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use lakehead_connector::{Error, Result};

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

/// The bytes within `stored`, and whether they were compressed.
pub(crate) fn decompressed(
    mut stored: impl BufRead + Send + 'static,
    path: &str,
) -> Result<(Box<dyn Read + Send>, bool)> {
    Ok(match stored.fill_buf().map_err(failed)? {
        [0x1f, 0x8b, ..] => (Box::new(MultiGzDecoder::new(stored)), true),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => (
            Box::new(zstd::Decoder::with_buffer(stored).map_err(failed)?),
            true,
        ),
        _ if let Some(codec) = other_codec(path) => {
            return Err(Error::unsupported(format!(
                "text compressed as .{codec} is not supported. Use gzip or zstd."
            )));
        }
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err(Error::unsupported(
                "it is a workbook or a zip archive, not text. Save the sheet as CSV, or unpack \
                 the archive.",
            ));
        }
        _ => (Box::new(stored), false),
    })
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

fn other_codec(path: &str) -> Option<&str> {
    let (_, extension) = path.rsplit_once('.')?;
    ["bz2", "xz", "lz4", "snappy", "deflate", "br", "zip"]
        .contains(&extension)
        .then_some(extension)
}

pub(crate) fn not_utf8(line: u64) -> Error {
    Error::invalid(format!(
        "line {line} is not UTF-8. Save the file as UTF-8, or set the option encoding, \
         for instance to windows-1252 or utf-16le."
    ))
}
