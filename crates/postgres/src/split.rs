//! The one split: a copy if one is needed, and then the log.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use futures::{Stream, StreamExt};
use lakehead_connector::{
    ChangeType, Counter, DataFormat, Error, ErrorKind, ReadContext, Reader, ReaderFactory, Result,
    Streaming,
};
use tokio::time::{Instant, timeout, timeout_at};

use crate::catalog::Table;
use crate::changes::{Decoder, Event};
use crate::connection::Connection;
use crate::copy::Copy;
use crate::error::nonsense;
use crate::feedback::Feedback;
use crate::login::{Purpose, connect};
use crate::monitor::Shared;
use crate::offset::{Lsn, PostgresOffset, Stage};
use crate::rows::{Cell, Rows};
use crate::slot::Slot;

/// How long a transaction waits for others to share its batch.
const GATHERING: Duration = Duration::from_millis(10);
/// While only other tables change, the position moves this often, so that the server can let its log go.
const IDLE: Duration = Duration::from_secs(3);
/// How often the server is asked how far it has read, by a job that follows and by one that waits to end.
const REPORTS: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(20)];
const SILENCE: Duration = Duration::from_secs(60);

/// What comes before the log.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Opening {
    Nothing,
    /// The slot is made.
    Slot,
    /// The table is copied too.
    Copy,
    /// That takes the place of all that was read before.
    CopyAgain,
}

/// All of a [`Postgres`](crate::Postgres) stream.
pub struct PostgresSplit {
    pub(crate) shared: Arc<Shared>,
    pub(crate) table: Arc<Table>,
    pub(crate) columns: SchemaRef,
    pub(crate) slot: Slot,
    pub(crate) opening: Opening,
    pub(crate) from: PostgresOffset,
    /// `None` goes on for ever.
    pub(crate) until: Option<Lsn>,
}

type Item = Result<(RecordBatch, PostgresOffset)>;

impl ReaderFactory<Streaming<PostgresOffset>> for PostgresSplit {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader<Streaming<PostgresOffset>> {
        let cx = cx.clone();
        let items = try_stream! {
            let (mut opening, needs_copy) = (self.opening, AtomicBool::new(false));
            loop {
                let mut connection = connect(&self.shared.settings, Purpose::Replication).await?;
                let (mut rows, mut lsn) = (Rows::new(&self.table, &self.columns, cx.batch_size()), self.from.lsn);
                if opening != Opening::Nothing {
                    let temporary;
                    (temporary, lsn) = self.slot.take_snapshot(&mut connection, &cx).await?;
                    self.check_columns(&mut connection).await?;
                    if opening == Opening::CopyAgain {
                        rows.push(ChangeType::Truncate, |_| Cell::Null);
                        yield self.item(&mut rows, Stage::Within, lsn)?;
                    }
                    if opening != Opening::Slot {
                        let mut copy = Copy::start(&mut connection, &self.table).await?;
                        while let Some(batch) = copy.next(&mut rows, &cx).await? {
                            yield (batch, self.offset(Stage::Within, lsn));
                        }
                    }
                    // A copy that the job refuses must leave no slot behind, and this runs ahead of the job.
                    yield self.item(&mut rows, Stage::Sent, lsn)?;
                    self.shared.taken.notified().await;
                    self.slot.keep(&mut connection, &temporary, lsn, &cx).await?;
                    self.shared.seen().last_rows = lsn;
                    yield self.item(&mut rows, Stage::Copied, lsn)?;
                }
                if self.until.is_none_or(|until| lsn < until) {
                    for await item in self.follow(connection, rows, lsn, &needs_copy, &cx) {
                        yield item?;
                    }
                }
                if !needs_copy.swap(false, Ordering::Relaxed) {
                    break;
                }
                cx.warn(self.table.untold());
                (opening, self.shared.seen().feedback) = (Opening::CopyAgain, None);
            }
        };
        Reader::Columnar(items.boxed())
    }

    fn is_remote(&self) -> bool {
        true
    }
}

impl PostgresSplit {
    /// The transactions that commit from `lsn` on. At one that cannot be read it ends, and sets `needs_copy`.
    fn follow<'a>(
        &'a self,
        mut connection: Connection,
        mut rows: Rows,
        mut lsn: Lsn,
        needs_copy: &'a AtomicBool,
        cx: &'a ReadContext,
    ) -> impl Stream<Item = Item> + 'a {
        try_stream! {
            self.slot.start(&mut connection, lsn).await?;
            let feedback = Feedback::start(connection, self.shared.landed.subscribe(), REPORTS[usize::from(self.until.is_some())]);
            let mut input = Arc::clone(&feedback.input).lock_owned().await;
            self.shared.seen().feedback = Some(feedback);
            let mut decoder = Decoder::new(&self.table);
            // The last offset that was given and when, and whether part of a transaction has followed it.
            let (mut given, mut given_at, mut is_cut) = (lsn, Instant::now(), false);
            let (mut is_within, mut deadline) = (false, None);
            loop {
                let mut is_due = false;
                match input.buffered().map_err(Error::from)? {
                    Some((b'd', message)) => match decoder.take(message, &mut rows).ok_or_else(nonsense)? {
                        Event::None => {}
                        Event::Begin => is_within = true,
                        Event::Commit(end) => (is_within, lsn, is_due) = (false, lsn.max(end), is_cut),
                        Event::Reached { .. } if is_within => {}
                        Event::Reached { lsn: end, is_urgent } => {
                            lsn = lsn.max(end);
                            is_due = lsn > given && (is_urgent || given_at.elapsed() >= IDLE);
                            if rows.is_empty() {
                                self.shared.seen().read = lsn;
                            }
                        }
                        Event::OtherColumns => self.check_columns(&mut connect(&self.shared.settings, Purpose::Queries).await?).await?,
                        Event::Unreadable => {
                            self.check_columns(&mut connect(&self.shared.settings, Purpose::Queries).await?).await?;
                            needs_copy.store(true, Ordering::Relaxed);
                            break;
                        }
                    },
                    Some((b'c' | b'C', _)) => Err(input.lost("it is shutting down"))?,
                    Some(_) => {}
                    None if is_within || rows.is_empty() => match timeout(SILENCE, input.fill()).await {
                        Ok(bytes) => cx.metrics().add(Counter::BytesRead, bytes?),
                        // It may be busy with a large transaction of other tables.
                        Err(_) if self.shared.is_in_touch() => {}
                        Err(_) => Err(input.lost("it has fallen silent"))?,
                    },
                    None => {
                        let deadline = *deadline.get_or_insert_with(|| Instant::now() + GATHERING);
                        match deadline > Instant::now() {
                            true => cx.metrics().add(Counter::BytesRead, timeout_at(deadline, input.fill()).await.unwrap_or(Ok(0))?),
                            false => is_due = true,
                        }
                    }
                }
                let is_done = !is_within && self.until.is_some_and(|until| lsn >= until);
                if is_within && rows.is_full() {
                    is_cut = true;
                    yield self.item(&mut rows, Stage::Within, lsn)?;
                } else if !is_within && (is_due || is_done || rows.is_full()) {
                    if is_cut || !rows.is_empty() {
                        self.shared.seen().last_rows = lsn;
                    }
                    self.shared.seen().read = lsn;
                    (given, given_at, is_cut, deadline) = (lsn, Instant::now(), false, None);
                    yield self.item(&mut rows, Stage::Following, lsn)?;
                }
                if is_done {
                    break;
                }
            }
        }
    }

    /// Fails, in a way that has the job planned again, if the table is no longer as it was described.
    async fn check_columns(&self, connection: &mut Connection) -> Result<()> {
        let now = self.shared.describe(connection).await?;
        if now.is_like(&self.table) {
            return Ok(());
        }
        let kind = if now.schema() == self.table.schema() {
            ErrorKind::Interrupted
        } else {
            ErrorKind::NarrowSchema(Arc::new(now.schema()))
        };
        Err(Error::new(
            kind,
            format!("the columns of {} have changed.", now.name),
        ))
    }

    fn item(&self, rows: &mut Rows, stage: Stage, lsn: Lsn) -> Item {
        Ok((rows.finish()?, self.offset(stage, lsn)))
    }

    fn offset(&self, stage: Stage, lsn: Lsn) -> PostgresOffset {
        PostgresOffset {
            table: self.table.shape(),
            stage,
            lsn,
            ..self.from.clone()
        }
    }
}
