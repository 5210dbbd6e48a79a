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

/// Their arguments are the value, a null of the type, the type's text, and perhaps a length.
pub(crate) const CAST: &str = "cast";
pub(crate) const TRY_CAST: &str = "try_cast";
pub(crate) const NEGATE: &str = "negate";
/// `value op ANY (list)`, with the operator as text.
pub(crate) const ANY_ELEMENT: &str = "any_element";

pub(crate) fn declared() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let names = [
        CAST,
        TRY_CAST,
        NEGATE,
        ANY_ELEMENT,
        "date_format",
        "timezone",
        "to_char",
    ];
    names
        .into_iter()
        .map(|name| Arc::new(Declared::function(name)))
}

/// Stands for `avg`, since the engine's refuses an interval before it is typed.
pub(crate) fn declared_mean() -> Arc<AggregateUDF> {
    let mean = AggregateUDF::from(Mean(Signature::any(1, Volatility::Immutable)));
    Arc::new(mean.with_aliases(["mean"]))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Mean(Signature);

impl AggregateUDFImpl for Mean {
    fn name(&self) -> &str {
        "avg"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(match arguments {
            [span] if is_span(span) => span.clone(),
            _ => DataType::Float64,
        })
    }

    fn accumulator(&self, _: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        internal_err!("avg was not typed")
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
