//! Where a job goes on, and the starts that would double or keep rows.

use arrow::datatypes::Fields;
use futures::TryStreamExt;
use lakehead_connector::{
    CHANGE_TYPE, Error, PRIMARY_KEY, ReadContext, Result, Start, TableSchema,
};
use lakehead_planner::{Connectors, Query, Stream};

use crate::Ingest;
use crate::position::Position;
use crate::state::State;

impl Ingest {
    /// Finds where `stream` goes on, and the columns that it has there.
    pub(crate) async fn resume(
        &self,
        stream: Stream,
        connectors: &Connectors,
        cx: &ReadContext,
    ) -> Result<(State, TableSchema)> {
        let name = stream
            .identity()
            .map(|identity| self.name.clone().unwrap_or(identity));
        let (mut stored, mut position) = (None, None);
        if let Some(name) = &name {
            stored = connectors.position(&self.table, name, cx).await?;
            if stored.is_none() && self.name.is_none() {
                self.check_is_new(&stream, connectors, cx).await?;
            }
            position = stored
                .as_ref()
                .map(|text| Position::parse(text, name, stream.connector()))
                .transpose()?;
        }
        let at = stream
            .start(
                position.as_ref().map(|position| &position.offset),
                self.start,
            )
            .await?;
        let starts_over = self.start == Some(Start::Earliest)
            && position
                .as_ref()
                .is_some_and(|position| position.offset != at);
        if starts_over && stream.metadata().find(CHANGE_TYPE).is_some() {
            self.check_mirrors_nothing(connectors, cx).await?;
        }
        let known = position
            .as_ref()
            .map_or_else(Fields::empty, Position::columns);
        let passes_over = matches!(self.start, Some(Start::Latest | Start::At(_)));
        let mut schema = stream.schema(&at, &known).await?;
        if schema.columns().fields().is_empty() && passes_over {
            // The rows that are passed over can still give the table its columns.
            schema = stream
                .schema(&stream.start(None, Some(Start::Earliest)).await?, &known)
                .await?;
        }
        if schema.columns().fields().is_empty()
            && self.start == Some(Start::Latest)
            && name.is_some()
            && position.is_none()
        {
            return Err(Error::invalid(
                "the source has no record to show its columns, so there is no table to remember where \
                 --start latest is. Declare the columns with --schema, or leave --start out.",
            ));
        }
        // A start that the user chose is stored at once, or a restart would choose another.
        let is_unsaved = name.is_some()
            && self.start.is_some_and(|start| {
                start != Start::Earliest || stream.primary_key().is_none() || position.is_some()
            })
            && position.is_none_or(|position| position.offset != at);
        Ok((
            State {
                stream,
                name,
                is_new: stored.is_none(),
                stored,
                at,
                known,
                is_unsaved,
                is_commit_refused: false,
                is_out_of_touch: false,
                rejects: None,
            },
            schema,
        ))
    }

    /// Refuses to read a table anew into a mirror that has rows, some of which it may have deleted since.
    async fn check_mirrors_nothing(&self, connectors: &Connectors, cx: &ReadContext) -> Result<()> {
        let table = connectors.open(&self.table, cx).await?;
        if table
            .details()
            .iter()
            .all(|(label, _)| label != PRIMARY_KEY)
        {
            return Ok(());
        }
        let mut batches = table.plan(&Query::new(Vec::new()), cx)?.rows(cx);
        while let Some(batch) = batches.try_next().await? {
            if batch.num_rows() > 0 {
                return Err(Error::invalid(format!(
                    "{} would keep the rows that its source has deleted since they were read.",
                    self.table.location
                ))
                .with_hint("Empty it with TRUNCATE, and run this again."));
            }
        }
        Ok(())
    }

    /// Refuses a source that the table has read under another spelling of its location.
    async fn check_is_new(
        &self,
        stream: &Stream,
        connectors: &Connectors,
        cx: &ReadContext,
    ) -> Result<()> {
        for (name, stored) in connectors.positions(&self.table, cx).await? {
            if let Ok(position) = Position::parse(&stored, &name, stream.connector())
                && stream.overlaps(&name, &position.offset).await?
            {
                return Err(Error::invalid(format!(
                    "{} has landed from this source already, as the stream {name}. To go on from there, add \
                     --name '{name}'. To land it a second time, give a new --name.",
                    self.table.location
                )));
            }
        }
        Ok(())
    }
}
