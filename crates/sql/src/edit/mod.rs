//! `UPDATE`, `DELETE`, `TRUNCATE` and `MERGE`. One query finds the rows and their new values, and the table does the rest.

mod query;
mod rows;

use std::time::SystemTime;

use datafusion::sql::sqlparser::tokenizer::Token;
use futures::{StreamExt, TryStreamExt, future, stream};
use lakehead_connector::{
    Condition, ErrorKind, ReadContext, Result, RowCounts, RowStatement, same_name,
};
use lakehead_planner::Table;

use self::rows::Sorter;
use crate::error::Failure;
use crate::outcome::counted;
use crate::parse::edit::Edit;
use crate::query::Query;
use crate::relation::Relation;
use crate::replan::Attempt;
use crate::{Outcome, Session};

impl Session {
    pub(crate) async fn edit(&self, edit: &Edit) -> Result<Outcome> {
        let mut target = Relation::writable(self, &edit.table).await?;
        target.definition.is_edited = true;
        let (target, alias) = (
            &target,
            edit.alias
                .as_ref()
                .map_or(&target.alias, |alias| &alias.value),
        );
        let statement = query::finding(edit, alias)?;
        let query = &Query::editing(self, &statement, target).await?;
        let position = query
            .relations
            .iter()
            .position(|relation| relation.definition.is_edited);
        let attempt = |attempt: Attempt| async move {
            let (table, is_alone) = (
                attempt.tables[position.unwrap_or(0)].clone(),
                attempt.tables.len() == 1,
            );
            if let Some(conditions) = self.on_partitions(edit, alias, &table) {
                return Ok(delete_partitions(&table, &conditions, &target.key, &attempt.cx).await?);
            }
            let (editor, rows) = (table.edit()?, query.start(attempt).await?);
            let sorter = Sorter::new(
                edit,
                alias,
                table.schema(),
                &rows.schema,
                self.state().settings.zone.clone(),
            )?;
            // By now it is not known which of several tables has proved wider than its sample.
            let batches = rows.batches.map_err(move |error| match error.kind() {
                ErrorKind::NarrowSchema(_) if !is_alone => error.with_kind(ErrorKind::Invalid),
                _ => error,
            });
            let edits = batches.and_then(move |batch| future::ready(sorter.sort(&batch)));
            let edits = edits
                .map_ok(|edits| stream::iter(edits).map(Ok))
                .try_flatten()
                .boxed();
            let counts = editor.edit(edit.statement, edits).await;
            let counts = counts.map_err(|error| Failure::of_table(&target.key, error))?;
            Ok(Outcome::edited(
                summary(edit.statement, counts, &target.key),
                counts,
            ))
        };
        self.replan(query.relations.clone(), target.in_store(), attempt)
            .await
    }

    /// The conditions of a statement that deletes whole partitions, if it is one and `table` can do that.
    fn on_partitions(&self, edit: &Edit, alias: &str, table: &Table) -> Option<Vec<Condition>> {
        if !matches!(
            edit.statement,
            RowStatement::Delete | RowStatement::Truncate
        ) || edit.source.is_some()
        {
            return None;
        }
        let mut conditions = Vec::new();
        if let Some(mut tokens) = edit.condition.clone() {
            let is_qualifier =
                |pair: &[_]| query::is_pair(pair, |word| same_name(word, alias), &Token::Period);
            while let Some(start) = tokens.windows(2).position(is_qualifier) {
                tokens.drain(start..start + 2);
            }
            // What cannot stand alone, such as a subquery, is left to the query.
            let condition = self.condition_of(&tokens, table.schema().columns(), SystemTime::now());
            conditions.push(
                condition
                    .ok()
                    .filter(|condition| !condition.columns().is_empty())?,
            );
        }
        table.can_delete(&conditions).then_some(conditions)
    }
}

async fn delete_partitions(
    table: &Table,
    conditions: &[Condition],
    name: &str,
    cx: &ReadContext,
) -> Result<Outcome> {
    // A table that edits rows counts them from its metadata. One whose files are lost can still delete those.
    let rows = match table.edit() {
        Ok(_) => count(table, conditions, cx).await.ok(),
        Err(_) => None,
    };
    let partitions = counted(table.delete(conditions).await?.len() as u64, "partition");
    let Some(rows) = rows else {
        return Ok(Outcome::done(format!("Deleted {partitions} from {name}.")));
    };
    let mut counts = RowCounts::default();
    counts.deleted = rows;
    let summary = match table.schema().keys().is_empty() {
        true => summary(RowStatement::Delete, counts, name),
        false => format!(
            "Deleted {} from {name}, as {partitions}.",
            counted(rows, "row")
        ),
    };
    Ok(Outcome::edited(summary, counts))
}

async fn count(table: &Table, conditions: &[Condition], cx: &ReadContext) -> Result<u64> {
    let (mut query, cx) = (
        lakehead_planner::Query::new(Vec::new()),
        &cx.clone().with_batch_size(1 << 24),
    );
    query.conditions = conditions.to_vec();
    table
        .plan(&query, cx)?
        .rows(cx)
        .try_fold(0, |rows, batch| future::ok(rows + batch.num_rows() as u64))
        .await
}

fn summary(statement: RowStatement, counts: RowCounts, name: &str) -> String {
    let [inserted, updated, deleted] =
        [counts.inserted, counts.updated, counts.deleted].map(|rows| counted(rows, "row"));
    match statement {
        RowStatement::Delete | RowStatement::Truncate => format!("Deleted {deleted} from {name}."),
        RowStatement::Update => format!("Updated {updated} in {name}."),
        _ => format!(
            "Merged into {name}: inserted {inserted}, updated {updated} and deleted {deleted}."
        ),
    }
}
