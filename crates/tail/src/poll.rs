//! One look at the source: which file is which, and the records that follow a position.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{ErrorKind, Result};
use lakehead_formats::Naming;
use lakehead_store::{Kind, LocalDisk, Store, blocking, is_url};

use crate::chunk::Chunk;
use crate::held::Held;
use crate::identify::{Cast, Learned, Role, identify, unchanged};
use crate::ledger::Ledger;
use crate::listing::{Listed, Location};
use crate::position::{GONE_FILES, Mark, Position, hash};
use crate::reader::{FileReader, Fit, Reading};
use crate::rotation;

const FILES_AT_ONCE: usize = 16;
/// The most files that one look starts on.
const NEW_FILES: usize = 50_000;
/// A rotation in the middle of a look spoils it, so it is tried this often.
const TRIES: u32 = 8;
/// About how much larger text is than its compressed file.
const COMPRESSION: u64 = 10;

/// The most that one look reads of a file that has been moved out of sight.
const MOVED_BYTES: u64 = 32 << 20;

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

/// One file's share of a poll.
struct Errand {
    file: Listed,
    mark: Mark,
    until: u64,
    keeps_records: bool,
    reading: Option<Reading>,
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
        mut budget: Option<u64>,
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
        let known = cast
            .iter()
            .filter(|(file, role)| !file.is_wanted && role.id().is_some());
        let known: HashSet<_> = known.map(|(file, _)| &file.path).collect();
        let skipped: Vec<_> = listing
            .skipped
            .iter()
            .filter(|path| !known.contains(path))
            .collect();
        if let [first, rest @ ..] = &skipped[..] {
            let others = if rest.is_empty() {
                String::new()
            } else {
                format!(" and {} more", rest.len())
            };
            poll.left.push(format!(
                "skipped by name: {}{first}{others}. To read such files, name them with a glob.",
                self.reader.folder
            ));
        }

        let (mut errands, mut next_id) = (
            Vec::new(),
            from.marks()
                .chain(ledger.marks())
                .map(|mark| mark.id + 1)
                .max()
                .unwrap_or(0),
        );
        let mut passed = Vec::new();
        for (file, role) in cast {
            let unread = |id, head| Mark {
                id,
                path: file.path.clone(),
                stamp: file.stamp,
                head,
                offset: 0,
                line: 1,
                tail: hash(&[]),
                has_rest: true,
            };
            let keeps_records = budget.is_some() && !matches!(role, Role::Spent(_));
            let mark = match role {
                Role::Known(mark) => Mark {
                    path: file.path.clone(),
                    has_rest: mark.has_rest || mark.stamp != file.stamp,
                    stamp: file.stamp,
                    ..mark
                },
                Role::New(head) => {
                    next_id += 1;
                    unread(next_id - 1, head)
                }
                Role::Spent(mark) => unread(mark.id, mark.head),
                Role::Copy(_) | Role::Unknown => {
                    passed.push((file, role));
                    continue;
                }
            };
            let rest = match Naming::is_compressed(&file.path) {
                true => (file.stamp.size * COMPRESSION)
                    .saturating_sub(mark.offset)
                    .max(file.stamp.size),
                false => file.stamp.size.saturating_sub(mark.offset).max(1),
            };
            if !mark.has_rest || memory.is_waiting(&mark) {
                poll.position.files.push(mark);
                continue;
            }
            let share = budget
                .filter(|_| keeps_records)
                .map_or(u64::MAX, |left| if rest < left { rest + 1 } else { left });
            budget = budget.map(|left| left.saturating_sub(if keeps_records { share } else { 0 }));
            poll.behind += rest.saturating_sub(share);
            if share > 0 {
                let reading = memory
                    .readings
                    .remove(&file.path)
                    .filter(|reading| reading.mark == mark);
                errands.push(Errand {
                    until: mark.offset.saturating_add(share),
                    file,
                    mark,
                    keeps_records,
                    reading,
                });
            } else if mark.offset > 0 {
                poll.position.files.push(mark);
            }
        }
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

    /// Those of `files` that need a look, and the marks in the `ledger` that they may be of. Of the files that it does
    /// not know it takes the `most` that come first, unless a mark has lost its file, which may be any of them.
    async fn active(
        &self,
        mut files: Vec<Listed>,
        from: &Position,
        ledger: &Ledger,
        most: usize,
        learned: &mut Learned,
        poll: &mut Polled,
    ) -> Result<(Vec<Listed>, Vec<Mark>)> {
        let is_done = |mark: &&Mark| !mark.has_rest || !self.reader.is_finished;
        let (mut done, mut unfinished) = (HashSet::new(), Vec::new());
        let mut settled = Vec::from_iter(files.extract_if(.., |file| {
            let mark = ledger.unchanged(&file.path, file.stamp).filter(is_done);
            unfinished.extend(mark.filter(|mark| mark.has_rest));
            mark.is_some_and(|mark| done.insert(mark.id))
        }));
        poll.left.extend(
            unfinished
                .iter()
                .take(GONE_FILES)
                .map(|mark| self.half_written(&mark.path, mark.line)),
        );
        let mut revived = Vec::from_iter(
            ledger
                .marks()
                .filter(|mark| !done.contains(&mark.id))
                .cloned(),
        );
        let is_known = Vec::from_iter(unchanged(&files, from).iter().map(Option::is_some));
        if revived.is_empty()
            && is_known.iter().filter(|&&is_known| is_known).count() == from.files.len()
        {
            // A file that has no row yet must not keep others waiting.
            let has_no_row = |file: &Listed| !file.is_wanted || learned.is_passed_over(file);
            let (mut is_known, mut taken) = (is_known.into_iter(), 0);
            files.retain(|file| {
                let is_old = is_known.next() == Some(true) || has_no_row(file);
                taken += usize::from(!is_old);
                poll.behind += if is_old || taken <= most {
                    0
                } else {
                    file.stamp.size.max(1)
                };
                is_old || taken <= most
            });
        }
        // A new file may be a copy of one that is done with, or a link to it.
        self.learn_heads(&files, &from.with(revived.iter().cloned()), learned)
            .await?;
        let heads: HashSet<_> = learned.heads.values().flatten().collect();
        let namesakes = settled.extract_if(.., |file| {
            !heads.is_empty()
                && ledger
                    .unchanged(&file.path, file.stamp)
                    .is_some_and(|mark| heads.contains(&mark.head))
        });
        for file in namesakes {
            revived.extend(ledger.unchanged(&file.path, file.stamp).cloned());
            files.push(file);
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok((files, revived))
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

    /// The files that are there, and for each the id of its mark in `position`, if it has one.
    pub(crate) async fn roles(
        &self,
        position: &Position,
    ) -> Result<(Vec<Listed>, Vec<Option<u64>>)> {
        let files = self.location.list().await?.files;
        let roles = self
            .cast(&files, position, &mut Learned::default())
            .await?
            .roles;
        Ok((files, roles.iter().map(Role::id).collect()))
    }

    /// Reads the head of each file that has changed, and may matter.
    async fn learn_heads(
        &self,
        files: &[Listed],
        from: &Position,
        learned: &mut Learned,
    ) -> Result<()> {
        let marks = unchanged(files, from);
        let may_have_moved = marks.iter().flatten().count() < from.marks().count();
        let changed = files
            .iter()
            .zip(marks)
            .filter(|(file, mark)| mark.is_none() && (file.is_wanted || may_have_moved));
        let unseen: Vec<_> = changed
            .map(|(file, _)| file.clone())
            .filter(|file| !learned.heads.contains_key(&(file.path.clone(), file.stamp)))
            .collect();
        let look = |file: Listed| {
            let reader = Arc::clone(&self.reader);
            blocking(move || match reader.head(&file) {
                // A file that only shares the start of a name may be anything.
                Err(_) if !file.is_wanted => Ok(((file.path, file.stamp), None)),
                head => Ok(((file.path, file.stamp), head?)),
            })
        };
        let heads: Vec<_> = stream::iter(unseen)
            .map(look)
            .buffered(FILES_AT_ONCE)
            .try_collect()
            .await?;
        learned.heads.extend(heads);
        Ok(())
    }

    async fn cast(&self, files: &[Listed], from: &Position, learned: &mut Learned) -> Result<Cast> {
        self.learn_heads(files, from, learned).await?;
        let (files, from, reader, mut taken) = (
            files.to_vec(),
            from.clone(),
            Arc::clone(&self.reader),
            std::mem::take(learned),
        );
        let cast;
        (cast, *learned) =
            blocking(move || Ok((identify(&files, &from, &mut taken, &reader)?, taken))).await?;
        Ok(cast)
    }

    async fn run(
        &self,
        errands: Vec<Errand>,
        poll: &mut Polled,
        memory: &mut Memory,
    ) -> Result<()> {
        let run = |Errand {
                       file,
                       mark,
                       until,
                       keeps_records,
                       reading,
                   }: Errand| {
            let reader = Arc::clone(&self.reader);
            blocking(move || {
                let (mut reading, mut chunks) = (
                    reading.map_or_else(|| reader.resume(&file, mark), Ok)?,
                    Vec::new(),
                );
                reader.read(&mut reading, &file, until, |chunk| {
                    chunks.extend(keeps_records.then_some(chunk))
                })?;
                Ok((reading, chunks))
            })
        };
        memory.readings.clear();
        let mut done = stream::iter(errands).map(run).buffered(FILES_AT_ONCE);
        while let Some((reading, chunks)) = done.try_next().await? {
            let mark = reading.mark.clone();
            poll.chunks.extend(chunks);
            poll.behind = poll.behind.max(u64::from(!reading.is_at_end));
            if reading.is_at_end && mark.has_rest {
                memory.waiting.insert(mark.path.clone(), mark.clone());
            } else if reading.is_worth_keeping() && memory.readings.len() < FILES_AT_ONCE {
                memory.readings.insert(mark.path.clone(), reading);
            }
            poll.position.files.push(mark);
        }
        Ok(())
    }

    /// Reads on in those of the `lost` files that are still open. Gives the marks again, and the ids
    /// of those.
    async fn finish_moved(
        &self,
        mut lost: Vec<Mark>,
        held: &mut Held,
        poll: &mut Polled,
    ) -> Result<(Vec<Mark>, HashSet<u64>)> {
        let mut finished = HashSet::new();
        for mark in lost.iter_mut().take(GONE_FILES) {
            let Some((handle, format)) = held.reach(mark.id) else {
                continue;
            };
            let Ok(Kind::File(stamp)) = LocalDisk.kind(&handle).await else {
                continue;
            };
            if stamp == mark.stamp && !mark.has_rest {
                finished.insert(mark.id);
                continue;
            }
            let file = Listed {
                path: mark.path.clone(),
                stamp,
                format,
                is_wanted: true,
                held: Some(handle),
            };
            let (reader, from) = (Arc::clone(&self.reader), mark.clone());
            let read = blocking(move || {
                if reader.head(&file)? != Some(from.head) || reader.fit(&file, &from)? != Fit::Holds
                {
                    return Ok(None);
                }
                let until = from.offset + MOVED_BYTES;
                let (mut reading, mut chunks) = (reader.resume(&file, from)?, Vec::new());
                reader.read(&mut reading, &file, until, |chunk| chunks.push(chunk))?;
                Ok(Some((reading, chunks)))
            });
            match read.await? {
                Some((reading, chunks)) => {
                    poll.chunks.extend(chunks);
                    poll.behind += u64::from(!reading.is_at_end);
                    *mark = reading.mark;
                    finished.insert(mark.id);
                }
                // It was truncated, and has another text by now.
                None => held.close(mark.id),
            }
        }
        Ok((lost, finished))
    }

    fn note_losses(
        &self,
        cast: &[(Listed, Role)],
        lost: Vec<Mark>,
        finished: &HashSet<u64>,
        from: &Position,
        poll: &mut Polled,
    ) {
        let (folder, gone) = (
            &self.reader.folder,
            from.gone.iter().map(|mark| mark.id).collect::<HashSet<_>>(),
        );
        let paths: HashSet<_> = cast.iter().map(|(file, _)| &file.path).collect();
        for Mark {
            path,
            line,
            has_rest,
            ..
        } in lost
            .iter()
            .filter(|mark| !gone.contains(&mark.id) && !finished.contains(&mark.id))
        {
            if paths.contains(path) {
                poll.warnings.push(format!(
                    "{folder}{path} was truncated or replaced, so it is read from its start. If it \
                     was rotated, what it had from line {line} on has not landed: name a folder or a \
                     glob that holds the old file too."
                ));
            } else if *has_rest {
                poll.warnings.push(format!(
                    "{folder}{path} is gone, and was not read from line {line} on."
                ));
            }
        }
        poll.position.gone = lost.into_iter().take(GONE_FILES).collect();
    }

    async fn why_unread(
        &self,
        file: &Listed,
        role: Role,
        chunks: &[Chunk],
        memory: &mut Memory,
    ) -> Result<Option<String>> {
        let (folder, key) = (&self.reader.folder, (file.path.clone(), file.stamp));
        if let Role::Copy(original) = role {
            return Ok(Some(format!(
                "{folder}{} is taken for a link to, or a rotation's copy of {original}, and is not read twice.",
                file.path
            )));
        }
        if !file.is_wanted || file.stamp.size == 0 {
            return Ok(None);
        }
        let rowless = match memory.learned.rowless.get(&key) {
            Some(known) => known.clone(),
            None => {
                let (reader, file) = (Arc::clone(&self.reader), file.clone());
                let found = blocking(move || reader.rowless(&file)).await?;
                memory.learned.rowless.entry(key).or_insert(found).clone()
            }
        };
        if chunks
            .first()
            .is_some_and(|other| rowless.is_unlike(&other.context.head))
        {
            return Ok(Some(format!(
                "{folder}{} has one line, which is unlike the other files' header, and has not landed. If it lacks the header, add it.",
                file.path
            )));
        }
        Ok(rowless.is_begun.then(|| self.half_written(&file.path, 1)))
    }

    fn half_written(&self, path: &str, line: u64) -> String {
        let folder = &self.reader.folder;
        match Naming::is_compressed(path) || path.ends_with(".avro") {
            true => format!(
                "{folder}{path} is cut short, so what it has from line {line} on waits until it is whole."
            ),
            false => format!(
                "{folder}{path} ends in a record that may be half written, so that waits: from line {line} on, a \
                 line feed or a closing quote is missing. If the file is whole, set the option finished to true."
            ),
        }
    }
}
