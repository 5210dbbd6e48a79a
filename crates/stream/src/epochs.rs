//! A stream of either mode as one series of rows and ends of epochs.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Boundary, DataFormat, DataReader, Error, Latest, Result, StreamRequest};
use lakehead_planner::{ContinuousStream, MicroBatchStream, Offset, Reading, Split, Stream};
use tokio::time::{Instant, sleep, sleep_until};

use crate::Control;
use crate::ahead::{ahead, far_ahead, in_order};

/// How often a quiet source is asked for more, unless asking takes long.
const POLL: Duration = Duration::from_millis(20);
/// A job that waits is woken this often, to report its lag.
const TICK: Duration = Duration::from_secs(1);
/// A continuous epoch waits this long for what comes right behind its first rows.
const GATHERING: Duration = Duration::from_millis(5);
/// An item this large shows a backlog, and its epoch waits this long for the next.
const FULL_ITEM_BYTES: usize = 512 << 10;
const BACKLOG_PATIENCE: Duration = Duration::from_millis(250);
/// But no continuous epoch grows past this.
const MAX_EPOCH_BYTES: usize = 192 << 20;
const MAX_BACKLOG_TIME: Duration = Duration::from_secs(10);
/// How long a job that is stopped goes on taking what is on its way, which a pipe cannot give again.
const LAST_CALL: Duration = Duration::from_millis(100);

pub(crate) enum Event {
    Rows(RecordBatch),
    /// The rows since the last such event end at this offset.
    End(Offset),
    /// Nothing has come for a while.
    Quiet,
}

pub(crate) struct Epochs {
    pub(crate) request: StreamRequest,
    /// The least time from one epoch to the next, unless there is a backlog.
    pub(crate) every: Duration,
    pub(crate) control: Control,
}

impl Epochs {
    /// Rows that no end follows must be dropped.
    pub(crate) fn read(self, stream: &Stream, from: Offset) -> DataReader<Event> {
        match stream.reading().clone() {
            Reading::MicroBatches(source) => self.micro_batches(source, from),
            Reading::Continuous(source) => {
                self.continuous(source, from, stream.identity().is_some())
            }
        }
    }

    fn micro_batches(self, source: Arc<dyn MicroBatchStream>, mut at: Offset) -> DataReader<Event> {
        let Self {
            request,
            every,
            control,
        } = self;
        let events = try_stream! {
            let request = Arc::new(request);
            let ask = |at: &Offset| {
                stream::once(micro_batch(Arc::clone(&source), at.clone(), Arc::clone(&request))).boxed()
            };
            let (mut last_event, mut asked) = (Instant::now(), None);
            loop {
                let started = Instant::now();
                let mut answer = asked.take().unwrap_or_else(|| ask(&at));
                let Some(Some(found)) = control.unless_stopped(answer.next()).await else { break };
                let (latest, rows) = found?;
                let mut pause = POLL.max(started.elapsed() * 4);
                if let Some(rows) = rows {
                    for await batch in rows {
                        yield Event::Rows(batch?);
                    }
                    at = latest.offset;
                    asked = latest.has_more.then(|| ahead([ask(&at)]));
                    yield Event::End(at.clone());
                    (pause, last_event) = (every.saturating_sub(started.elapsed()), Instant::now());
                } else if last_event.elapsed() >= TICK {
                    last_event = Instant::now();
                    yield Event::Quiet;
                }
                if !latest.has_more && !request.follows {
                    latest.left.into_iter().for_each(|warning| request.context.warn(warning));
                    break;
                } else if !latest.has_more {
                    control.unless_stopped(sleep(pause)).await;
                }
            }
        };
        events.boxed()
    }

    fn continuous(
        self,
        source: Arc<dyn ContinuousStream>,
        mut at: Offset,
        can_repeat: bool,
    ) -> DataReader<Event> {
        let Self {
            request,
            every,
            control,
        } = self;
        let events = try_stream! {
            let mut earliest_end = Instant::now();
            'planning: while let Some(splits) = control.unless_stopped(source.splits(&at, &request)).await {
                let open = |split: lakehead_planner::ContinuousSplit| split.open(DataFormat::Columnar, &request.context).into_columns(Arc::clone(&request.columns));
                let (mut items, mut changed) = (ahead(splits?.into_iter().map(open)), pin!(source.splits_changed()));
                // A server goes on sending while the sink sorts or syncs. What a pipe has sent must not be left waiting at a stop.
                if can_repeat {
                    items = far_ahead(items, |(batch, _)| batch);
                }
                let (mut epoch, mut is_whole) = (None::<Epoch>, true);
                loop {
                    let deadline = epoch.as_ref().map_or_else(|| Instant::now() + TICK, |epoch| epoch.deadline);
                    let turn = tokio::select! {
                        biased;
                        None = control.unless_stopped(std::future::pending::<()>()) => Turn::Stop,
                        outcome = &mut changed, if request.follows && is_whole => outcome.map_or_else(Turn::Fail, |()| Turn::Plan),
                        () = sleep_until(deadline), if is_whole => Turn::Timer,
                        item = items.next() => item.map_or(Turn::Finish, |item| item.map_or_else(Turn::Fail, Turn::Take)),
                    };
                    if let Turn::Take((batch, reached)) = &turn {
                        let boundary = source.boundary(reached)?;
                        (at, is_whole) = (source.merge(&at, reached)?, boundary != Boundary::Within);
                        epoch.get_or_insert_with(|| Epoch::new(earliest_end)).add(batch);
                        yield Event::Rows(batch.clone());
                        if boundary != Boundary::Must {
                            continue;
                        }
                    }
                    if matches!(turn, Turn::Stop) && !(can_repeat && is_whole) {
                        let mut last = pin!(items.by_ref().take_until(sleep(LAST_CALL)));
                        while let Some(Ok((batch, reached))) = last.next().await {
                            let boundary = source.boundary(&reached)?;
                            (at, is_whole) = (source.merge(&at, &reached)?, boundary != Boundary::Within);
                            epoch.get_or_insert_with(|| Epoch::new(earliest_end));
                            yield Event::Rows(batch);
                            if boundary == Boundary::Must {
                                break;
                            }
                        }
                    }
                    // What came before a failure is sound, and a pipe could not give it again.
                    match epoch.take().filter(|_| is_whole) {
                        Some(_) => {
                            earliest_end = Instant::now() + every;
                            yield Event::End(at.clone());
                        }
                        None if matches!(turn, Turn::Fail(_)) => {}
                        None => yield Event::Quiet,
                    }
                    match turn {
                        Turn::Plan => continue 'planning,
                        Turn::Stop | Turn::Finish => break 'planning,
                        Turn::Fail(error) => Err(error)?,
                        Turn::Timer | Turn::Take(_) => {}
                    }
                }
            }
        };
        events.boxed()
    }
}

/// The end of the epoch that starts `at` an offset, and unless it is empty, its rows. They are
/// being read already.
async fn micro_batch(
    source: Arc<dyn MicroBatchStream>,
    at: Offset,
    request: Arc<StreamRequest>,
) -> Result<(Latest<Offset>, Option<DataReader<RecordBatch>>)> {
    let latest = source.latest(&at).await?;
    let rows = (latest.offset != at).then(|| {
        let splits = source.splits(&at, &latest.offset, &request);
        let open = move |split: Split| {
            split
                .open(DataFormat::Columnar, &request.context)
                .into_columns(Arc::clone(&request.columns))
        };
        // A backlog's next epoch is decoded while the sink commits the last one.
        far_ahead(in_order(splits.map_ok(open)), |batch| batch)
    });
    Ok((latest, rows))
}

/// What a continuous read does next.
enum Turn {
    Take((RecordBatch, Offset)),
    Timer,
    Plan,
    Stop,
    Finish,
    Fail(Error),
}

/// A continuous epoch that has rows.
struct Epoch {
    started: Instant,
    bytes: usize,
    deadline: Instant,
}

impl Epoch {
    fn new(earliest_end: Instant) -> Self {
        let started = Instant::now();
        Self {
            started,
            bytes: 0,
            deadline: earliest_end.max(started + GATHERING),
        }
    }

    fn add(&mut self, batch: &RecordBatch) {
        let (bytes, now) = (batch.get_array_memory_size(), Instant::now());
        self.bytes += if batch.num_rows() > 0 { bytes } else { 0 };
        if self.bytes >= MAX_EPOCH_BYTES {
            self.deadline = now;
        } else if bytes >= FULL_ITEM_BYTES && batch.num_rows() > 0 {
            self.deadline = self
                .deadline
                .max((now + BACKLOG_PATIENCE).min(self.started + MAX_BACKLOG_TIME));
        }
    }
}
