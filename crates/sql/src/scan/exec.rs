//! A scan as one of the engine's operators.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::TryStreamExt;
use lakehead_connector::{Counter, Hints, KeyOrder, Support};
use lakehead_planner::{Query, Table};

use super::ScanSettings;
use super::hints::{Hint, to_hints};
use super::statistics::Profile;
use super::workers::{Run, SMALL_LIMIT, Work};
use crate::error::Failure;

#[derive(Clone)]
pub(crate) struct ScanExec {
    key: String,
    /// What was pushed down, as `EXPLAIN` shows it.
    pushed: Vec<(&'static str, String)>,
    hints: Vec<Hint>,
    properties: Arc<PlanProperties>,
    pub(crate) profile: Arc<Profile>,
    run: Arc<Run>,
}

impl ScanExec {
    pub(super) fn new(
        key: &str,
        table: &Table,
        query: Query,
        filters: &[Expr],
        profile: Profile,
        settings: &ScanSettings,
        workers: usize,
    ) -> Result<Self> {
        let columns = Arc::new(table.schema().columns().project(&query.columns)?);
        let workers = if matches!(query.limit, Some(..=SMALL_LIMIT)) {
            1
        } else {
            workers
        };
        Ok(Self {
            key: key.to_owned(),
            pushed: pushed(table, &query, filters),
            hints: Vec::new(),
            properties: Arc::new(PlanProperties::new(
                EquivalenceProperties::new(Arc::clone(&columns)),
                Partitioning::UnknownPartitioning(workers),
                EmissionType::Incremental,
                Boundedness::Bounded,
            )),
            profile: Arc::new(profile),
            run: Run::new(Work {
                table: table.clone(),
                query,
                columns,
                preferred_format: settings.preferred_format,
                cx: settings
                    .cx
                    .clone()
                    .with_metrics(settings.cx.metrics().child()),
                pace: Arc::clone(&settings.pace),
                learned: Hints::default(),
            }),
        })
    }

    /// The same scan, not yet started, with these hints in place of any that it had.
    pub(crate) fn with_hints(&self, mut hints: Vec<Hint>) -> Self {
        let mut work = self.run.work.clone();
        hints.retain(|_| work.query.limit.is_none());
        let order = |hint: &Hint| {
            let (expr, descending) = hint.order.as_ref()?;
            let column = work.columns.field(expr.downcast_ref::<Column>()?.index());
            let (level, _) = work.table.schema().keys().find(column.name())?;
            Some(KeyOrder::new(level, *descending))
        };
        work.query.order = hints.iter().find_map(order);
        // Looking ahead would touch the very partitions that the order is to spare.
        work.query.settle_first &= work.query.order.is_none();
        let learned = hints
            .iter()
            .filter(|hint| hint.is_learned())
            .cloned()
            .collect();
        work.learned = to_hints(learned, self.schema());
        work.cx = work.cx.with_hints(to_hints(hints.clone(), self.schema()));
        Self {
            hints,
            run: Run::new(work),
            ..self.clone()
        }
    }
}

fn pushed(table: &Table, query: &Query, filters: &[Expr]) -> Vec<(&'static str, String)> {
    let columns = table.schema().columns();
    let names: Vec<_> = query
        .columns
        .iter()
        .map(|&position| columns.field(position).name().as_str())
        .collect();
    let mut pushed = vec![
        ("connector", table.connector().to_owned()),
        ("columns", format!("[{}]", names.join(", "))),
    ];
    let label = |condition: &lakehead_connector::Condition| match table.support(condition) {
        _ if table.is_on_keys(condition) => "partitions",
        Support::Exact => "exact",
        Support::Inexact | Support::Unsupported => "inexact",
    };
    for kind in ["partitions", "exact", "inexact"] {
        let ours = filters
            .iter()
            .zip(&query.conditions)
            .filter(|(_, condition)| label(condition) == kind);
        let texts: Vec<_> = ours
            .map(|(filter, _)| filter.human_display().to_string())
            .collect();
        pushed.extend((!texts.is_empty()).then(|| (kind, format!("[{}]", texts.join(", ")))));
    }
    pushed.extend(query.limit.map(|rows| ("limit", rows.to_string())));
    pushed
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "LakeheadScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.hints
            .iter()
            .filter_map(Hint::filter)
            .apply_until_stop(visit)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        // Nothing in them is exact, so the engine never answers a query from them.
        let rows = self.profile.rows.map(|(_, rows)| rows.ceil() as usize);
        let rows = rows.into_iter().chain(self.run.work.query.limit).min();
        let known = Statistics::new_unknown(&self.schema());
        Ok(Arc::new(known.with_num_rows(
            rows.map_or(Precision::Absent, Precision::Inexact),
        )))
    }

    /// A recursive query runs its scans again in each round, when what was learned no longer holds.
    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(self.with_hints(Vec::new())))
    }

    fn execute(&self, _worker: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let key = self.key.clone();
        let batches = Arc::clone(&self.run)
            .rows()
            .map_err(move |error| Failure::of_table(&key, error).into());
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let set = ExecutionPlanMetricsSet::new();
        for &counter in Counter::ALL {
            let count = self.run.work.cx.metrics().get(counter) as usize;
            if count > 0 {
                MetricBuilder::new(&set)
                    .global_counter(counter.name())
                    .add(count);
            }
        }
        Some(set.clone_inner())
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (opening, separator) = match format {
            DisplayFormatType::TreeRender => ("", "\n"),
            _ => ("LakeheadScan: ", ", "),
        };
        write!(f, "{opening}table={}", self.key)?;
        let learned = self.hints.iter().filter(|hint| hint.is_learned());
        let names = Vec::from_iter(learned.flat_map(Hint::names).collect::<BTreeSet<_>>());
        let learned = (!names.is_empty()).then(|| ("learns", format!("[{}]", names.join(", "))));
        let mut facts = self.pushed.iter().chain(&learned);
        facts.try_for_each(|(label, text)| write!(f, "{separator}{label}={text}"))
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
