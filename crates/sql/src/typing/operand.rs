//! An expression whose type is final.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable};
use lakehead_connector::type_name;

use crate::error::invalid;

#[derive(Clone)]
pub(super) struct Operand {
    pub(super) expr: Expr,
    pub(super) data_type: DataType,
}

impl Operand {
    pub(super) fn new(expr: Expr, data_type: DataType) -> Self {
        Self { expr, data_type }
    }

    pub(super) fn of(expr: Expr, schema: &DFSchema) -> Result<Self> {
        let data_type = expr.get_type(schema)?;
        Ok(Self { expr, data_type })
    }

    pub(super) fn literal(value: ScalarValue) -> Self {
        let data_type = value.data_type();
        Self::new(Expr::Literal(value, None), data_type)
    }

    /// Its text, if it is a literal one.
    pub(super) fn text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?
    }

    pub(super) fn type_name(&self) -> String {
        type_name(&self.data_type)
    }
}

pub(super) fn exactly<const N: usize>(name: &str, arguments: Vec<Operand>) -> Result<[Operand; N]> {
    let given = arguments.len();
    let wrong = |_| invalid(format!("{name} takes {N} arguments, and not {given}"));
    arguments.try_into().map_err(wrong)
}
