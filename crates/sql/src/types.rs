//! SQL's names for types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::ExprSchemable;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{self, TimezoneInfo};
use lakehead_connector::Result;

use crate::error::from_engine;
use crate::typing::{TIMESTAMP, UTC};

/// Where lakes mean something else by a name than the engine does.
#[derive(Debug)]
pub(crate) struct LakeTypes;

impl TypePlanner for LakeTypes {
    fn plan_type_field(
        &self,
        sql_type: &ast::DataType,
    ) -> datafusion::error::Result<Option<FieldRef>> {
        use ast::DataType::*;
        let data_type = match sql_type {
            Timestamp(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone)
            | TimestampNtz(None)
            | Datetime(None) => TIMESTAMP,
            Timestamp(digits, TimezoneInfo::WithTimeZone | TimezoneInfo::Tz) => {
                let unit = match digits {
                    Some(0) => TimeUnit::Second,
                    Some(3) => TimeUnit::Millisecond,
                    None | Some(6) => TimeUnit::Microsecond,
                    Some(9) => TimeUnit::Nanosecond,
                    Some(_) => return Ok(None),
                };
                DataType::Timestamp(unit, Some(UTC.into()))
            }
            Float(ast::ExactNumberInfo::Precision(25..)) => DataType::Float64,
            JSON | JSONB => DataType::Utf8View,
            Binary(_) | Varbinary(_) | Blob(_) => DataType::Binary,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}

/// The type that a `CAST` to `sql_type` gives.
pub(crate) fn to_arrow(sql_type: &ast::DataType, state: &SessionState) -> Result<DataType> {
    let nothing = DFSchema::empty();
    let cast = state.create_logical_expr(&format!("CAST(NULL AS {sql_type})"), &nothing);
    cast.and_then(|cast| cast.get_type(&nothing))
        .map_err(from_engine)
}
