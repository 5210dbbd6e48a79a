//! The last rows of a stream, and those that follow. Nothing is stored.

use std::collections::VecDeque;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{ErrorKind, ReadContext, Result, Start, StreamRequest, TableDefinition};
use lakehead_planner::{Connectors, Offset, Stream, StreamMode};

use crate::epochs::{Epochs, Event};
use crate::plan::Plan;
use crate::{Control, Transform};

/// A look at the end of a stream whose columns are not inferred, such as a live table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tail {
    /// The stream.
    pub source: TableDefinition,
    /// How many of the rows that are there to give. `None` is all.
    pub rows: Option<usize>,
    /// Whether it goes on with the rows that come.
    pub follows: bool,
    /// Whether it gives the changes that the rows have been through, and not the rows.
    pub shows_changes: bool,
}

struct Reader<'a> {
    stream: Stream,
    shows_changes: bool,
    transform: Option<&'a dyn Transform>,
    cx: &'a ReadContext,
    control: &'a Control,
}

impl Tail {
    /// A look at the last ten rows.
    pub fn new(source: TableDefinition) -> Self {
        Self {
            source,
            rows: Some(10),
            follows: false,
            shows_changes: false,
        }
    }

    /// The rows, as `transform` gives them. The first batch may be empty, and tells the columns. A
    /// later one may have more.
    pub fn read<'a>(
        &'a self,
        connectors: &'a Connectors,
        transform: Option<&'a dyn Transform>,
        cx: &'a ReadContext,
        control: &'a Control,
    ) -> BoxStream<'a, Result<RecordBatch>> {
        let rows = try_stream! {
            let stream = connectors.stream(&self.source, StreamMode::Continuous, cx).await?;
            let reader = Reader { stream, shows_changes: self.shows_changes, transform, cx, control };
            let (last, mut at) = match self.rows {
                Some(count) => reader.last(count).await?,
                None => (VecDeque::new(), reader.stream.start(None, Some(reader.earliest())).await?),
            };
            for batch in last {
                yield batch;
            }
            if self.follows || self.rows.is_none() {
                for await batch in reader.rows(&mut at, self.follows) {
                    yield batch?;
                }
            }
        };
        rows.boxed()
    }
}

impl Reader<'_> {
    fn earliest(&self) -> Start {
        if self.shows_changes {
            Start::FirstChange
        } else {
            Start::Earliest
        }
    }

    /// The last `count` rows, and the offset after them. Recent ones are mostly enough.
    async fn last(&self, count: usize) -> Result<(VecDeque<RecordBatch>, Offset)> {
        let mut start = if count == 0 {
            Start::Latest
        } else if self.shows_changes {
            self.earliest()
        } else {
            Start::Recent
        };
        loop {
            let (mut at, mut kept, mut rows) = (
                self.stream.start(None, Some(start)).await?,
                VecDeque::new(),
                0,
            );
            let mut batches = self.rows(&mut at, false);
            while let Some(batch) = batches.try_next().await? {
                rows += batch.num_rows();
                kept.push_back(batch);
                while kept.len() > 1 && rows - kept[0].num_rows() >= count {
                    rows -= kept.pop_front().map_or(0, |batch| batch.num_rows());
                }
            }
            drop(batches);
            if let Some(first) = kept.front_mut().filter(|_| rows > count) {
                *first = first.slice(rows - count, first.num_rows() - (rows - count));
            }
            if rows >= count || start == self.earliest() {
                return Ok((kept, at));
            }
            start = self.earliest();
        }
    }

    /// The rows that follow `at`, which moves with them.
    fn rows<'a>(&'a self, at: &'a mut Offset, follows: bool) -> BoxStream<'a, Result<RecordBatch>> {
        let rows = try_stream! {
            let (metadata, mut wider) = (self.stream.metadata(), Some(self.stream.schema(at, &Default::default()).await?));
            while let Some(schema) = wider.take() {
                let plan = Plan::new(schema, &metadata, self.transform).await?;
                yield RecordBatch::new_empty(plan.step.columns());
                let mut request = StreamRequest::new(plan.source.clone(), &metadata, &plan.step.conditions(), self.cx);
                (request.follows, request.takes_changes) = (follows, self.shows_changes);
                let epochs = Epochs { request, every: Duration::ZERO, control: self.control.clone() };
                for await event in epochs.read(&self.stream, at.clone()) {
                    match event {
                        Ok(Event::Rows(batch)) => yield plan.step.apply(&batch).await?,
                        Ok(Event::End(offset)) => *at = offset,
                        Ok(Event::Quiet) => {}
                        Err(error) => match error.kind() {
                            ErrorKind::NarrowSchema(schema) => wider = Some(schema.as_ref().clone()),
                            _ => Err(error)?,
                        },
                    }
                }
            }
        };
        rows.boxed()
    }
}
