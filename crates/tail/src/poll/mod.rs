//! One look at the source: which file is which, and the records that follow a position.

mod again;
mod held;
mod moved;
mod read;
mod report;
mod select;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use lakehead_connector::{ErrorKind, Result};
use lakehead_store::is_url;

use self::held::Held;
use self::read::share_out;
use crate::chunk::Chunk;
use crate::identify::{Cast, Learned};
use crate::ledger::Ledger;
use crate::listing::Location;
use crate::position::{GONE_FILES, Mark, Position};
use crate::reader::{FileReader, Reading};
use crate::rotation;

const FILES_AT_ONCE: usize = 16;
/// The most files that one look starts on.
const NEW_FILES: usize = 50_000;
/// A rotation in the middle of a look spoils it, so it is tried this often.
const TRIES: u32 = 8;

/// What a source keeps between its looks. It only spares work.
#[derive(Default)]
pub(crate) struct Memory {
    learned: Learned,
    /// Reads of compressed files that an epoch's end has stopped.
    readings: HashMap<String, Reading>,
    /// The marks past which a file has no whole record.
    waiting: HashMap<String, Mark>,
}

impl Memory {
    fn is_waiting(&self, mark: &Mark) -> bool {
        self.waiting.get(&mark.path) == Some(mark)
    }
}

#[derive(Default)]
pub(crate) struct Polled {
    pub(crate) position: Position,
    pub(crate) chunks: Vec<Chunk>,
    /// The marks that it has taken out of the ledger.
    revived: Vec<Mark>,
    /// About how many bytes were left for later, to keep within the budget.
    pub(crate) behind: u64,
    /// What is there and cannot be read.
    pub(crate) left: Vec<String>,
    /// What happened to files that the user should hear of.
    pub(crate) warnings: Vec<String>,
}

pub(crate) struct Poller {
    pub(crate) location: Location,
    pub(crate) reader: Arc<FileReader>,
    pub(crate) held: tokio::sync::Mutex<Held>,
    pub(crate) ledger: tokio::sync::Mutex<Ledger>,
}

impl Poller {
    /// Reads about `budget` bytes past `from`. With `None` it goes to the end, and keeps no record.
    pub(crate) async fn poll(
        &self,
        from: &Position,
        budget: Option<u64>,
        memory: &mut Memory,
    ) -> Result<Polled> {
        let mut tries = 0;
        loop {
            tries += 1;
            match self.try_poll(from, budget, memory).await {
                Err(error)
                    if tries < TRIES
                        && matches!(
                            error.kind(),
                            ErrorKind::Conflict | ErrorKind::Io | ErrorKind::NotFound
                        ) =>
                {
                    *memory = Memory::default();
                    tokio::time::sleep(Duration::from_millis(2 << tries)).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn try_poll(
        &self,
        from: &Position,
        budget: Option<u64>,
        memory: &mut Memory,
    ) -> Result<Polled> {
        let listing = self.location.list().await?;
        let (mut ledger, mut poll) = (self.ledger.lock().await, Polled::default());
        ledger.load(from).await?;
        // The folder may be a mount that is away. Only a few marks outlive their files, and all the others would land again.
        let has_many = from.files.len() > GONE_FILES || !from.ledger.is_empty();
        if listing.files.is_empty() && has_many && from.files.iter().all(|mark| !mark.has_rest) {
            return Ok(Polled {
                position: from.clone(),
                ..poll
            });
        }
        let most = if budget.is_some() {
            NEW_FILES
        } else {
            usize::MAX
        };
        let (files, revived) = self
            .active(
                listing.files,
                from,
                &ledger,
                most,
                &mut memory.learned,
                &mut poll,
            )
            .await?;
        let from = &from.with(revived.iter().cloned());
        let Cast { roles, lost } = self.cast(&files, from, &mut memory.learned).await?;
        let mut cast: Vec<_> = files.iter().cloned().zip(roles).collect();
        cast.sort_by(|a, b| rotation::age(&a.0.path).cmp(&rotation::age(&b.0.path)));
        let mut held = self.held.lock().await;
        let (lost, finished) = self.finish_moved(lost, &mut held, &mut poll).await?;
        self.note_losses(&cast, lost, &finished, from, &mut poll);
        poll.left
            .extend(self.skipped_by_name(&listing.skipped, &cast));

        let ids = from.marks().chain(ledger.marks()).map(|mark| mark.id + 1);
        let (errands, passed) = share_out(cast, ids.max().unwrap_or(0), budget, &mut poll, memory);
        self.run(errands, &mut poll, memory).await?;
        for (file, role) in passed {
            let reason = self.why_unread(&file, role, &poll.chunks, memory).await?;
            poll.left.extend(reason);
        }
        poll.position
            .files
            .sort_unstable_by(|a, b| a.path.cmp(&b.path));
        if !is_url(&self.reader.folder) {
            held.renew(&self.reader.folder, &files, &poll.position);
        }
        let waiting: Vec<_> = poll
            .position
            .files
            .iter()
            .filter(|mark| memory.is_waiting(mark))
            .collect();
        poll.left.extend(
            waiting
                .iter()
                .map(|mark| self.half_written(&mark.path, mark.line)),
        );
        memory.waiting = waiting
            .into_iter()
            .map(|mark| (mark.path.clone(), mark.clone()))
            .collect();
        poll.revived = revived;
        Ok(poll)
    }

    /// Moves the marks that a poll is done with to the ledger.
    pub(crate) async fn settle(
        &self,
        from: &Position,
        poll: &mut Polled,
        memory: &mut Memory,
    ) -> Result<()> {
        let mut ledger = self.ledger.lock().await;
        ledger.load(from).await?;
        let waiting = &memory.waiting;
        let is_done = |mark: &Mark| !mark.has_rest || waiting.get(&mark.path) == Some(mark);
        ledger
            .update(&mut poll.position, &poll.revived, is_done)
            .await
    }

    /// `position` with every mark, and no ledger.
    pub(crate) async fn in_full(&self, position: &Position) -> Result<Position> {
        let mut ledger = self.ledger.lock().await;
        ledger.load(position).await?;
        Ok(position.with(ledger.marks().cloned()))
    }
}
