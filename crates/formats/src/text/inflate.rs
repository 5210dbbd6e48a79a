//! Compressed text is unpacked, as long as it grows no more than real text does.

use std::io::{self, BufRead, BufReader, Read};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;
use lakehead_connector::{Error, Result};
use lzma_rust2::XzReader;

use crate::guard::failed;

/// Text may grow to this size from any number of bytes,
const FREE_BYTES: u64 = 1 << 30;
/// and by this much more for each. Logs and tables rarely reach a fifth of it.
const MAX_GROWTH: u64 = 500;

/// What xz may remember of the text, which is twice what its strongest level does.
pub(crate) const MAX_WINDOW_KIB: u32 = 128 << 10;

const BUFFER_BYTES: usize = 64 << 10;

/// The bytes within `stored`, and whether they were compressed.
pub(crate) fn decompressed(
    stored: impl BufRead + Send + 'static,
    path: &str,
) -> Result<(Box<dyn BufRead + Send>, bool)> {
    // What is left of the limit tells how much was read.
    let mut stored = stored.take(u64::MAX);
    Ok(match stored.fill_buf().map_err(failed)? {
        [0x1f, 0x8b, ..] => {
            let decoder = MultiGzDecoder::new(stored);
            (
                bounded(decoder, |decoder| u64::MAX - decoder.get_ref().limit()),
                true,
            )
        }
        // Text may start with these letters too, but goes on otherwise.
        [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
            if matches!(rest, [] | [0x31, 0x41, 0x59, ..] | [0x17, ..])
                || path.ends_with(".bz2") =>
        {
            let decoder = MultiBzDecoder::new(stored);
            (
                bounded(decoder, |decoder| u64::MAX - decoder.get_ref().limit()),
                true,
            )
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            let decoder = XzReader::new_mem_limit(stored, true, MAX_WINDOW_KIB);
            (
                bounded(decoder, |decoder| u64::MAX - decoder.inner().limit()),
                true,
            )
        }
        // A frame, or one that a decoder skips.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let decoder = zstd::Decoder::with_buffer(stored).map_err(failed)?;
            (
                bounded(decoder, |decoder| u64::MAX - decoder.get_ref().limit()),
                true,
            )
        }
        _ if let Some(codec) = other_codec(path) => {
            return Err(Error::unsupported(format!(
                "text compressed as .{codec} is not supported. Use gzip, zstd, bzip2 or xz."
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

fn other_codec(path: &str) -> Option<&str> {
    let (_, extension) = path.rsplit_once('.')?;
    ["lz4", "snappy", "deflate", "br", "zip"]
        .contains(&extension)
        .then_some(extension)
}

fn bounded<D: Read + Send + 'static>(decoder: D, taken: fn(&D) -> u64) -> Box<dyn BufRead + Send> {
    Box::new(BufReader::with_capacity(
        BUFFER_BYTES,
        Bounded {
            decoder,
            taken,
            given: 0,
        },
    ))
}

/// A decoder that fails once it has given too much for the bytes that it has taken.
struct Bounded<D> {
    decoder: D,
    taken: fn(&D) -> u64,
    given: u64,
}

impl<D: Read> Read for Bounded<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.decoder.read(buffer)?;
        self.given += read as u64;
        if self.given.saturating_sub(FREE_BYTES) / MAX_GROWTH > (self.taken)(&self.decoder) {
            return Err(io::Error::other(Error::invalid(format!(
                "it unpacks to over {} GiB, and over {MAX_GROWTH} times its size. \
                 If that is right, decompress it first.",
                FREE_BYTES >> 30
            ))));
        }
        Ok(read)
    }
}
