//! `SUMMARIZE`: a row for each column, from one pass over the rows.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, ident, lit, try_cast};
use lakehead_connector::type_name;

use super::{Context, call, in_rows};
use crate::typing::TYPE_OF;

const COLUMNS: [&str; 12] = [
    "column_name",
    "column_type",
    "min",
    "max",
    "approx_unique",
    "avg",
    "std",
    "q25",
    "q50",
    "q75",
    "count",
    "null_percentage",
];

pub(super) fn of(input: LogicalPlan, cx: Context<'_>) -> Result<LogicalPlanBuilder> {
    let (mut totals, mut spread) = (Vec::new(), COLUMNS.map(|name| (name, Vec::new())));
    let text = |value| cast(value, DataType::Utf8View);
    let mut total = |name: &str, arguments: Vec<Expr>, cx: Context<'_>| -> Result<Expr> {
        let own = format!("total {}", totals.len());
        totals.push(call(name, arguments, cx)?.alias(&own));
        Ok(ident(own))
    };
    let rows = total("count", vec![lit(1_i64)], cx)?;
    for (column, field) in input
        .schema()
        .columns()
        .into_iter()
        .zip(input.schema().fields())
    {
        let (value, data_type) = (Expr::Column(column), field.data_type());
        let is_plain = !data_type.is_nested() && !data_type.is_null();
        let ordered = if is_plain {
            value.clone()
        } else {
            call("to_json", vec![value.clone()], cx)?
        };
        let counted = if data_type.is_integer() || data_type.is_binary() {
            value.clone()
        } else {
            text(ordered.clone())
        };
        let least = total("min", vec![ordered.clone()], cx)?;
        let mut cells = vec![
            lit(field.name()),
            if is_plain {
                call(TYPE_OF, vec![least.clone()], cx)?
            } else {
                lit(type_name(data_type))
            },
            text(least),
            text(total("max", vec![ordered], cx)?),
            cast(
                total("approx_distinct", vec![counted], cx)?,
                DataType::Int64,
            ),
        ];
        if data_type.is_numeric() {
            let number = cast(value.clone(), DataType::Float64);
            cells.push(text(total("avg", vec![number.clone()], cx)?));
            cells.push(text(total("stddev", vec![number.clone()], cx)?));
            for share in [0.25, 0.5, 0.75] {
                let quantile = total(
                    "approx_percentile_cont",
                    vec![number.clone(), lit(share)],
                    cx,
                )?;
                cells.push(text(try_cast(quantile, data_type.clone())));
            }
        }
        cells.resize(COLUMNS.len() - 2, lit(ScalarValue::Utf8View(None)));
        let missing = cast(
            rows.clone() - total("count", vec![value], cx)?,
            DataType::Float64,
        ) * lit(100.0);
        let all = cast(
            call("nullif", vec![rows.clone(), lit(0_i64)], cx)?,
            DataType::Float64,
        );
        cells.extend([
            rows.clone(),
            cast(missing / all, DataType::Decimal128(9, 2)),
        ]);
        spread
            .iter_mut()
            .zip(cells)
            .for_each(|((_, values), cell)| values.push(cell));
    }
    let totals = LogicalPlanBuilder::from(input).aggregate(Vec::<Expr>::new(), totals)?;
    in_rows(totals, Vec::new(), spread.into())
}
