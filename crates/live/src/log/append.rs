//! Adding a frame: the lock, the repair, and the one sync.

use std::time::SystemTime;

use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_store::if_found;

use super::disk::{Access, Locking};
use super::frame::HEADER_BYTES;
use super::tail::is_blank;
use super::{APPEND_LOCK, Body, Log, LogFile};

/// A segment grows by this much at a time. A sync that need not record a new size is much faster.
const GROWTH_BYTES: u64 = 256 << 10;

/// One handle's means to append.
pub(crate) struct Appender {
    log: Log,
    /// The end as this handle last knew it. `None` asks for a thorough look.
    end: Option<u64>,
    /// The segment that was last used, and its first offset.
    segment: Option<(u64, LogFile)>,
    /// The lock, if it has been taken for the next turn.
    reserved: Option<LogFile>,
    failed_sync: Option<Error>,
}

/// The sole right to append, to a log that has been repaired. Dropping it passes the right on.
pub(crate) struct Turn<'a> {
    appender: &'a mut Appender,
    head: LogFile,
    end: u64,
    _lock: LogFile,
}

impl Appender {
    pub(crate) fn new(log: Log) -> Self {
        Self {
            log,
            end: None,
            segment: None,
            reserved: None,
            failed_sync: None,
        }
    }

    /// Takes the lock if it is free, and returns whether it did. The turn must then follow.
    pub(crate) fn reserve(&mut self) -> bool {
        self.reserved = self.lock(Locking::Try).ok().filter(LogFile::is_locked);
        self.reserved.is_some()
    }

    /// Waits for the other writers, and repairs what a dead one left.
    pub(crate) fn turn(&mut self) -> Result<Turn<'_>> {
        let lock = match self.reserved.take() {
            Some(lock) => lock,
            None => self.lock(Locking::Wait)?,
        };
        let head = self.log.head(Access::Write)?;
        let end = match (self.log.read_mark(&head)?, self.end.take()) {
            (Some(mark), Some(known)) if mark >= known && self.is_end(mark)? => mark,
            (mark, _) => self.repair(mark, &head)?,
        };
        self.end = Some(end);
        Ok(Turn {
            appender: self,
            head,
            end,
            _lock: lock,
        })
    }

    fn lock(&self, locking: Locking) -> Result<LogFile> {
        self.check_trusted()?;
        // It is opened afresh, since a forked child shares the locks of its parent's open files.
        let mut lock = self.log.folder.open(APPEND_LOCK, Access::Create)?;
        lock.lock(locking).map(|_| lock)
    }

    /// False after a sync that failed, since memory may then hold what the disk lacks.
    #[cfg(test)]
    pub(crate) fn is_trusted(&self) -> bool {
        self.failed_sync.is_none()
    }

    fn check_trusted(&self) -> Result<()> {
        self.failed_sync.as_ref().map_or(Ok(()), |error| {
            let message = format!(
                "this handle appends no more. Open the table again. Its earlier failure: {error}"
            );
            Err(Error::new(ErrorKind::Io, message))
        })
    }

    fn is_end(&mut self, offset: u64) -> Result<bool> {
        let (mut header, position) = ([0; HEADER_BYTES], offset - self.log.base(offset));
        if let Some(segment) = if_found(self.segment(offset, Access::Write))? {
            segment.fill(&mut header, position)?;
        }
        Ok(is_blank(&header))
    }

    fn repair(&mut self, mark: Option<u64>, head: &LogFile) -> Result<u64> {
        let log = self.log.clone();
        if Log::open(&log.folder)?.is_none_or(|found| found.identity.id != log.identity.id) {
            let folder = &log.folder.path;
            return Err(Error::invalid(format!(
                "the log in {folder} has been replaced. Open the table again."
            )));
        }
        let (end, is_torn) = log.recover(mark.unwrap_or(0).max(log.floor()?))?;
        if is_torn {
            self.segment(end, Access::Write)?
                .truncate(end - log.base(end))?;
        }
        if mark != Some(end) {
            head.write(&log.mark(end), 0)?;
        }
        Ok(end)
    }

    fn segment(&mut self, offset: u64, access: Access) -> Result<&LogFile> {
        let base = self.log.base(offset);
        let open = match self.segment.take() {
            Some(open) if open.0 == base => open,
            _ => (base, self.log.segment(offset, access)?),
        };
        Ok(&self.segment.insert(open).1)
    }
}

impl Turn<'_> {
    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    /// Adds a frame, and returns once it is durable.
    pub(crate) fn append(&mut self, body: &Body) -> Result<()> {
        self.append_padded(body, 0)
    }

    /// Starts a new segment, with a frame that has no rows. Another such fills the last one up.
    pub(crate) fn roll(&mut self) -> Result<()> {
        let span = self.appender.log.identity.span;
        let nothing = Body::Rows {
            written: SystemTime::now(),
            positions: Vec::new(),
            groups: Vec::new(),
        };
        if !self.end.is_multiple_of(span) {
            self.append_padded(&nothing, (span - self.end % span) as usize)?;
        }
        self.append(&nothing)
    }

    fn append_padded(&mut self, body: &Body, least: usize) -> Result<()> {
        self.appender.check_trusted()?;
        self.head.lock(Locking::Wait)?;
        let outcome = self.write(body, least);
        self.appender.end = outcome.is_ok().then_some(self.end);
        self.head.unlock();
        outcome
    }

    fn write(&mut self, body: &Body, least: usize) -> Result<()> {
        let log = self.appender.log.clone();
        let position = self.end - log.base(self.end);
        let mut bytes = body.encode(self.end, log.seed, least);
        let next = log.after(self.end, bytes.len());

        let access = if position == 0 {
            Access::Create
        } else {
            Access::Write
        };
        let segment = self.appender.segment(self.end, access)?;
        if position == 0 {
            log.folder.sync()?;
        }
        let stop = position + bytes.len() as u64;
        if stop > segment.len()? {
            let grown = stop
                .next_multiple_of(GROWTH_BYTES)
                .min(log.identity.span)
                .max(stop);
            bytes.resize((grown - position) as usize, 0);
        }
        let written = segment.write(&bytes, position);
        let is_written = written.is_ok();
        if let Err(error) = written.and_then(|()| segment.sync()) {
            let is_undone = segment
                .truncate(position)
                .and_then(|()| segment.sync())
                .is_ok();
            self.appender.failed_sync = (is_written || !is_undone).then(|| error.clone());
            return Err(match is_undone {
                true => error
                    .with_kind(ErrorKind::Io)
                    .with_hint("Nothing was appended."),
                false => error.with_unknown_outcome(),
            });
        }
        self.end = next;
        // The frame is durable. If `head` stays behind, whoever looks past it finds the frame.
        let _ = self.head.write(&log.mark(next), 0);
        Ok(())
    }
}
