//! A function that is made for one call, whose types are known by then.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Datum};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};

use crate::error::invalid;

type Body = dyn Fn(ScalarFunctionArgs) -> Result<ColumnarValue> + Send + Sync;

/// Two kernels with one name and one type must do the same, since the engine takes them for equal.
struct Kernel {
    name: String,
    returns: DataType,
    signature: Signature,
    body: Box<Body>,
}

/// A call of `body`, which gets its arguments as the engine has them.
pub(crate) fn over_values(
    name: impl Into<String>,
    arguments: Vec<Expr>,
    returns: DataType,
    body: impl Fn(ScalarFunctionArgs) -> Result<ColumnarValue> + Send + Sync + 'static,
) -> Expr {
    let kernel = Kernel {
        name: name.into(),
        returns,
        signature: match arguments.len() {
            0 => Signature::nullary(Volatility::Immutable),
            _ => Signature::variadic_any(Volatility::Immutable),
        },
        body: Box::new(body),
    };
    ScalarUDF::new_from_impl(kernel).call(arguments)
}

/// The first of the `arguments` as it is, but with nothing known of it to the engine.
pub(crate) fn unchanged(name: impl Into<String>, arguments: Vec<Expr>, returns: DataType) -> Expr {
    over_values(name, arguments, returns, |mut call| {
        Ok(call.args.swap_remove(0))
    })
}

/// A call of `body`, which gets arrays of one length.
pub(crate) fn over_arrays<const N: usize>(
    name: impl Into<String>,
    arguments: [Expr; N],
    returns: DataType,
    body: impl Fn(&[ArrayRef; N]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Expr {
    over_values(name, arguments.into(), returns, move |call| {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let result = body(&std::array::from_fn(|index| Arc::clone(&arrays[index])))?;
        shaped_like(&call.args, result)
    })
}

/// A call of `body` in which a constant stays one value, as Arrow's operators like it.
pub(super) fn over_pair(
    name: impl Into<String>,
    operands: [Expr; 2],
    returns: DataType,
    body: impl Fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Expr {
    let datum = |value: &ColumnarValue| -> Result<Box<dyn Datum>> {
        Ok(match value {
            ColumnarValue::Array(array) => Box::new(Arc::clone(array)),
            ColumnarValue::Scalar(scalar) => Box::new(scalar.to_scalar()?),
        })
    };
    over_values(name, operands.into(), returns, move |call| {
        let result = body(&*datum(&call.args[0])?, &*datum(&call.args[1])?)?;
        shaped_like(&call.args, result)
    })
}

/// Whether some value could make an error of an expression.
pub(crate) fn can_fail(expr: &Expr) -> bool {
    let is_checked =
        |expr: &Expr| Ok(matches!(expr, Expr::ScalarFunction(call) if checks(&call.func)));
    expr.exists(is_checked).unwrap_or(true)
}

/// The same for an expression that has been planned.
pub(crate) fn fails_on_some_value(expr: &PhysicalExprRef) -> bool {
    let is_checked = |expr: &PhysicalExprRef| {
        Ok(expr
            .downcast_ref()
            .is_some_and(|call: &ScalarFunctionExpr| checks(call.fun())))
    };
    expr.exists(is_checked).unwrap_or(true)
}

fn checks(function: &ScalarUDF) -> bool {
    const OF_ENGINE: [&str; 6] = ["abs", "chr", "decode", "factorial", "gcd", "lcm"];
    function.inner().is::<Kernel>() || OF_ENGINE.contains(&function.name())
}

/// Constants give a constant.
pub(super) fn shaped_like(arguments: &[ColumnarValue], result: ArrayRef) -> Result<ColumnarValue> {
    let is_constant = |argument| matches!(argument, &ColumnarValue::Scalar(_));
    Ok(match arguments.iter().all(is_constant) {
        true => ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?),
        false => ColumnarValue::Array(result),
    })
}

/// Kernels leave a null where they fail. This makes an error of the first row that is null in
/// `result` and in none of the `inputs`, in the words that `explain` gives for that row's values.
pub(super) fn complete<const N: usize>(
    inputs: &[ArrayRef; N],
    result: ArrayRef,
    explain: impl FnOnce([String; N]) -> String,
) -> Result<ArrayRef> {
    let Some(kept) = result
        .logical_nulls()
        .filter(|nulls| nulls.null_count() > 0)
    else {
        return Ok(result);
    };
    let given = inputs.iter().fold(None, |all, input| {
        NullBuffer::union(all.as_ref(), input.logical_nulls().as_ref())
    });
    let lost = match given {
        Some(given) => given.inner() & &!kept.inner(),
        None => !kept.inner(),
    };
    match lost.set_indices().next() {
        Some(row) => Err(invalid(explain(
            inputs.each_ref().map(|input| shown(input, row)),
        ))),
        None => Ok(result),
    }
}

/// A value, for a message.
pub(super) fn shown(values: &dyn Array, row: usize) -> String {
    let text = array_value_to_string(values, row).unwrap_or_default();
    match values.data_type().is_string() {
        true => format!("'{text:.60}'"),
        false => format!("{text:.60}"),
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.body)(call)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.returns) == (&other.name, &other.returns)
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// What the last of a column's patterns was parsed to. Most columns of patterns have only one.
pub(super) struct LastParsed<K, V>(Option<(K, V)>);

impl<K: PartialEq + Copy, V> LastParsed<K, V> {
    pub(super) fn new() -> Self {
        Self(None)
    }

    pub(super) fn get(&mut self, pattern: K, parse: impl FnOnce(K) -> Result<V>) -> Result<&V> {
        self.0.take_if(|(last, _)| *last != pattern);
        Ok(match &mut self.0 {
            Some((_, parsed)) => parsed,
            none => &none.insert((pattern, parse(pattern)?)).1,
        })
    }
}
