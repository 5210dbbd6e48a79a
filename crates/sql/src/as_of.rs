//! The version that a clause with `AS OF` names.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arrow::datatypes::{DataType, Schema, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, TableVersion};
use lakehead_connector::{Error, Result, Version};

use crate::error::refusal;
use crate::{Session, standalone};

impl Session {
    pub(crate) fn version_of(&self, clause: &TableVersion) -> Result<Version> {
        match clause {
            TableVersion::VersionAsOf(number) => number
                .to_string()
                .parse()
                .map(Version::Number)
                .map_err(|_| {
                    Error::invalid(format!("{number} is no version."))
                        .with_hint("DESCRIBE HISTORY lists them.")
                }),
            TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time) => self
                .instant(time)
                .map(Version::AsOf)
                .map_err(|error| error.at("AS OF")),
            _ => Err(refusal(
                "this way to name a version. Write VERSION AS OF or TIMESTAMP AS OF.",
            )),
        }
    }

    /// A time with no zone is in the session's.
    fn instant(&self, time: &ast::Expr) -> Result<SystemTime> {
        let unfit = || {
            Error::invalid(format!("{time} is no fixed time."))
                .with_hint("Write one such as '2026-01-01 10:00:00'.")
        };
        if matches!(time, ast::Expr::Value(value) if matches!(value.value, ast::Value::Number(..)))
        {
            return Err(unfit());
        }
        let expr = ast::Expr::Cast {
            kind: ast::CastKind::Cast,
            expr: Box::new(time.clone()),
            data_type: ast::DataType::Timestamp(None, ast::TimezoneInfo::Tz),
            array: false,
            format: None,
        };
        let planned = standalone::planned(
            ast::ExprWithAlias { expr, alias: None },
            &Schema::empty(),
            &self.engine(),
            SystemTime::now(),
        )?;
        let Expr::Literal(value, _) = planned else {
            return Err(unfit());
        };
        match value.cast_to(&DataType::Timestamp(
            TimeUnit::Microsecond,
            Some("UTC".into()),
        )) {
            Ok(ScalarValue::TimestampMicrosecond(Some(time), _)) => {
                Ok(UNIX_EPOCH + Duration::from_micros(time.max(0).unsigned_abs()))
            }
            _ => Err(unfit()),
        }
    }
}
