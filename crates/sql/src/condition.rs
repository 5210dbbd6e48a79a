//! A condition that a program gives as SQL.

use std::time::SystemTime;

use arrow::datatypes::Schema;
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;
use lakehead_connector::{Condition, Result};

use crate::{Session, parse, standalone};

impl Session {
    /// Reads an SQL condition on `columns`, for the planner. Its clock stands at `now`, so that
    /// several processes can agree on it.
    #[doc(hidden)]
    pub fn condition(&self, text: &str, columns: &Schema, now: SystemTime) -> Result<Condition> {
        self.condition_of(&parse::tokenize(text)?, columns, now)
    }

    pub(crate) fn condition_of(
        &self,
        tokens: &[TokenWithSpan],
        columns: &Schema,
        now: SystemTime,
    ) -> Result<Condition> {
        standalone::condition(
            standalone::parsed(tokens, columns)?,
            columns,
            &self.engine(),
            now,
        )
    }
}
