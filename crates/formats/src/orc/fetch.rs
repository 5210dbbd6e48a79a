//! Gives the ORC library its bytes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::ops::Range;

use bytes::Bytes;
use lakehead_connector::Result;
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::schema::RootDataType;
use orc_rust::stripe::{Stripe, StripeMetadata};

use super::sizes::check_blocks;
use crate::guard::unreadable;
use crate::input::Input;

/// Fetches the streams of a stripe's `columns`. The library asks for one after another, which on
/// S3 would be a request each. So a dry run notes what it asks for, and all is fetched at once.
pub(super) fn stripe(
    input: &Input,
    file: &FileMetadata,
    columns: &RootDataType,
    stripe: &StripeMetadata,
) -> Result<Stripe> {
    let footer = stripe.footer_offset()..stripe.footer_offset() + stripe.footer_length();
    let mut known = Known {
        bytes: HashMap::new(),
        wanted: RefCell::new(vec![footer]),
    };
    known.fetch(input, file)?;
    Stripe::new(&mut known, file, columns, stripe).map_err(unreadable)?;
    known.fetch(input, file)?;
    Stripe::new(&mut known, file, columns, stripe).map_err(unreadable)
}

/// Answers with nothing for a range that it lacks, and notes the range.
struct Known {
    bytes: HashMap<Range<u64>, Bytes>,
    wanted: RefCell<Vec<Range<u64>>>,
}

impl Known {
    fn fetch(&mut self, input: &Input, file: &FileMetadata) -> Result<()> {
        let ranges = self.wanted.take();
        let fetched = input.block_on(input.read_all(&ranges))?;
        for stream in &fetched {
            check_blocks(stream, file.compression())?;
        }
        self.bytes.extend(ranges.into_iter().zip(fetched));
        Ok(())
    }
}

impl ChunkReader for Known {
    type T = io::Empty;

    fn len(&self) -> u64 {
        0
    }

    fn get_read(&self, _: u64) -> io::Result<io::Empty> {
        Ok(io::empty())
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let range = start..start.saturating_add(length);
        Ok(self.bytes.get(&range).cloned().unwrap_or_else(|| {
            self.wanted.borrow_mut().push(range);
            Bytes::new()
        }))
    }
}
