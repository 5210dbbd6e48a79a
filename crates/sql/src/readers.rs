//! `read_csv` and its like: files with options, under DuckDB's names or Lakehead's own.

use arrow::datatypes::{Field, Fields};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, TableFunctionArgs, UnaryOperator, Value,
};
use lakehead_connector::{Error, Options, Result, TableDefinition};

use crate::catalogs::Scope;
use crate::mentions::READERS;
use crate::relation::Relation;
use crate::{Session, parse, types};

/// What a call reads.
pub(crate) struct Reading {
    /// One for each path.
    pub(crate) relations: Vec<Relation>,
    /// The column that is to have each row's path.
    pub(crate) filename: Option<String>,
}

impl Session {
    /// `None` if the function is not one of the [`READERS`].
    pub(crate) fn reading(
        &self,
        function: &str,
        call: &TableFunctionArgs,
        scope: Option<&Scope>,
    ) -> Result<Option<Reading>> {
        let Some((function, format)) = READERS
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(function))
        else {
            return Ok(None);
        };
        let usage = || {
            Error::invalid(format!("{function} takes a path or a list of paths, and then options with constant values."))
            .with_hint("Write read_csv('a.csv', header = false), or read_parquet(['a.parquet', 'b.parquet']).")
        };
        let [
            FunctionArg::Unnamed(FunctionArgExpr::Expr(paths)),
            options @ ..,
        ] = &call.args[..]
        else {
            return Err(usage());
        };
        let paths = match paths {
            Expr::Array(list) if !list.elem.is_empty() => &list.elem[..],
            single => std::slice::from_ref(single),
        };
        let (mut table, mut filename, mut words) = (
            TableDefinition::default().with_format(format),
            None,
            String::new(),
        );
        for option in options {
            let (name, value) = named(option).ok_or_else(usage)?;
            let name = parse::own_option(&name);
            let text = constant(value).map(|text| match (name, text.as_str()) {
                (
                    "header" | "filename" | "merge_schema" | "auto_detect" | "hive_partitioning",
                    flag @ ("0" | "1"),
                ) => (flag == "1").to_string(),
                _ => text,
            });
            match (name, text.as_deref()) {
                ("columns", _) => {
                    table.columns = self
                        .declared_columns(value)
                        .map_err(|error| error.at(function))?
                }
                (_, None) | ("auto_detect" | "hive_partitioning", Some("false")) => {
                    return Err(Error::unsupported(format!(
                        "{function} does not take this value of the option {name}."
                    ))
                    .with_hint("To give names and types, use columns = {'id': 'BIGINT'}."));
                }
                ("filename", Some("false")) => filename = None,
                ("filename", Some(column)) => {
                    filename = Some(if column == "true" { name } else { column }.to_owned())
                }
                // These are found out from the files.
                ("auto_detect" | "hive_partitioning", Some("true"))
                | ("sample_size", _)
                | ("compression", Some("auto")) => {}
                ("format", Some("auto" | "array" | "nd" | "newline_delimited"))
                    if format == "json" => {}
                _ if self.connectors.is_secret(name) => {
                    return Err(Error::invalid(format!(
                        "the option {name} is a secret, which a query must not hold."
                    ))
                    .with_hint("Give it with --options-file, or in the environment."));
                }
                (_, Some(text)) => table.options.set(name, text),
            }
            words += &format!(", {option}");
        }
        if format == "csv" && !table.columns.is_empty() {
            by_position(&mut table.options)?;
        }
        let relation = |path: &Expr| {
            let path = constant(path).ok_or_else(usage)?;
            let mut relation =
                Relation::at_location(&scope.map_or(path.clone(), |scope| scope.location(&path)));
            table.location.clone_from(&relation.definition.location);
            (relation.key, relation.definition) = (
                format!("{function}({}{words})", relation.key),
                table.clone(),
            );
            Ok(relation)
        };
        Ok(Some(Reading {
            relations: paths.iter().map(relation).collect::<Result<_>>()?,
            filename,
        }))
    }

    fn declared_columns(&self, columns: &Expr) -> Result<Fields> {
        let usage = || {
            Error::invalid(
                "columns gives each name with its type, as in columns = {'id': 'BIGINT', 'day': 'DATE'}",
            )
        };
        let Expr::Dictionary(columns) = columns else {
            return Err(usage());
        };
        let field = |column: &datafusion::sql::sqlparser::ast::DictionaryField| {
            let sql_type = constant(&column.value)
                .and_then(|text| parse::data_type(&text))
                .ok_or_else(usage)?;
            Ok(Field::new(
                &column.key.value,
                types::to_arrow(&sql_type, &self.engine())?,
                true,
            ))
        };
        columns.iter().map(field).collect()
    }
}

/// Has declared columns go by their positions, as in DuckDB, and not by the names in a header.
fn by_position(options: &mut Options) -> Result<()> {
    let unknown = || {
        Error::invalid("columns names the fields of CSV in their order.")
            .with_hint("Say whether the first line is one to skip, with header = true or false.")
    };
    let has_header = options.flag("header")?.ok_or_else(unknown)?;
    let skipped = options
        .parse("skip_rows", "a number of lines", |text| {
            text.parse::<u32>().ok()
        })?
        .unwrap_or(0);
    options.set("header", "false");
    options.set(
        "skip_rows",
        (u64::from(skipped) + u64::from(has_header)).to_string(),
    );
    Ok(())
}

/// The name in lower case, and the value.
fn named(option: &FunctionArg) -> Option<(String, &Expr)> {
    match option {
        FunctionArg::Named {
            name,
            arg: FunctionArgExpr::Expr(value),
            ..
        } => Some((name.value.to_lowercase(), value)),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        })) => Some((left.to_string().replace('"', "").to_lowercase(), right)),
        _ => None,
    }
}

fn constant(value: &Expr) -> Option<String> {
    match value {
        Expr::Value(literal) if matches!(literal.value, Value::Boolean(_) | Value::Number(..)) => {
            Some(literal.to_string())
        }
        Expr::Value(literal) => literal.clone().into_string(),
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            ..
        } => Some(value.to_string()),
        Expr::Identifier(word) if word.quote_style.is_some() => Some(word.value.clone()),
        _ => None,
    }
}
