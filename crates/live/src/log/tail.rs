//! Where the log ends: what `head` says, and what a writer or a power cut left past that.

use bytes::{Buf, BufMut, Bytes};
use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_store::if_found;

use super::disk::{Access, Locking};
use super::frame::{ALIGNMENT, checksum, sound_length};
use super::{HEAD, LOST_LOG_HINT, Log, LogFile};

const MARK_BYTES: usize = 12;
/// How often `head` is read again if a writer keeps changing it under the read.
const MARK_TRIES: usize = 1000;

impl Log {
    /// The end of the frames that no power cut can take back. Every acknowledged frame is among
    /// them. It never waits for a writer.
    pub(crate) fn end(&self) -> Result<u64> {
        let mut head = self.head(Access::Read)?;
        let floor = self.floor()?;
        let synced =
            |head: &LogFile| Ok::<_, Error>(self.read_mark(head)?.map(|mark| mark.max(floor)));
        let known = synced(&head)?.unwrap_or(floor);
        if is_blank(&self.tail(known)?) {
            return Ok(known);
        }
        if head.lock(Locking::TryShared)? {
            return self
                .recover(synced(&head)?.unwrap_or(known))
                .map(|(end, _)| end);
        }
        // A writer takes that lock only once it has repaired the log, so `head` is up to date.
        let mark = (0..MARK_TRIES).find_map(|_| synced(&head).transpose());
        mark.unwrap_or_else(|| {
            Err(Error::new(
                ErrorKind::Io,
                format!("{} keeps changing. Try again.", head.path),
            ))
        })
    }

    /// The start of the last segment. It is made only once all before it is synced.
    pub(super) fn floor(&self) -> Result<u64> {
        self.segments()?.pop().ok_or_else(|| {
            Error::damaged(format!(
                "{} has no segment. {LOST_LOG_HINT}",
                self.folder.path
            ))
        })
    }

    /// Makes the sound frames from `offset` on durable, while no append is under way. Returns
    /// their end, and whether a torn frame follows.
    pub(super) fn recover(&self, mut offset: u64) -> Result<(u64, bool)> {
        loop {
            let (start, bytes, mut sound) = (offset, self.tail(offset)?, 0);
            while self.base(offset) == self.base(start)
                && let Some(length) = sound_length(&bytes[sound..], offset, self.seed)
            {
                (sound, offset) = (sound + length, self.after(offset, length));
            }
            if sound > 0 {
                self.sync_again(start, &bytes[..sound])?;
            }
            if self.base(offset) != self.base(start) {
                continue;
            }
            let rest = &bytes[sound..];
            let is_sound = |skip: usize| {
                sound_length(&rest[skip..], offset + skip as u64, self.seed).is_some()
            };
            return match is_blank(rest) {
                false if (0..rest.len()).step_by(ALIGNMENT).any(is_sound) => {
                    Err(self.damage(offset, "a frame is broken, and sound ones follow it"))
                }
                is_blank => Ok((offset, !is_blank)),
            };
        }
    }

    /// If their writer's sync failed, the frames pass for clean, and a sync alone would skip them.
    fn sync_again(&self, offset: u64, frames: &[u8]) -> Result<()> {
        match self.segment(offset, Access::Write) {
            Ok(segment) => segment
                .write(frames, offset - self.base(offset))
                .and_then(|()| segment.sync()),
            // It is the most that a reader can do who may not write.
            Err(error) if *error.kind() == ErrorKind::Unsupported => {
                self.segment(offset, Access::Read)?.sync()
            }
            Err(error) => Err(error),
        }
    }

    /// What a segment holds from `offset` on.
    pub(super) fn tail(&self, offset: u64) -> Result<Bytes> {
        let segment = if_found(self.segment(offset, Access::Read))?;
        segment.map_or(Ok(Bytes::new()), |segment| {
            segment.read(offset - self.base(offset), u64::MAX)
        })
    }

    pub(super) fn head(&self, access: Access) -> Result<LogFile> {
        match if_found(self.folder.open(HEAD, access))? {
            Some(head) => Ok(head),
            // An empty one says nothing, as a garbled one does.
            None => self.folder.open(HEAD, Access::Create),
        }
    }

    pub(super) fn mark(&self, offset: u64) -> Vec<u8> {
        let mut bytes = offset.to_le_bytes().to_vec();
        bytes.put_u32_le(checksum(&bytes, self.seed));
        bytes
    }

    pub(super) fn read_mark(&self, head: &LogFile) -> Result<Option<u64>> {
        let mut bytes = [0; MARK_BYTES];
        head.fill(&mut bytes, 0)?;
        let offset = (&bytes[..]).get_u64_le();
        Ok((self.mark(offset) == bytes).then_some(offset))
    }
}

pub(super) fn is_blank(bytes: &[u8]) -> bool {
    const ZEROS: [u8; 4096] = [0; 4096];
    bytes
        .chunks(ZEROS.len())
        .all(|chunk| *chunk == ZEROS[..chunk.len()])
}
