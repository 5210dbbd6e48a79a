//! Frames that are known to be synced. Whatever is wrong with one of those is damage.

use std::ops::Range;

use bytes::Buf;
use lakehead_connector::{Error, Result};
use lakehead_store::if_found;

use super::disk::Access;
use super::frame::sound_length;
use super::{Body, Log};

/// Memory that is used again and again costs less than a segment's worth that is fresh.
const NEAR_BYTES: u64 = 256 << 10;

pub(crate) struct Frame {
    /// From its own offset to that of the next.
    pub(crate) offsets: Range<u64>,
    pub(crate) seal: Seal,
    pub(crate) body: Body,
}

/// Tells a frame from any other that may come to have its offset.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seal {
    offset: u64,
    checksum: u32,
}

impl Log {
    /// Whether the frame with this seal is still there to be read.
    pub(crate) fn has(&self, Seal { offset, checksum }: Seal) -> bool {
        let (segment, mut stored) = (self.segment(offset, Access::Read), [0; 4]);
        let read =
            segment.and_then(|segment| segment.fill(&mut stored, offset - self.base(offset)));
        read.is_ok() && stored == checksum.to_le_bytes()
    }

    /// The frames between two offsets. A few are in memory at a time, and an error is the end.
    pub(crate) fn frames(
        &self,
        offsets: Range<u64>,
    ) -> impl Iterator<Item = Result<Frame>> + use<> {
        let (log, mut rest) = (self.clone(), offsets);
        let segments = std::iter::from_fn(move || {
            let frames = (!rest.is_empty()).then(|| log.read_near(rest.clone(), NEAR_BYTES))?;
            rest.start = frames
                .iter()
                .flatten()
                .last()
                .map_or(rest.end, |frame| frame.offsets.end);
            Some(frames)
        });
        segments.flat_map(|frames| match frames {
            Ok(frames) => frames.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    /// Those of the frames between two offsets that are in the first one's segment.
    pub(crate) fn read(&self, offsets: Range<u64>) -> Result<Vec<Frame>> {
        self.read_near(offsets, u64::MAX)
    }

    /// The first of those, and any others that end within `most` bytes.
    fn read_near(&self, offsets: Range<u64>, most: u64) -> Result<Vec<Frame>> {
        let Some(segment) = if_found(self.segment(offsets.start, Access::Read))? else {
            return Err(self.missing(offsets.start));
        };
        let base = self.base(offsets.start);
        let stop = if self.base(offsets.end) == base {
            offsets.end - base
        } else {
            u64::MAX
        };
        let near = (offsets.start - base).saturating_add(most);
        let mut bytes = segment.read(offsets.start - base, stop.min(near))?;
        let (mut frames, mut offset) = (Vec::new(), offsets.start);
        while offset < offsets.end && self.base(offset) == base {
            let length = sound_length(&bytes, offset, self.seed);
            if length.is_none() && near < stop {
                return if frames.is_empty() {
                    self.read(offsets)
                } else {
                    Ok(frames)
                };
            }
            let length = length.ok_or_else(|| {
                self.damage(offset, "a frame is cut short, or fails its checksum")
            })?;
            let checksum = (&bytes[..]).get_u32_le();
            let Some(body) = Body::decode(bytes.split_to(length)) else {
                // A later release may have given the log a newer version since it was opened.
                Self::open(&self.folder)?;
                return Err(self.damage(offset, "a frame breaks the format"));
            };
            let next = self.after(offset, length);
            frames.push(Frame {
                offsets: offset..next,
                seal: Seal { offset, checksum },
                body,
            });
            offset = next;
        }
        Ok(frames)
    }

    fn missing(&self, offset: u64) -> Error {
        match self.segments().map(|bases| bases.first().copied()) {
            Ok(Some(first)) if first > offset => Error::conflict(format!(
                "the rows at offset {offset} of {} were tiered, and their segment has been removed \
                 since. Start again, or raise the option retention.",
                self.folder.path
            ))
            .about(&self.folder.path),
            Ok(_) => self.damage(offset, "the segment is missing"),
            Err(error) => error,
        }
    }
}
