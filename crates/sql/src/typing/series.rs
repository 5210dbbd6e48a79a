//! `generate_series` and `range` as tables. The engine's take only `BIGINT`s, dates and nanoseconds.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::catalog::{TableFunction, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::SessionStateDefaults;
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};

use super::cast::convert;
use super::time::span::INTERVAL;
use super::time::ticks::{is_moment, is_zoned};
use super::time::zone::Zone;
use crate::error::{invalid, unsupported};

pub(crate) fn table_functions() -> Vec<Arc<TableFunction>> {
    let wrap = |function: Arc<TableFunction>| {
        let name = function.name().to_owned();
        Arc::new(TableFunction::new(name, Arc::new(Series(function))))
    };
    SessionStateDefaults::default_table_functions()
        .into_iter()
        .map(wrap)
        .collect()
}

/// The engine compares scans by their names, and calls every series `range()`. So each gets a name of its own,
/// under the old one as an alias.
pub(crate) fn series_named_apart(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut seen = Vec::new();
    let rename = |node| match node {
        LogicalPlan::TableScan(scan)
            if source_as_provider(&scan.source)?.is::<GenerateSeriesTable>() =>
        {
            // The mentions of one table of `WITH` stay alike.
            let known = seen
                .iter()
                .position(|source| Arc::ptr_eq(source, &scan.source));
            let name = TableReference::bare(format!("series#{}", known.unwrap_or(seen.len())));
            seen.push(Arc::clone(&scan.source));
            let renamed = LogicalPlanBuilder::scan(name, scan.source, None)?;
            renamed
                .alias(scan.table_name)?
                .build()
                .map(Transformed::yes)
        }
        node => Ok(Transformed::no(node)),
    };
    plan.transform_up_with_subqueries(rename).data()
}

#[derive(Debug)]
struct Series(Arc<TableFunction>);

impl TableFunctionImpl for Series {
    fn call_with_args(&self, call: TableFunctionArgs<'_, '_>) -> Result<Arc<dyn TableProvider>> {
        let (name, zone) = (
            self.0.name(),
            Zone::of_session(call.session().config_options())?,
        );
        let values: Option<Vec<_>> = call.exprs().iter().map(Expr::as_literal).collect();
        let values = values.ok_or_else(|| {
            unsupported(format_args!(
                "a column or a subquery in the table {name}(…). Write unnest({name}(…))."
            ))
        })?;
        let types: Vec<_> = values.iter().map(|value| value.data_type()).collect();
        let (ends, step) = if types.iter().any(is_zoned) {
            (zone.timestamp(TimeUnit::Nanosecond), INTERVAL)
        } else if types.iter().any(is_moment) {
            (DataType::Timestamp(TimeUnit::Nanosecond, None), INTERVAL)
        } else {
            (DataType::Int64, DataType::Int64)
        };
        let typed = |(value, to): (&ScalarValue, &DataType)| {
            let from = value.data_type();
            let fits = from.is_null()
                || from.is_string()
                || from.is_integer() && to.is_integer()
                || from.is_temporal() && to.is_temporal();
            if !fits {
                return Err(invalid(format!(
                    "{name} takes integers, or two times and an interval, and not {value}"
                )));
            }
            let converted = convert(&value.to_array()?, to, &zone, false)?;
            Ok(match value.is_null() && to.is_integer() {
                true => lit(ScalarValue::Null),
                false => lit(ScalarValue::try_from_array(&converted, 0)?),
            })
        };
        let wanted = [&ends, &ends].into_iter().chain(std::iter::repeat(&step));
        let values: Vec<_> = values
            .into_iter()
            .zip(wanted)
            .map(typed)
            .collect::<Result<_>>()?;
        self.0
            .create_table_provider_with_args(TableFunctionArgs::new(&values, call.session()))
    }
}
