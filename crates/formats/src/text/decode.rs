//! A file's bytes become UTF-8 text.

use std::io::{BufRead, BufReader, Read};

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
        if text.skip_until(b'\n').map_err(failed)? == 0 {
            break;
        }
    }
    Ok(Box::new(text))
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
        _ => (Box::new(stored), false),
    })
}

/// UTF-8 is passed through, so that a stray byte is an error and not a replacement character.
pub(crate) fn transcoded<R: Read>(plain: R, options: &FileOptions) -> impl Read + use<R> {
    let encoding = options
        .encoding
        .as_ref()
        .and_then(|it| Encoding::for_label(it.as_bytes()));
    DecodeReaderBytesBuilder::new()
        .encoding(encoding.filter(|&it| it != UTF_8))
        .utf8_passthru(true)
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
         for instance to windows-1252."
    ))
}
