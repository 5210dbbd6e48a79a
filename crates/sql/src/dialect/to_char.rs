//! `to_char` for timestamps of any year.

use arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::functions::datetime;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// The engine's own first casts a timestamp with a zone to nanoseconds, which end in 2262. Lakes
/// write 9999-12-31 for "forever", so this one hands the timestamp over as it is.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct ToChar {
    signature: Signature,
    aliases: Vec<String>,
}

impl ToChar {
    pub(super) fn function() -> ScalarUDF {
        ScalarUDF::new_from_impl(Self {
            signature: Signature::user_defined(Volatility::Immutable),
            aliases: datetime::to_char().aliases().to_vec(),
        })
    }
}

impl ScalarUDFImpl for ToChar {
    fn name(&self) -> &str {
        "to_char"
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let value = match arguments {
            [value, _] if value.is_temporal() => value.clone(),
            [value, _] if value.is_null() || value.is_string() => super::types::TIMESTAMP,
            _ => return plan_err!("to_char takes a date, a time or a timestamp, and a format"),
        };
        Ok(vec![value, DataType::Utf8])
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        datetime::to_char().invoke_with_args(arguments)
    }
}
