//! Functions that stand in a plan only until it is typed.
//!
//! Casts and arithmetic are among them, since the engine names a column by its expression, and
//! gives one name to `x` and `CAST(x AS INT)`, and to `(a + b) * c` and `a + b * c`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::functions_nested::expr_fn::array_element;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr,
};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, Expr, ExprSchemable,
    GetFieldAccess, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, cast, lit,
};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::Typer;
use super::time::span::is_span;
use super::time::zone::Zone;
use crate::error::invalid;

/// Their arguments are the value, a null of the type, the type's text, and perhaps a length.
pub(crate) const CAST: &str = "cast";
pub(crate) const TRY_CAST: &str = "try_cast";
pub(crate) const NEGATE: &str = "negate";
/// `value op ANY (list)`, with the operator as text.
pub(crate) const ANY_ELEMENT: &str = "any_element";

/// A value in the type in which it is compared with its second argument.
pub(crate) const COMPARED: &str = "as_compared";
pub(crate) const TYPE_OF: &str = "typeof";

/// Those that only Lakehead's own rewrites call.
pub(crate) const INTERNAL: [&str; 5] = [COMPARED, CAST, TRY_CAST, NEGATE, ANY_ELEMENT];

/// Each name, and then its aliases.
const FUNCTIONS: [&[&str]; 28] = [
    &["concat"],
    &["date_add"],
    &["date_diff", "datediff"],
    &["date_format"],
    &["epoch"],
    &["epoch_ms"],
    &["epoch_us"],
    &["from_json", "json_transform"],
    &["get_json_object"],
    &["if", "iff"],
    &["json_array_length"],
    &["json_extract", "json_extract_path"],
    &["json_extract_string", "json_extract_path_text"],
    &["json_keys", "json_object_keys"],
    &["json_valid"],
    &["len"],
    &["regexp_extract"],
    &["regexp_extract_all"],
    &["reverse"],
    &["split", "string_split", "str_split"],
    &["strftime"],
    &["strptime"],
    &["time_bucket"],
    &["timezone"],
    &["to_char"],
    &["to_json"],
    &["try_strptime"],
    &[TYPE_OF],
];

/// The engine has an `avg` too, which refuses an interval before it is typed.
const AGGREGATES: [&[&str]; 9] = [
    &["arg_max", "argmax", "max_by"],
    &["arg_min", "argmin", "min_by"],
    &["avg", "mean"],
    &["collect_list"],
    &["count_if", "countif"],
    &["list"],
    &["mode"],
    &["percentile"],
    &["quantile_disc", "quantile"],
];

pub(crate) fn declared() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let public = FUNCTIONS
        .map(|names| Declared::function(names[0]).with_aliases(names[1..].iter().copied()));
    INTERNAL
        .map(Declared::function)
        .into_iter()
        .chain(public)
        .map(Arc::new)
}

pub(crate) fn declared_aggregates() -> impl Iterator<Item = Arc<AggregateUDF>> {
    AGGREGATES.into_iter().map(|names| {
        let signature = Signature::variadic_any(Volatility::Immutable);
        let function = AggregateUDF::from(DeclaredAggregate {
            name: names[0],
            signature,
        });
        Arc::new(function.with_aliases(names[1..].iter().copied()))
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct DeclaredAggregate {
    name: &'static str,
    signature: Signature,
}

impl AggregateUDFImpl for DeclaredAggregate {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(match (self.name, arguments) {
            ("avg", [span]) if is_span(span) => span.clone(),
            ("avg", [_]) | ("percentile", [_, _]) => DataType::Float64,
            ("count_if", [_]) => DataType::Int64,
            ("list" | "collect_list", [value]) => DataType::new_list(value.clone(), true),
            ("mode", [value]) | ("arg_max" | "arg_min" | "quantile_disc", [value, _]) => {
                value.clone()
            }
            (name, _) => {
                return Err(invalid(format!(
                    "there is no {name} with {} arguments",
                    arguments.len()
                )));
            }
        })
    }

    fn accumulator(&self, _: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        internal_err!("{} was not typed", self.name)
    }
}

#[derive(Debug)]
pub(crate) struct Operators;

impl ExprPlanner for Operators {
    /// The engine makes `nth_value` of `array_agg(x)[n]`, which takes only some `n`.
    fn plan_field_access(
        &self,
        raw: RawFieldAccessExpr,
        _: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        Ok(match (&raw.expr, &raw.field_access) {
            (Expr::AggregateFunction(call), GetFieldAccess::ListIndex { key })
                if call.func.name() == "array_agg" =>
            {
                PlannerResult::Planned(array_element(raw.expr, *key.clone()))
            }
            _ => PlannerResult::Original(raw),
        })
    }

    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        _: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let name = match raw.op {
            BinaryOperator::Plus => "+",
            BinaryOperator::Minus => "-",
            BinaryOperator::Multiply => "*",
            BinaryOperator::Divide => "/",
            BinaryOperator::Modulo => "%",
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let call = Declared::function(name).call(vec![raw.left, raw.right]);
        Ok(PlannerResult::Planned(call))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Declared {
    name: &'static str,
    signature: Signature,
}

impl Declared {
    fn function(name: &'static str) -> ScalarUDF {
        let signature = Signature::variadic_any(Volatility::Immutable);
        ScalarUDF::new_from_impl(Self { name, signature })
    }

    fn typed(&self, arguments: Vec<Expr>, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
        Typer::new(schema, zone).node(Self::function(self.name).call(arguments))
    }
}

impl ScalarUDFImpl for Declared {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} depends on its literals", self.name)
    }

    /// That of the call as it will be typed.
    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let stand_in = |(field, literal): (&FieldRef, &Option<&ScalarValue>)| match literal {
            Some(literal) => lit((*literal).clone()),
            None => cast(lit(ScalarValue::Null), field.data_type().clone()),
        };
        let arguments = call
            .arg_fields
            .iter()
            .zip(call.scalar_arguments)
            .map(stand_in);
        let nothing = DFSchema::empty();
        let typed = self.typed(arguments.collect(), &nothing, &Zone::utc())?;
        Ok(Arc::new(Field::new(
            self.name,
            typed.get_type(&nothing)?,
            true,
        )))
    }

    /// The arguments of a table function are worked out before the plan is typed.
    fn simplify(&self, arguments: Vec<Expr>, cx: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let zone = Zone::of_session(cx.config_options())?;
        Ok(ExprSimplifyResult::Simplified(self.typed(
            arguments,
            cx.schema(),
            &zone,
        )?))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("{} was not typed", self.name)
    }
}
