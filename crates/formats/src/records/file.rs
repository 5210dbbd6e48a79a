//! The text of a file, from any offset. An offset counts bytes of text, so it stays true when the
//! file is compressed.

use std::io::{self, BufRead, BufReader, Read};

use lakehead_connector::{ReadContext, Result};

use crate::guard::failed;
use crate::input::Input;
use crate::text::{decompressed, transcoded};
use crate::{FileOptions, ListedFile};

const FETCH_BYTES: u64 = 64 << 10;

/// A file of text that is open, as large as it was when it was listed.
pub struct TextFile {
    input: Input,
    options: FileOptions,
}

impl TextFile {
    /// Opens it.
    pub async fn open(file: &ListedFile, options: &FileOptions, cx: &ReadContext) -> Result<Self> {
        Ok(Self {
            input: Input::open(file, &options.access, cx).await?,
            options: options.clone(),
        })
    }

    /// Where it is.
    pub fn path(&self) -> &str {
        &self.input.file().path
    }

    /// False if the file is known to have changed since it was listed.
    pub fn is_as_listed(&self) -> bool {
        self.input.check_unchanged().is_ok()
    }

    /// Its text from `offset` on. This call and the reads block, on one of the runtime's threads
    /// for that.
    pub fn text(&self, offset: u64) -> Result<Decoded> {
        let mut text = decoded(
            self.input.cursor(0, FETCH_BYTES),
            &self.input.file().path,
            &self.options,
        )?;
        if offset > 0 && text.is_plain {
            text.reader = Box::new(self.input.cursor(offset, FETCH_BYTES));
        } else if let Err(error) = io::copy(&mut text.reader.by_ref().take(offset), &mut io::sink())
        {
            text.stop(error)?;
        }
        Ok(text)
    }
}

/// Text, out of whatever compression and encoding it was in.
pub struct Decoded {
    reader: Box<dyn Read + Send>,
    /// Whether the text is the stored bytes themselves.
    pub is_plain: bool,
    /// Whether it was compressed, and so has an end that says that no more will come.
    pub is_compressed: bool,
    /// Whether its bytes have run out before that end.
    pub is_cut: bool,
}

impl Decoded {
    /// Adds `count` bytes to `into`. Returns false if the text ends first.
    pub fn read(&mut self, count: usize, into: &mut Vec<u8>) -> Result<bool> {
        match self.reader.by_ref().take(count as u64).read_to_end(into) {
            Ok(read) => Ok(read == count),
            Err(error) => self.stop(error).map(|()| false),
        }
    }

    /// Adds the bytes that have arrived to `into`, and waits for some if none have. Returns false
    /// at the end.
    pub fn read_some(&mut self, buffer: &mut [u8], into: &mut Vec<u8>) -> Result<bool> {
        match self.reader.read(buffer) {
            Ok(read) => {
                into.extend_from_slice(&buffer[..read]);
                Ok(read > 0)
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(true),
            Err(error) => self.stop(error).map(|()| false),
        }
    }

    fn stop(&mut self, error: io::Error) -> Result<()> {
        (self.is_cut, self.reader) = (
            error.kind() == io::ErrorKind::UnexpectedEof,
            Box::new(io::empty()),
        );
        if self.is_cut {
            Ok(())
        } else {
            Err(failed(error))
        }
    }
}

/// The text in `stored`, which may be a pipe. `path` says how it is compressed if its bytes do not.
pub fn decoded(
    stored: impl Read + Send + 'static,
    path: &str,
    options: &FileOptions,
) -> Result<Decoded> {
    let (mut plain, is_compressed) = decompressed(BufReader::new(stored), path)?;
    let mut text = Decoded {
        reader: Box::new(io::empty()),
        is_plain: !is_compressed,
        is_compressed,
        is_cut: false,
    };
    match plain
        .fill_buf()
        .map(|start| matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]))
    {
        Err(error) => text.stop(error)?,
        Ok(is_utf16)
            if is_utf16
                || options
                    .encoding
                    .as_ref()
                    .is_some_and(|encoding| encoding != "UTF-8") =>
        {
            (text.reader, text.is_plain) = (transcoded(plain, options).map_err(failed)?, false);
        }
        Ok(_) => text.reader = Box::new(plain),
    }
    Ok(text)
}
