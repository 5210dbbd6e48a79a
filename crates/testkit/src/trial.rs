//! One random query, asked of both the connector and the model.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use futures::TryStreamExt;
use lakehead_connector::{
    Condition, DataFormat, Leaf, Predicate, ReadContext, Result, Row, Support, Value,
};
use lakehead_planner::{Connectors, Query, Table};

use crate::model::{project, truth};
use crate::random::Questions;

#[derive(Debug)]
pub(crate) struct Trial {
    columns: Vec<usize>,
    predicates: Vec<Predicate>,
    partitions: Option<Choice>,
    pub(crate) limit: Option<usize>,
    preferred: DataFormat,
    batch_size: usize,
    /// Whether each split is turned into bytes and back before it is read.
    through_bytes: bool,
    settle_first: bool,
}

impl Trial {
    pub(crate) fn everything(table: &Table, preferred: DataFormat, through_bytes: bool) -> Self {
        Self {
            columns: (0..table.schema().columns().fields().len()).collect(),
            predicates: Vec::new(),
            partitions: None,
            limit: None,
            preferred,
            batch_size: 1024,
            through_bytes,
            settle_first: false,
        }
    }

    pub(crate) fn random(table: &Table, mut questions: Questions<'_>) -> Self {
        let keys: Vec<_> = table
            .schema()
            .keys()
            .iter()
            .map(|key| key.name().clone())
            .collect();
        let (columns, count) = (questions.columns(), questions.rng.usize(..3));
        let predicates = (0..count).map(|_| questions.predicate(2)).collect();
        let Questions { rng, rows, .. } = questions;
        Self {
            columns,
            predicates,
            partitions: (!keys.is_empty() && rng.bool()).then(|| Choice {
                keys,
                salt: rng.u64(..),
            }),
            limit: (rng.u8(..3) == 0).then(|| rng.usize(..=rows.len())),
            preferred: DataFormat::ALL[rng.usize(..DataFormat::ALL.len())],
            batch_size: [1 + rows.len() / 20, 1024][rng.usize(..2)],
            through_bytes: rng.bool(),
            settle_first: rng.bool(),
        }
    }

    /// The model's answer, with no limit.
    pub(crate) fn expected(&self, table: &Table, rows: &[Row]) -> Vec<Row> {
        let schema = table.schema().columns();
        let keys: Vec<_> = table
            .schema()
            .keys()
            .iter()
            .filter_map(|key| schema.index_of(key.name()).ok())
            .collect();
        let matches = |row: &&Row| {
            self.predicates
                .iter()
                .all(|predicate| truth(predicate, schema, row) == Some(true))
                && self
                    .partitions
                    .as_ref()
                    .is_none_or(|chosen| chosen.keeps(&project(row, &keys).0))
        };
        rows.iter()
            .filter(matches)
            .map(|row| project(row, &self.columns))
            .collect()
    }

    /// The connector's answer. As an engine would, this applies what is not called exact, and
    /// nothing else.
    pub(crate) async fn run(
        &self,
        table: &Table,
        connectors: &Connectors,
        cx: &ReadContext,
    ) -> Result<Vec<Row>> {
        let schema = table.schema().columns();
        let is_inexact =
            |predicate: &&Predicate| table.support(&(*predicate).clone().into()) != Support::Exact;
        let inexact: Vec<_> = self.predicates.iter().filter(is_inexact).collect();
        let mut query = Query::new(self.columns.clone());
        for name in inexact.iter().flat_map(|predicate| predicate.columns()) {
            query.columns.push(schema.index_of(name)?);
        }
        query
            .conditions
            .extend(self.predicates.iter().cloned().map(Condition::from));
        query.conditions.extend(
            self.partitions
                .clone()
                .map(|chosen| Condition::Leaf(Arc::new(chosen))),
        );
        (query.limit, query.settle_first) = (self.limit, self.settle_first);

        let (cx, delivered) = (
            cx.clone().with_batch_size(self.batch_size),
            schema.project(&query.columns)?,
        );
        let (mut plan, mut rows) = (table.plan(&query, &cx)?, Vec::new());
        while let Some(mut split) = plan.splits.try_next().await? {
            if self.through_bytes {
                split = connectors.split(&split.to_bytes()?)?;
            }
            let mut batches = plan.reader.read(&split, self.preferred, &cx);
            while let Some(batch) = batches.try_next().await? {
                rows.extend(Row::from_columns(&batch)?);
            }
        }
        rows.retain(|row| {
            inexact
                .iter()
                .all(|predicate| truth(predicate, &delivered, row) == Some(true))
        });
        rows.iter_mut()
            .for_each(|row| row.0.truncate(self.columns.len()));
        Ok(rows)
    }
}

/// About half of the partitions, chosen by a hash. No predicate can say that, so only the planner's
/// list tells the source which they are.
#[derive(Clone)]
struct Choice {
    keys: Vec<String>,
    salt: u64,
}

impl Choice {
    fn keeps(&self, values: &[Value]) -> bool {
        let mut hasher = DefaultHasher::new();
        (self.salt, format!("{values:?}")).hash(&mut hasher);
        hasher.finish().is_multiple_of(2)
    }
}

impl Leaf for Choice {
    fn columns(&self) -> Vec<&str> {
        self.keys.iter().map(String::as_str).collect()
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let keys = self.keys.iter().map(|key| batch.schema_ref().index_of(key));
        let rows = Row::from_columns(&batch.project(&keys.collect::<Result<Vec<_>, _>>()?)?)?;
        Ok(rows.iter().map(|row| Some(self.keeps(&row.0))).collect())
    }

    fn predicate(&self) -> Option<Predicate> {
        None
    }
}

impl fmt::Debug for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("about half of them")
    }
}
