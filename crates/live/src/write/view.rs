//! What a writer knows of its table, and how it catches up with the others once it has the lock.

use std::collections::HashSet;
use std::sync::Arc;

use lakehead_connector::{ErrorKind, Result};
use lakehead_table::Positions;
use tokio::runtime::Handle;

use super::{Writer, locked};
use crate::history::History;
use crate::log::{Appender, Log, Turn};
use crate::log_rows::LogRows;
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
    /// It has every change that was announced by an intent before `end`. Its tiered offset may be behind.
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

    #[cfg(test)]
    pub(super) fn is_trusted(&self) -> bool {
        self.appender.is_trusted()
    }

    /// Takes the lock for the next turn, if an append of `shape` has only its sync to wait for.
    pub(super) fn reserve(&mut self, shape: &Shape) -> bool {
        self.schemas
            .iter()
            .any(|(own, _)| *own == shape.hashes.rows)
            && self.appender.reserve()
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
            .and_then(|view| view.caught_up(&writer.log, turn.end()))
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
        let since = LogRows::index(log, self.end..end, self.history.version()).ok()?;
        self.positions.extend(since.positions);
        (!since.meets_intent).then_some(Self { end, ..self })
    }

    /// The latest history, and the log from its tiered offset to `end`, which the lock holds still.
    fn load(writer: &Writer, end: u64) -> Result<(Self, LogRows)> {
        let mut overtaken = None;
        loop {
            let history = wait(writer.latest())?;
            let version = Some(history.version());
            match Self::on_top_of(history, writer, end) {
                Ok(Some(loaded)) => return Ok(loaded),
                Ok(None) => {}
                // A vacuum has overtaken the snapshot, unless that is still the latest.
                Err(error) if *error.kind() == ErrorKind::Conflict && overtaken != version => {
                    overtaken = version
                }
                // To a stream, a conflict would mean that another job has taken its place.
                Err(error) if *error.kind() == ErrorKind::Conflict => {
                    return Err(error.with_kind(ErrorKind::Damaged));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// `None` if it has had to fence a dead writer, so that there is a later version.
    fn on_top_of(history: History, writer: &Writer, end: u64) -> Result<Option<(Self, LogRows)>> {
        history.check_end(&writer.log, end)?;
        let rows = LogRows::index(&writer.log, history.tiered.offset..end, history.version())?;
        if rows.meets_intent {
            return wait(history.fence()).map(|()| None);
        }
        let mut positions = wait(history.positions())?;
        positions.extend(rows.positions.clone());
        let (layout, (snapshot, shape)) = (history.layout()?, &mut *locked(&writer.known));
        if (&layout.schema, &layout.stored, &layout.rules)
            != (shape.schema(), &shape.layout.stored, &shape.layout.rules)
        {
            *shape = Arc::new(Shape::new(Arc::new(layout)));
        }
        *snapshot = Arc::clone(&history.snapshot);
        writer.backlog.learn(history.tiered.offset, &rows);
        Ok(Some((
            Self {
                history,
                positions,
                end,
            },
            rows,
        )))
    }
}

impl Exclusive<'_> {
    /// Makes the view's history the latest, and returns what the log has beyond it.
    pub(super) fn reload(&mut self) -> Result<LogRows> {
        let rows;
        (self.view, rows) = View::load(self.writer, self.turn.end())?;
        Ok(rows)
    }

    /// Makes sure that a frame can name `shape`: history has its columns, and the log its file.
    pub(super) fn admit(&mut self, shape: &Arc<Shape>) -> Result<()> {
        let known = self.writer.shape();
        // A rename leaves the hash as it is.
        if self
            .schemas
            .contains(&(shape.hashes.rows, known.hashes.rows))
            && (Arc::ptr_eq(shape, &known)
                || (shape.schema(), &shape.layout.rules) == (known.schema(), &known.layout.rules))
        {
            return Ok(());
        }
        if self.writer.check_takes(shape).is_err() {
            // The view may be behind by commits that no intent announces.
            self.reload()?;
            self.writer.check_takes(shape)?;
        }
        let hashes = (shape.hashes.rows, self.writer.shape().hashes.rows);
        for (hash, json) in shape
            .schemas
            .iter()
            .filter(|_| !self.schemas.contains(&hashes))
        {
            self.writer.log.keep_schema(*hash, json)?;
        }
        self.schemas.insert(hashes);
        Ok(())
    }
}

impl Writer {
    /// Refuses rows of `shape` unless the table, as last seen, has their columns and their rules.
    pub(super) fn check_takes(&self, shape: &Shape) -> Result<()> {
        let (snapshot, known) = locked(&self.known).clone();
        match shape.follows_columns {
            true => known
                .layout
                .check_takes(shape.layout.carried_to(snapshot.as_ref())?.as_ref()),
            false => known.layout.check_takes(&shape.layout),
        }
    }
}

/// Awaits a future on one of the runtime's blocking threads.
pub(super) fn wait<T>(future: impl Future<Output = T>) -> T {
    Handle::current().block_on(future)
}
