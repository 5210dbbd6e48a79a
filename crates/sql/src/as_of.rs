//! The versions that a clause with `AS OF` names, or a call of `table_changes`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arrow::datatypes::{DataType, Schema, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, TableFunctionArgs, TableVersion,
};
use lakehead_connector::{Error, REFERENCE, Result, Version};

use crate::catalogs::Scope;
use crate::error::refusal;
use crate::mentions::TABLE_CHANGES;
use crate::relation::Relation;
use crate::{Session, standalone};

impl Session {
    /// A table at the version, the time, the branch or the tag that a clause names.
    pub(crate) fn as_of(&self, mut relation: Relation, clause: &TableVersion) -> Result<Relation> {
        let words = clause.to_string().trim().to_owned();
        let quoted = words
            .strip_prefix("VERSION AS OF '")
            .and_then(|rest| rest.strip_suffix('\''));
        let version = match quoted.map(|name| (name, name.parse())) {
            None => self.version_of(clause)?,
            Some((_, Ok(number))) => Version::Number(number),
            Some((name, Err(_))) => {
                relation.definition.options.set(REFERENCE, name);
                Version::Latest
            }
        };
        relation.at(version, words)
    }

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

    /// What `table_changes` stands for with these arguments: a table, its first version, and perhaps its last.
    pub(crate) async fn changes_named(
        &self,
        arguments: &TableFunctionArgs,
        scope: Option<&Scope>,
    ) -> Result<Relation> {
        let usage = || {
            Error::invalid(format!(
                "{TABLE_CHANGES} takes a table, its first version or a time, and perhaps its last."
            ))
            .with_hint(format!("Write {TABLE_CHANGES}('sales/', 3, 7)."))
        };
        let plain = |argument: &FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr.clone()),
            _ => None,
        };
        let given: Vec<_> = arguments
            .args
            .iter()
            .map(plain)
            .collect::<Option<_>>()
            .ok_or_else(usage)?;
        let ([table, from, to @ ..], ..=3) = (&given[..], given.len()) else {
            return Err(usage());
        };
        let relation = match table {
            ast::Expr::Identifier(name) => Relation::resolve_in(self, name, scope).await?,
            ast::Expr::CompoundIdentifier(parts) => {
                Relation::resolve_in(
                    self,
                    &ast::Ident::new(
                        Vec::from_iter(parts.iter().map(|part| part.value.as_str())).join("."),
                    ),
                    scope,
                )
                .await?
            }
            ast::Expr::Value(value) if let ast::Value::SingleQuotedString(text) = &value.value => {
                self.name_or_location(text, scope).await?
            }
            _ => return Err(usage()),
        };
        let version = |expr: &ast::Expr| match expr.to_string().parse::<f64>() {
            Ok(_) => self.version_of(&TableVersion::VersionAsOf(expr.clone())),
            Err(_) => self
                .instant(expr)
                .map(Version::AsOf)
                .map_err(|error| error.at(TABLE_CHANGES)),
        };
        let words = Vec::from_iter(given.iter().map(ToString::to_string)).join(", ");
        let mut relation = relation.at(Version::Latest, format!("({words})"))?;
        relation.changes = Some((
            version(from)?,
            to.first().map_or(Ok(Version::Latest), version)?,
        ));
        Ok(relation)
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
