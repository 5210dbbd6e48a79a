//! What a writer knows of its table, and how it catches up with the others once it has the lock.

use std::collections::HashSet;
use std::sync::Arc;

use lakehead_connector::{Error, ErrorKind, Result};
use tokio::runtime::Handle;

use super::{Writer, locked};
use crate::fresh::Fresh;
use crate::history::{History, MAX_TRIES, flooded};
use crate::log::{Appender, Log, Turn};
use crate::positions::Positions;
use crate::rows::Shape;

pub(super) struct State {
    appender: Appender,
    /// `None` if it must be loaded.
    view: Option<View>,
    /// The hashes of the schemas that are known to be stored with the log, each with that of a
    /// schema of the table that holds it.
    schemas: HashSet<(u64, u64)>,
}

pub(super) struct View {
    /// It has every change that was announced by an intent before `end`. Its seam may be behind.
    pub(super) history: History,
    /// Those of all streams, as of `end`.
    pub(super) positions: Positions,
    pub(super) end: u64,
}

/// A writer that has the log's lock and is up to date. Its calls block.
pub(super) struct Exclusive<'a> {
    pub(super) writer: &'a Writer,
    pub(super) turn: Turn<'a>,
    pub(super) view: View,
    pub(super) schemas: &'a mut HashSet<(u64, u64)>,
}

impl State {
    pub(super) fn new(log: Log) -> Self {
        Self {
            appender: Appender::new(log),
            view: None,
            schemas: HashSet::new(),
        }
    }

    /// Takes the lock for the next turn, if an append of `shape` has only its sync to wait for.
    pub(super) fn reserve(&mut self, shape: &Shape) -> bool {
        self.schemas.iter().any(|(own, _)| *own == shape.hash) && self.appender.reserve()
    }

    pub(super) fn exclusively<T>(
        &mut self,
        writer: &Writer,
        work: impl FnOnce(&mut Exclusive<'_>) -> Result<T>,
    ) -> Result<T> {
        let turn = self.appender.turn()?;
        let view = match self
            .view
            .take()
            .and_then(|it| it.caught_up(&writer.log, turn.end()))
        {
            Some(view) => view,
            None => View::load(writer, turn.end())?.0,
        };
        let mut exclusive = Exclusive {
            writer,
            turn,
            view,
            schemas: &mut self.schemas,
        };
        let outcome = work(&mut exclusive);
        // An intent of its own lies past the view's end, and makes the next turn load history.
        self.view = Some(exclusive.view);
        outcome
    }
}

impl View {
    /// `None` if the frames since say that history has changed, or are too many or gone.
    fn caught_up(mut self, log: &Log, end: u64) -> Option<Self> {
        if end.checked_sub(self.end)? > log.identity.span {
            return None;
        }
        let since = Fresh::survey(log, self.end..end, self.history.version()).ok()?;
        self.positions.extend(since.positions);
        (!since.meets_intent).then_some(Self { end, ..self })
    }

    /// The latest history, and the log from its seam to `end`, which the lock holds still.
    fn load(writer: &Writer, end: u64) -> Result<(Self, Fresh)> {
        let mut last = flooded(&writer.site);
        for _ in 0..MAX_TRIES {
            match Self::try_load(writer, end) {
                Ok(Some(loaded)) => return Ok(loaded),
                Ok(None) => {}
                // Upkeep has overtaken the snapshot, unless the same is missing twice.
                Err(error)
                    if *error.kind() == ErrorKind::Conflict
                        && error.to_string() != last.to_string() =>
                {
                    last = error
                }
                Err(error) => return Err(lasting(error)),
            }
        }
        Err(last)
    }

    fn try_load(writer: &Writer, end: u64) -> Result<Option<(Self, Fresh)>> {
        let history = wait(History::load(&writer.site))?;
        history.delta.check_writable()?;
        history.check_current(&writer.log)?;
        history.check_end(&writer.log, end)?;
        let fresh = Fresh::survey(&writer.log, history.seam.offset..end, history.version())?;
        if fresh.meets_intent {
            return wait(history.fill()).map(|()| None);
        }
        let mut positions = wait(history.positions())?;
        positions.extend(fresh.positions.clone());
        if writer.shape().schema != *history.schema() {
            *locked(&writer.shape) = Shape::new(history.schema().clone());
        }
        writer.backlog.learn(history.seam.offset, &fresh);
        Ok(Some((
            Self {
                history,
                positions,
                end,
            },
            fresh,
        )))
    }
}

impl Exclusive<'_> {
    /// Makes the view's history the latest, and returns what the log has beyond it.
    pub(super) fn reload(&mut self) -> Result<Fresh> {
        let fresh;
        (self.view, fresh) = View::load(self.writer, self.turn.end())?;
        Ok(fresh)
    }

    /// Makes sure that a frame can name `shape`: history has its columns, and the log its file.
    pub(super) fn admit(&mut self, shape: &Arc<Shape>) -> Result<()> {
        if self
            .schemas
            .contains(&(shape.hash, self.writer.shape().hash))
        {
            return Ok(());
        }
        self.alter(shape.schema.columns().fields(), &Default::default())?;
        self.writer.log.keep_schema(shape.hash, &shape.json)?;
        self.schemas.insert((shape.hash, self.writer.shape().hash));
        Ok(())
    }
}

/// A conflict means to a stream that it is fenced, so one that no retry mended is called damage.
fn lasting(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Conflict => Error::damaged(error.to_string()),
        _ => error,
    }
}

/// Awaits a future on one of the runtime's blocking threads.
pub(super) fn wait<T>(future: impl Future<Output = T>) -> T {
    Handle::current().block_on(future)
}
