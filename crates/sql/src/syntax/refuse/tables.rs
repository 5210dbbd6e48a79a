//! Tables and joins.

use datafusion::sql::sqlparser::ast::{
    FunctionArg, Join, JoinOperator, TableAlias, TableFactor, TableWithJoins,
};
use lakehead_connector::Result;

use super::none_of;
use crate::error::refusal;

pub(super) fn check_joins(tables: &TableWithJoins) -> Result<()> {
    tables.joins.iter().try_for_each(check_join)
}

pub(super) fn check_join(
    Join {
        relation: _,
        global,
        join_operator,
    }: &Join,
) -> Result<()> {
    use JoinOperator::*;
    none_of([
        (
            *global && !matches!(join_operator, Join(_) | Inner(_) | Left(_) | LeftOuter(_)),
            "this kind of ASOF JOIN. There are ASOF JOIN and ASOF LEFT JOIN.",
        ),
        (
            matches!(join_operator, CrossApply | OuterApply),
            "APPLY. Use JOIN LATERAL.",
        ),
        (
            matches!(join_operator, AsOf { .. }),
            "MATCH_CONDITION. Write ASOF JOIN … ON.",
        ),
        (
            matches!(join_operator, StraightJoin(_)),
            "STRAIGHT_JOIN. Use JOIN.",
        ),
        (
            matches!(join_operator, ArrayJoin | LeftArrayJoin | InnerArrayJoin),
            "ARRAY JOIN. Use unnest.",
        ),
    ])
}

pub(super) fn check_alias(alias: Option<&TableAlias>) -> Result<()> {
    let Some(TableAlias {
        explicit,
        name,
        columns,
        at,
    }) = alias
    else {
        return Ok(());
    };
    // These words of other dialects are read as an alias, and the join as an ordinary one.
    let is_word = |word: &str| {
        !explicit && name.quote_style.is_none() && name.value.eq_ignore_ascii_case(word)
    };
    none_of([
        (is_word("positional"), "POSITIONAL JOIN"),
        (at.is_some(), "AT after an alias"),
        (
            columns.iter().any(|column| column.data_type.is_some()),
            "a type in an alias's list of columns. Use CAST.",
        ),
    ])
}

pub(super) fn check_table(factor: &TableFactor) -> Result<()> {
    const ORDINALITY: &str = "WITH ORDINALITY. Use row_number().";
    let is_named = |argument: &FunctionArg| !matches!(argument, FunctionArg::Unnamed(_));
    match factor {
        TableFactor::Table {
            name,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample: _,
            index_hints,
        } => {
            check_alias(alias.as_ref())?;
            none_of([
                (
                    args.is_some() && name.0.len() > 1,
                    "a table function whose name has a dot",
                ),
                (
                    args.as_ref().is_some_and(|call| call.settings.is_some()),
                    "SETTINGS",
                ),
                (
                    !with_hints.is_empty() || !index_hints.is_empty(),
                    "a hint on a table",
                ),
                (version.is_some(), "AS OF on what is no stored table"),
                (*with_ordinality, ORDINALITY),
                (
                    !partitions.is_empty(),
                    "PARTITION after a table. Use WHERE.",
                ),
                (json_path.is_some(), "a JSON path after a table"),
            ])
        }
        TableFactor::Derived {
            lateral: _,
            subquery: _,
            alias,
            sample: _,
        } => check_alias(alias.as_ref()),
        TableFactor::Function {
            lateral: _,
            name: _,
            args,
            with_ordinality,
            alias,
        } => {
            check_alias(alias.as_ref())?;
            none_of([
                (*with_ordinality, ORDINALITY),
                (
                    args.iter().any(is_named),
                    "a named argument of a table function",
                ),
            ])
        }
        TableFactor::UNNEST {
            alias,
            array_exprs: _,
            with_offset,
            with_offset_alias: _,
            with_ordinality,
        } => {
            check_alias(alias.as_ref())?;
            none_of([
                (*with_ordinality, ORDINALITY),
                (*with_offset, "WITH OFFSET"),
            ])
        }
        TableFactor::NestedJoin {
            table_with_joins,
            alias,
        } => check_alias(alias.as_ref()).and_then(|()| check_joins(table_with_joins)),
        TableFactor::TableFunction { .. } => Err(refusal("TABLE(…)")),
        TableFactor::JsonTable { .. } | TableFactor::OpenJsonTable { .. } => {
            Err(refusal("JSON_TABLE and OPENJSON"))
        }
        TableFactor::Pivot {
            table: _,
            aggregate_functions: _,
            value_column: _,
            value_source: _,
            default_on_null: _,
            alias,
        }
        | TableFactor::Unpivot {
            table: _,
            value: _,
            name: _,
            columns: _,
            null_inclusion: _,
            alias,
        } => check_alias(alias.as_ref()),
        TableFactor::MatchRecognize { .. } => Err(refusal("MATCH_RECOGNIZE")),
        TableFactor::XmlTable { .. } => Err(refusal("XMLTABLE")),
        TableFactor::SemanticView { .. } => Err(refusal("SEMANTIC_VIEW")),
    }
}
