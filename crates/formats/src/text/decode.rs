//! A file's bytes become UTF-8 text.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use lakehead_connector::{Error, Result};

use super::{bad_line, decompressed};
use crate::FileOptions;
use crate::guard::failed;
use crate::input::Input;

const FETCH_BYTES: u64 = 1 << 20;

/// The text of a file. Reading it blocks.
pub(crate) type Text = Box<dyn BufRead + Send>;

pub(crate) fn open(input: &Input, options: &FileOptions) -> Result<Text> {
    let (plain, _) = decompressed(input.cursor(0, FETCH_BYTES), &input.file().path)?;
    let mut text = transcoded(plain, options).map_err(failed)?;
    for _ in 0..options.skip_rows {
        if !skip_line(&mut text).map_err(failed)? {
            break;
        }
    }
    Ok(text)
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
pub(crate) fn transcoded(
    mut plain: impl BufRead + Send + 'static,
    options: &FileOptions,
) -> io::Result<Text> {
    let chosen = options
        .encoding
        .as_ref()
        .and_then(|name| Encoding::for_label(name.as_bytes()));
    let (encoding, mark) =
        Encoding::for_bom(plain.fill_buf()?).unwrap_or((chosen.unwrap_or(UTF_8), 0));
    plain.consume(mark);
    Ok(match encoding == UTF_8 {
        true => Box::new(plain),
        false => Box::new(BufReader::new(Transcoder {
            decoder: Some(encoding.new_decoder_without_bom_handling()),
            plain,
            text: VecDeque::new(),
        })),
    })
}

/// Where the encoding lacks a byte, the text is not UTF-8 either. So the error names its line, and a
/// stream can set that record aside.
struct Transcoder<R> {
    plain: R,
    /// `None` after the end.
    decoder: Option<Decoder>,
    text: VecDeque<u8>,
}

impl<R: BufRead> Read for Transcoder<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        /// As long as the replacement character, so that a stream's offsets count both alike.
        const LACKING: [u8; 3] = [0xff; 3];
        while self.text.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let (bytes, mut text) = (self.plain.fill_buf()?, [0; 4096]);
            let is_last = bytes.is_empty();
            let (outcome, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut text, is_last);
            self.plain.consume(read);
            self.text.extend(&text[..written]);
            match outcome {
                DecoderResult::Malformed(..) => self.text.extend(LACKING),
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                _ => {}
            }
        }
        self.text.read(into)
    }
}

pub(crate) fn not_utf8(line: u64) -> Error {
    bad_line(
        line,
        "it is not UTF-8, or has bytes that its encoding lacks. Save the file as UTF-8, or \
         set the option encoding, for instance to windows-1252 or utf-16le.",
    )
}
