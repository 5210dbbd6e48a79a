//! Tells the engine which filters a table applies, and plans its scan.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::internal_datafusion_err;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use lakehead_connector::Support;
use lakehead_planner::{Query, Table};

use super::exec::ScanExec;
use super::statistics::Profile;
use super::{ScanSettings, to_condition};
use crate::error::Failure;

/// `table` as the engine sees it.
pub(crate) fn provider(key: &str, table: &Table, engine: &SessionState) -> Arc<dyn TableProvider> {
    Arc::new(Provider {
        key: key.to_owned(),
        table: table.clone(),
        props: engine.execution_props().clone(),
    })
}

/// Whether `scan` gives any partition column.
pub(crate) fn gives_key(scan: &TableScan) -> bool {
    scan.projected_schema
        .fields()
        .iter()
        .any(|column| is_key(scan, column.name()))
}

/// Whether `column` is a partition column of the table that `scan` reads.
pub(crate) fn is_key(scan: &TableScan, column: &str) -> bool {
    let has_key = |provider: &Provider| provider.table.schema().is_key(column);
    source_as_provider(&scan.source)
        .is_ok_and(|provider| provider.downcast_ref().is_some_and(has_key))
}

struct Provider {
    key: String,
    table: Table,
    props: ExecutionProps,
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.table.schema().columns())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let answer = |filter: &&Expr| {
            let condition = to_condition(filter, &self.schema(), &self.props);
            match condition.map_or(Support::Unsupported, |condition| {
                self.table.support(&condition)
            }) {
                Support::Exact => TableProviderFilterPushDown::Exact,
                Support::Inexact => TableProviderFilterPushDown::Inexact,
                Support::Unsupported => TableProviderFilterPushDown::Unsupported,
            }
        };
        Ok(filters.iter().map(answer).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let settings = state.config().get_extension::<ScanSettings>();
        let settings =
            settings.ok_or_else(|| internal_datafusion_err!("a scan has no settings"))?;
        let schema = self.schema();
        let mut query = Query::new(
            projection
                .cloned()
                .unwrap_or_else(|| (0..schema.fields().len()).collect()),
        );
        query.limit = limit;
        query.settle_first = settings.settle_first;
        query.every_column = settings.every_column;
        for filter in filters {
            query
                .conditions
                .push(to_condition(filter, &schema, &self.props)?);
        }
        let profile = match settings.wants_estimates {
            true => {
                Profile::new(
                    &self.table,
                    &query,
                    &schema.project(&query.columns)?,
                    &settings.cx,
                )
                .await
            }
            false => Ok(Profile::default()),
        };
        let profile = profile.map_err(|error| Failure::of_table(&self.key, error))?;
        let workers = state.config().target_partitions();
        Ok(Arc::new(ScanExec::new(
            &self.key,
            &self.table,
            query,
            filters,
            profile,
            &settings,
            workers,
        )?))
    }
}
