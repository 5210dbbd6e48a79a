//! The suite for sources.

use std::fmt;

use fastrand::Rng;
use futures::TryStreamExt;
use lakehead_connector::{DataFormat, Error, ReadContext, Result, Row, TableDefinition};
use lakehead_planner::{Connectors, Query, Table};

use crate::model::surplus;
use crate::random::Questions;
use crate::trial::Trial;

/// A table to test a connector on. The more its rows vary, nulls included, the more is found.
pub struct Subject {
    pub(crate) connectors: Connectors,
    pub(crate) definition: TableDefinition,
    pub(crate) rows: Vec<Row>,
    refused: Vec<(TableDefinition, String)>,
    pub(crate) cx: ReadContext,
    pub(crate) seed: u64,
    pub(crate) trials: usize,
}

impl Subject {
    /// The table that `definition` names, which holds `rows` in any order.
    pub fn new(connectors: Connectors, definition: TableDefinition, rows: Vec<Row>) -> Self {
        Self {
            connectors,
            definition,
            rows,
            refused: Vec::new(),
            cx: ReadContext::default(),
            seed: 0,
            trials: 200,
        }
    }

    /// Adds a table that must fail to open or to be read, with a message that holds `naming`.
    #[must_use]
    pub fn refusing(mut self, definition: TableDefinition, naming: &str) -> Self {
        self.refused.push((definition, naming.to_owned()));
        self
    }

    /// Reads with this context.
    #[must_use]
    pub fn with_context(mut self, cx: ReadContext) -> Self {
        self.cx = cx;
        self
    }

    /// Asks this many random questions, in place of 200.
    #[must_use]
    pub fn with_trials(mut self, trials: usize) -> Self {
        self.trials = trials;
        self
    }

    /// Draws other questions.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Runs the suite, and stops at the first violation.
    pub async fn check(&self) -> Result<(), Violation> {
        let table = self.connectors.open(&self.definition, &self.cx).await?;
        let schema = table.schema().columns();
        Row::to_columns(&self.rows, schema)
            .map_err(|error| error.at("the rows do not fit the table's schema"))?;
        for format in DataFormat::ALL {
            for through_bytes in [false, true] {
                self.compare(&table, &Trial::everything(&table, format, through_bytes))
                    .await?;
            }
        }
        let mut rng = Rng::with_seed(self.seed);
        for _ in 0..self.trials {
            let questions = Questions {
                rng: &mut rng,
                schema,
                rows: &self.rows,
            };
            self.compare(&table, &Trial::random(&table, questions))
                .await?;
        }
        self.check_splits(&table).await?;
        self.check_refusals().await
    }

    async fn compare(&self, table: &Table, trial: &Trial) -> Result<(), Violation> {
        let violation = |what: String| Violation(format!("{what}, in {trial:#?}"));
        let found = trial.run(table, &self.connectors, &self.cx).await;
        let found =
            found.map_err(|error| violation(format!("the scan failed with \"{error}\"")))?;
        let expected = trial.expected(table, &self.rows);
        if let Some(row) = surplus(&found, &expected) {
            return Err(violation(format!(
                "it delivered a row that it should not have: {row:?}"
            )));
        }
        match surplus(&expected, &found) {
            Some(row) if trial.limit.is_none_or(|limit| found.len() < limit) => {
                Err(violation(format!("it left out a row: {row:?}")))
            }
            _ => Ok(()),
        }
    }

    /// A split gives the same rows each time, as a retried task needs, and is no split once cut.
    async fn check_splits(&self, table: &Table) -> Result<(), Violation> {
        let columns = (0..table.schema().columns().fields().len()).collect();
        let mut splits = table.plan(&Query::new(columns), &self.cx)?.splits;
        while let Some(split) = splits.try_next().await? {
            let read = || {
                split
                    .open(DataFormat::Row, &self.cx)
                    .into_rows()
                    .try_concat()
            };
            let (first, second) = (read().await?, read().await?);
            if let Some(row) = surplus(&first, &second).or(surplus(&second, &first)) {
                return Err(Violation(format!(
                    "a split that was opened twice gave this row once: {row:?}"
                )));
            }
            let bytes = split.to_bytes()?;
            if self.connectors.split(&bytes[..bytes.len() - 1]).is_ok() {
                return Err(Violation(
                    "bytes that were cut short passed for a split".to_owned(),
                ));
            }
        }
        Ok(())
    }

    async fn check_refusals(&self) -> Result<(), Violation> {
        const UNKNOWN: &str = "an_option_that_nothing_takes";
        let unknown_option = (
            self.definition.clone().with_option(UNKNOWN, "1"),
            UNKNOWN.to_owned(),
        );
        for (definition, naming) in self.refused.iter().chain([&unknown_option]) {
            let read = async {
                let table = self.connectors.open(definition, &self.cx).await?;
                Trial::everything(&table, DataFormat::Columnar, false)
                    .run(&table, &self.connectors, &self.cx)
                    .await
            };
            let complaint = match read.await {
                Ok(rows) => format!("it gave {} rows", rows.len()),
                Err(error) if !error.to_string().contains(naming) => format!("it said \"{error}\""),
                Err(_) => continue,
            };
            let location = &definition.location;
            return Err(Violation(format!(
                "{location} should be refused, naming {naming}, and {complaint}"
            )));
        }
        Ok(())
    }
}

/// How a connector broke its contract, and under which query.
pub struct Violation(pub(crate) String);

impl From<Error> for Violation {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The same as `Display`, since `unwrap` is how most will see it.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Violation {}
