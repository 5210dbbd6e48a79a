//! An open table of any connector, and the planner.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, future, stream};
use lakehead_connector::{
    CatalogEntry, Condition, Counter, DataFormat, DataReader, EditRows, Error, Estimate, Hints,
    History, KeyOrder, Measure, Metrics, Partition, PartitionFilter, PartitionPushDown, Partitions,
    Predicate, ReadContext, Result, Scan, ScanRequest, Size, Source, Splits, Support, TableSchema,
    find_field,
};

use crate::file_column::{self, FILE};
use crate::source::AnySource;
use crate::{Query, Split, SplitReader};

/// An open table of any connector: all that an engine sees of one.
#[derive(Clone)]
pub struct Table {
    source: Arc<dyn AnySource>,
    entry: Option<CatalogEntry>,
    /// Its columns and then [`FILE`], if it has been given that.
    with_file: Option<Arc<TableSchema>>,
}

/// A planned scan: splits to share among workers, and the way to read them.
#[non_exhaustive]
#[doc(hidden)]
pub struct Plan {
    /// The splits, planned as they are polled.
    pub splits: Splits<Split>,
    /// Reads any of them.
    pub reader: SplitReader,
}

impl Plan {
    fn new(splits: Splits<Split>, reader: SplitReader) -> Self {
        Self { splits, reader }
    }

    /// The rows of each split in turn.
    pub fn rows(self, cx: &ReadContext) -> DataReader<RecordBatch> {
        let cx = cx.clone();
        self.splits
            .map_ok(move |split| self.reader.read(&split, DataFormat::Columnar, &cx))
            .try_flatten()
            .boxed()
    }
}

impl Table {
    /// Wraps an open source.
    pub fn new(source: impl Source) -> Self {
        Self {
            source: Arc::new(source),
            entry: None,
            with_file: None,
        }
    }

    /// Says where to find the partitions if the source does not list them.
    #[must_use]
    #[doc(hidden)]
    pub fn with_entry(mut self, entry: Option<CatalogEntry>) -> Self {
        self.entry = entry;
        self
    }

    /// The same table with the column [`FILE`], unless it has one of its own.
    #[doc(hidden)]
    pub fn naming_files(&self) -> Option<Self> {
        let schema = self.schema();
        find_field(schema.columns().fields(), FILE)
            .is_none()
            .then(|| Self {
                with_file: Some(Arc::new(schema.clone().followed_by(file_column::field()))),
                ..self.clone()
            })
    }

    /// The name of its connector.
    pub fn connector(&self) -> &'static str {
        self.source.name()
    }

    /// Its columns, and the partition columns among them.
    pub fn schema(&self) -> &TableSchema {
        self.with_file.as_deref().unwrap_or(self.source.schema())
    }

    /// See [`Source::details`].
    pub fn details(&self) -> Vec<(String, String)> {
        self.source.details()
    }

    /// See [`Source::inspect`].
    pub async fn inspect(&self) -> Result<Vec<(String, String)>> {
        self.source.inspect().await
    }

    /// See [`Source::snapshot_id`].
    pub fn snapshot_id(&self) -> Option<String> {
        self.source.snapshot_id()
    }

    /// Its versions. A table that keeps none gives an error.
    pub fn history(&self) -> Result<&dyn History> {
        self.source.history().ok_or_else(|| {
            Error::unsupported(format!(
                "the {} connector keeps no versions.",
                self.connector()
            ))
            .with_hint(
                "Delta, Iceberg and live tables do: copy it to one with COPY and STORED AS DELTA.",
            )
        })
    }

    /// Its ability to edit rows. A table that lacks it gives an error.
    pub fn edit(&self) -> Result<&dyn EditRows> {
        self.source.edit().ok_or_else(|| {
            Error::unsupported(format!(
                "the {} connector cannot update or delete rows.",
                self.connector()
            ))
            .with_hint("Live, Delta and Iceberg tables and folders of Parquet can.")
        })
    }

    /// See [`Source::estimate`].
    pub async fn estimate(&self, cx: &ReadContext) -> Result<Option<Estimate>> {
        self.source.estimate(cx).await
    }

    /// About how many bytes the partitions hold that `conditions` leave, by the first few of them.
    /// It lists no other.
    #[doc(hidden)]
    pub async fn remaining_bytes(&self, conditions: &[Condition], cx: &ReadContext) -> Option<u64> {
        const COUNTED: usize = 64;
        const MEASURED: usize = 4;
        let cx = cx.clone().with_metrics(Metrics::default());
        let (measure, mut listed) = (self.measure()?, self.partitions(conditions, &cx).ok()?);
        let mut partitions = Vec::new();
        while let Some(some) = listed.try_next().await.ok()? {
            partitions.extend(some);
            if partitions.len() > COUNTED {
                return None;
            }
        }
        let measured = &partitions[..MEASURED.min(partitions.len())];
        let size: Size = measure.sizes(measured, &cx).await.ok()?.into_iter().sum();
        Some(size.bytes * partitions.len() as u64 / measured.len().max(1) as u64)
    }

    /// See [`Source::measure`].
    pub fn measure(&self) -> Option<&dyn Measure> {
        self.source.measure()
    }

    /// How well a plan applies `condition`. One on partition columns alone is always exact. The engine must
    /// apply whatever is not.
    #[doc(hidden)]
    pub fn support(&self, condition: &Condition) -> Support {
        if self.is_on_keys(condition) {
            return Support::Exact;
        }
        let names_a_key = || {
            condition
                .columns()
                .iter()
                .any(|column| self.schema().is_key(column))
        };
        match self.offer(condition) {
            Some((_, support)) => support,
            None if names_a_key() || self.names_file(condition) => Support::Inexact,
            None => Support::Unsupported,
        }
    }

    /// Plans a scan. This does no I/O: partitions are listed, and conditions evaluated, only as
    /// the plan's splits are polled.
    #[doc(hidden)]
    pub fn plan(&self, query: &Query, cx: &ReadContext) -> Result<Plan> {
        let on_data = query
            .conditions
            .iter()
            .filter(|condition| !self.is_on_keys(condition));
        let request = self.request(query, on_data, &[], cx)?;
        let columns = Arc::clone(&request.columns);
        let whole = match self.source.scan(request) {
            Scan::Whole(splits) => splits,
            Scan::Partitioned(source) => {
                let remaining =
                    self.remaining(source.as_ref(), &query.conditions, query.order, cx)?;
                let reader = self.reader(query, columns, Vec::new())?;
                return Ok(Plan::new(source.apply_partitions(remaining), reader));
            }
        };
        if !query
            .conditions
            .iter()
            .any(|condition| self.is_on_keys(condition))
        {
            return Ok(Plan::new(whole, self.reader(query, columns, Vec::new())?));
        }
        self.plan_without_pushdown(query, cx)
    }

    /// Plans a scan for an engine that reads in other processes, or has no filter of its own. The
    /// splits have the columns of the conditions too, for [`SplitReader::filtering`].
    #[doc(hidden)]
    pub fn splits(&self, query: &Query, cx: &ReadContext) -> Result<Splits<Split>> {
        let columns = query.columns_with(&query.conditions, self.schema().columns())?;
        Ok(self
            .plan(
                &Query {
                    columns,
                    ..query.clone()
                },
                cx,
            )?
            .splits)
    }

    /// The engine was promised that conditions on partition columns are exact. A source that cannot prune is
    /// therefore asked for the partition columns too, and its rows are filtered as they are read.
    fn plan_without_pushdown(&self, query: &Query, cx: &ReadContext) -> Result<Plan> {
        let exact = |condition| matches!(self.offer(condition), Some((_, Support::Exact)));
        let owed = query
            .conditions
            .iter()
            .filter(|condition| self.is_on_keys(condition) && !exact(condition));
        let owed: Vec<_> = owed.cloned().collect();
        let request = self.request(query, query.conditions.iter(), &owed, cx)?;
        let reader = self.reader(query, Arc::clone(&request.columns), owed)?;
        let splits = match self.source.scan(request) {
            Scan::Whole(splits) => splits,
            Scan::Partitioned(source) => {
                let remaining =
                    self.remaining(source.as_ref(), &query.conditions, query.order, cx)?;
                source.apply_partitions(remaining)
            }
        };
        Ok(Plan::new(splits, reader))
    }

    /// The partitions that `conditions` leave, without reading any.
    #[doc(hidden)]
    pub fn partitions(&self, conditions: &[Condition], cx: &ReadContext) -> Result<Partitions> {
        let request = self.request(&Query::new(Vec::new()), [].iter(), &[], cx)?;
        match self.source.scan(request) {
            Scan::Partitioned(source) => self.remaining(source.as_ref(), conditions, None, cx),
            Scan::Whole(_) => Err(Error::unsupported(format!(
                "the {} connector has no list of partitions. Query its partition columns with SELECT DISTINCT.",
                self.connector()
            ))),
        }
    }

    /// Whether `conditions` name only partition columns, and the source can remove whole partitions.
    #[doc(hidden)]
    pub fn can_delete(&self, conditions: &[Condition]) -> bool {
        self.source.delete().is_some()
            && conditions
                .iter()
                .all(|condition| self.is_on_keys(condition))
    }

    /// Removes the partitions for which `conditions` hold, and returns them, if it [can](Table::can_delete).
    #[doc(hidden)]
    pub async fn delete(&self, conditions: &[Condition]) -> Result<Vec<Partition>> {
        let ability = self.source.delete().filter(|_| self.can_delete(conditions));
        let ability = ability.ok_or_else(|| {
            Error::unsupported(format!(
                "the {} connector cannot delete these rows as whole partitions.",
                self.connector()
            ))
        })?;
        let filter = PartitionFilter::new(
            self.schema().keys(),
            conditions,
            None,
            &ReadContext::default(),
        );
        ability.delete(Arc::new(filter)).await
    }

    fn remaining(
        &self,
        source: &dyn PartitionPushDown<Split>,
        conditions: &[Condition],
        order: Option<KeyOrder>,
        cx: &ReadContext,
    ) -> Result<Partitions> {
        let metrics = cx.metrics().clone();
        let filter = Arc::new(PartitionFilter::new(
            self.schema().keys(),
            conditions,
            order,
            cx,
        ));
        let from_catalog = || {
            let (entry, filter) = (self.entry.clone()?, Arc::clone(&filter));
            Some(
                stream::once(async move { entry.partitions(filter) })
                    .flatten()
                    .boxed(),
            )
        };
        let listed = source
            .list_partitions(Arc::clone(&filter))
            .or_else(from_catalog);
        let listed = listed.ok_or_else(|| {
            Error::invalid(format!(
                "the {} connector does not list this table's partitions, and no catalog holds them",
                self.connector()
            ))
        })?;
        let retain = move |partitions| future::ready(filter.retain(partitions));
        let mut remaining = listed.and_then(retain.clone()).boxed();
        if order.is_some() {
            remaining = few_at_a_time(remaining).and_then(retain).boxed();
        }
        let count = move |kept: &Vec<_>| metrics.add(Counter::PartitionsRead, kept.len());
        Ok(remaining.inspect_ok(count).boxed())
    }

    fn reader(
        &self,
        query: &Query,
        requested: SchemaRef,
        owed: Vec<Condition>,
    ) -> Result<SplitReader> {
        let reader = SplitReader::new(self.schema(), query, requested, owed)?;
        Ok(if self.with_file.is_some() {
            reader.naming_files(query)
        } else {
            reader
        })
    }

    /// The request for a query. `offered` conditions go to the source where it has a use for
    /// them, and `owed` ones are applied to what it delivers.
    fn request<'a>(
        &self,
        query: &Query,
        offered: impl Iterator<Item = &'a Condition>,
        owed: &[Condition],
        cx: &ReadContext,
    ) -> Result<ScanRequest> {
        let table = self.schema().columns();
        let columns = query.columns_with(owed, table)?;
        let exact = |condition| self.support(condition) == Support::Exact;
        let every_row_counts = owed.is_empty() && query.conditions.iter().all(exact);
        let mut request = ScanRequest::new(Arc::new(table.project(&columns)?), cx);
        if self.with_file.is_some() {
            request.columns = file_column::without(&request.columns);
            request.context = request.context.with_hints(Hints::default());
        }
        request.predicates = offered
            .filter_map(|condition| Some(self.offer(condition)?.0))
            .collect();
        request.limit = query.limit.filter(|_| every_row_counts);
        (request.settle_first, request.every_column) = (query.settle_first, query.every_column);
        Ok(request)
    }

    /// The predicate for `condition` and the source's answer, if the source has a use for it.
    fn offer(&self, condition: &Condition) -> Option<(Predicate, Support)> {
        let predicate = condition
            .predicate()
            .filter(|_| !self.names_file(condition))?;
        let support = self.source.support(&predicate);
        (support != Support::Unsupported).then_some((predicate, support))
    }

    fn names_file(&self, condition: &Condition) -> bool {
        self.with_file.is_some() && condition.columns().contains(&FILE)
    }

    /// Whether `condition` names only partition columns.
    #[doc(hidden)]
    pub fn is_on_keys(&self, condition: &Condition) -> bool {
        condition
            .columns()
            .iter()
            .all(|column| self.schema().is_key(column))
    }
}

/// The same partitions: first one, and then ever more at once.
fn few_at_a_time(partitions: Partitions) -> Partitions {
    let mut given = 0;
    let cut = move |list: Vec<Partition>| {
        let (mut rest, mut shares) = (list.into_iter(), Vec::new());
        while rest.len() > 0 {
            let share: Vec<_> = rest.by_ref().take(given.max(1)).collect();
            given += share.len();
            shares.push(Ok(share));
        }
        stream::iter(shares)
    };
    partitions.map_ok(cut).try_flatten().boxed()
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table")
            .field("connector", &self.connector())
            .field("schema", self.schema())
            .finish_non_exhaustive()
    }
}
