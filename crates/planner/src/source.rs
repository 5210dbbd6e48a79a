//! Erases the type of a connector's source.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use lakehead_connector::{
    DeletePartitions, EditRows, Estimate, History, Measure, PartitionFilter, PartitionPushDown,
    Partitions, Predicate, ReadContext, Result, Scan, ScanRequest, Source, Splits, Support,
    TableSchema,
};

use crate::Split;

/// [`Source`] as a trait object.
pub(crate) trait AnySource: Send + Sync {
    fn name(&self) -> &'static str;
    fn schema(&self) -> &TableSchema;
    fn support(&self, predicate: &Predicate) -> Support;
    fn scan(&self, request: ScanRequest) -> Scan<Split>;
    fn details(&self) -> Vec<(String, String)>;
    fn estimate<'a>(&'a self, cx: &'a ReadContext) -> BoxFuture<'a, Result<Option<Estimate>>>;
    fn measure(&self) -> Option<&dyn Measure>;
    fn delete(&self) -> Option<&dyn DeletePartitions>;
    fn edit(&self) -> Option<&dyn EditRows>;
    fn history(&self) -> Option<&dyn History>;
    fn inspect(&self) -> BoxFuture<'_, Result<Vec<(String, String)>>>;
    fn snapshot_id(&self) -> Option<String>;
}

impl<S: Source> AnySource for S {
    fn name(&self) -> &'static str {
        S::NAME
    }

    fn schema(&self) -> &TableSchema {
        Source::schema(self)
    }

    fn support(&self, predicate: &Predicate) -> Support {
        Source::support(self, predicate)
    }

    fn scan(&self, request: ScanRequest) -> Scan<Split> {
        match Source::scan(self, request) {
            Scan::Whole(splits) => Scan::Whole(splits.map_ok(Split::new::<S>).boxed()),
            Scan::Partitioned(typed) => Scan::Partitioned(Box::new(AnyPushDown::<S>(typed))),
        }
    }

    fn details(&self) -> Vec<(String, String)> {
        Source::details(self)
    }

    fn estimate<'a>(&'a self, cx: &'a ReadContext) -> BoxFuture<'a, Result<Option<Estimate>>> {
        Source::estimate(self, cx).boxed()
    }

    fn measure(&self) -> Option<&dyn Measure> {
        Source::measure(self)
    }

    fn delete(&self) -> Option<&dyn DeletePartitions> {
        Source::delete(self)
    }

    fn edit(&self) -> Option<&dyn EditRows> {
        Source::edit(self)
    }

    fn history(&self) -> Option<&dyn History> {
        Source::history(self)
    }

    fn inspect(&self) -> BoxFuture<'_, Result<Vec<(String, String)>>> {
        Source::inspect(self).boxed()
    }

    fn snapshot_id(&self) -> Option<String> {
        Source::snapshot_id(self)
    }
}

struct AnyPushDown<S: Source>(Box<dyn PartitionPushDown<S::Split>>);

impl<S: Source> PartitionPushDown<Split> for AnyPushDown<S> {
    fn list_partitions(&self, filter: Arc<PartitionFilter>) -> Option<Partitions> {
        self.0.list_partitions(filter)
    }

    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<Split> {
        let splits = self.0.apply_partitions(remaining);
        splits.map_ok(Split::new::<S>).boxed()
    }
}
