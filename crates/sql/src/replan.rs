//! The one loop that runs a statement again: when a table proves wider or newer than it seemed, and
//! when another writer has changed the rows that it was to change.

use std::sync::Arc;
use std::time::Duration;

use datafusion::sql::sqlparser::ast::Ident;
use futures::{TryFutureExt, future};
use lakehead_connector::{Error, ErrorKind, Inference, ReadContext, Result, TableDefinition};
use lakehead_planner::Table;

use crate::Session;
use crate::error::Failure;
use crate::relation::Relation;

/// A statement is given up after this many attempts.
const MAX_ATTEMPTS: u64 = 64;

/// One try of a statement.
pub(crate) struct Attempt {
    /// One for each of its relations.
    pub(crate) tables: Vec<Table>,
    /// It holds the one snapshot of each table.
    pub(crate) cx: ReadContext,
    /// How many attempts a table has cut short.
    pub(crate) restarts: usize,
    /// What a scan has asked for, whose rows are long.
    pub(crate) batch_rows: Option<usize>,
}

/// Why an attempt has no outcome.
pub(crate) enum Setback {
    /// The statement does not fit its tables' columns, of which a wider sample may show more.
    Unplanned(Error),
    /// Rows are so long that a batch may have only this many.
    LongRows(usize),
    Failed(Failure),
}

/// Ends a statement's attempt when it is dropped, however that comes about.
struct Ending(ReadContext);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.end_statement();
    }
}

impl<T: Into<Failure>> From<T> for Setback {
    fn from(failure: T) -> Self {
        Self::Failed(failure.into())
    }
}

impl Session {
    /// Runs `work` on the open `relations`, until it has an outcome or another try cannot help. A
    /// statement that `overwrites` or edits a table takes its snapshot of that before it reads anything.
    pub(crate) async fn replan<T, F: Future<Output = Result<T, Setback>>>(
        &self,
        mut relations: Vec<Relation>,
        overwrites: Option<&TableDefinition>,
        work: impl Fn(Attempt) -> F,
    ) -> Result<T> {
        let (mut attempts, mut restarts, mut batch_rows, mut last_missing) = (0, 0, None, None);
        loop {
            attempts += 1;
            let mut cx = self
                .cx
                .clone()
                .for_statement()
                .with_metrics(self.cx.metrics().child());
            if let Some(rows) = batch_rows {
                cx = cx.with_batch_size(rows);
            }
            let _statement = Ending(cx.clone());
            let Failure { table, error, .. } =
                match self.open_all(&relations, overwrites, &cx).await {
                    Ok(tables) => match work(Attempt {
                        tables: tables.clone(),
                        cx,
                        restarts,
                        batch_rows,
                    })
                    .await
                    {
                        Ok(outcome) => return Ok(outcome),
                        Err(Setback::Failed(failure)) => failure,
                        Err(Setback::Unplanned(_)) if sample_widely(&mut relations, &tables) => {
                            continue;
                        }
                        Err(Setback::Unplanned(error)) => return Err(error),
                        Err(Setback::LongRows(fewer)) => {
                            batch_rows = Some(fewer);
                            continue;
                        }
                    },
                    Err(failure) => failure,
                };
            restarts += 1;
            tracing::debug!(attempts, %error, "an attempt has failed");
            let is_alone = relations.len() == 1;
            let is_blamed = |relation: &&mut Relation| {
                table.as_ref().map_or(is_alone, |key| *key == relation.key)
            };
            let mut blamed = relations.iter_mut().filter(is_blamed).peekable();
            match error.kind() {
                _ if attempts >= MAX_ATTEMPTS => return Err(error),
                ErrorKind::NarrowSchema(wider) if blamed.peek().is_some() => {
                    blamed.for_each(|relation| {
                        relation.definition.inference = Inference::Known(Arc::clone(wider))
                    })
                }
                // A file that two snapshots in a row have missed is gone for good.
                ErrorKind::Conflict
                    if error.path().is_some() && error.path() == last_missing.as_deref() =>
                {
                    return Err(match blamed.any(|relation| relation.as_of.is_some()) {
                        true => error.with_hint(
                            "A vacuum removes the files of old versions. Choose a later version.",
                        ),
                        false => error,
                    });
                }
                ErrorKind::Conflict => {
                    last_missing = error.path().map(str::to_owned);
                    blamed.for_each(|relation| relation.definition.inference = Inference::Sample);
                    // Rivals must not collide in step.
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..attempts))).await;
                }
                _ => return Err(error),
            }
        }
    }

    /// Runs `work` on one table, again while that fails as [`Session::replan`] can fix.
    pub(crate) async fn with_table<T, F: Future<Output = Result<T>>>(
        &self,
        relation: &Relation,
        work: impl Fn(Table) -> F,
    ) -> Result<T> {
        let attempt = |mut attempt: Attempt| work(attempt.tables.remove(0)).err_into();
        self.replan(vec![relation.clone()], None, attempt).await
    }

    pub(crate) async fn open(&self, relation: &Relation) -> Result<Table> {
        self.with_table(relation, future::ok).await
    }

    pub(crate) async fn open_named(&self, name: &Ident) -> Result<Table> {
        self.open(&Relation::resolve(self, name).await?).await
    }

    async fn open_all(
        &self,
        relations: &[Relation],
        overwrites: Option<&TableDefinition>,
        cx: &ReadContext,
    ) -> Result<Vec<Table>, Failure> {
        if let Some(target) = overwrites {
            self.connectors.take_snapshot(target, cx).await?;
        }
        let mut opening = Vec::new();
        for relation in relations {
            opening.push(
                relation
                    .open(self, cx)
                    .map_err(|error| Failure::of_table(&relation.key, error)),
            );
        }
        future::try_join_all(opening).await
    }
}

/// Returns whether any table has more to show.
fn sample_widely(relations: &mut [Relation], tables: &[Table]) -> bool {
    let sampled = relations
        .iter_mut()
        .zip(tables)
        .filter(|(_, table)| table.schema().is_provisional());
    sampled.fold(false, |any, (relation, _)| relation.sample_widely() | any)
}
