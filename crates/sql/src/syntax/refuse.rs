//! Refuses, by name, each clause that the parser reads and the engine would pass over.
//!
//! Every node is taken apart with no `..`, so a parser that learns a clause fails to compile here.

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Cte, DataType, ExactNumberInfo, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArguments, Join, JoinConstraint, JoinOperator, OrderByExpr,
    OrderByKind, PipeOperator, Query, Select, SelectItem, SetExpr, TableAlias, TableFactor,
    TableWithJoins, UnaryOperator, VisitorMut, WindowType, visit_expressions,
};
use lakehead_connector::{Error, Result};

use super::flow;
use crate::error::refusal;

pub(super) struct Refuser<'a>(pub(super) &'a SessionState);

/// Refuses the first of the clauses that is there.
fn none_of<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    match clauses.into_iter().find(|(is_there, _)| *is_there) {
        Some((_, name)) => Err(refusal(name)),
        None => Ok(()),
    }
}

impl VisitorMut for Refuser<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(check_query(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(check_select(select))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        flow(check_table(factor))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(check_expr(expr, self.0))
    }
}

fn check_query(query: &Query) -> Result<()> {
    let Query {
        with,
        body,
        order_by,
        limit_clause,
        fetch: _,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    let is_subquery = |expr: &Expr| match expr {
        Expr::Subquery(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    none_of([
        (
            visit_expressions(limit_clause, is_subquery).is_break(),
            "a subquery in LIMIT or OFFSET. Use QUALIFY row_number() OVER (…) <= (SELECT …).",
        ),
        (
            !locks.is_empty(),
            "FOR UPDATE and FOR SHARE. A query takes no lock.",
        ),
        (for_clause.is_some(), "FOR JSON, FOR XML and FOR BROWSE"),
        (settings.is_some(), "SETTINGS. Use SET."),
        (format_clause.is_some(), "FORMAT. Use --format, or COPY."),
    ])?;
    if let Some(OrderByKind::Expressions(keys)) = order_by.as_ref().map(|order| &order.kind) {
        check_order(keys)?;
    }
    for with in with.iter() {
        // Whether a table is materialized changes no row.
        for Cte {
            alias,
            query,
            from,
            materialized: _,
            closing_paren_token: _,
        } in &with.cte_tables
        {
            let is_recursive =
                with.recursive && matches!(*query.body, SetExpr::SetOperation { .. });
            let has_tail =
                query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some();
            check_alias(Some(alias))?;
            none_of([
                (from.is_some(), "FROM after a table of WITH"),
                (
                    is_recursive && has_tail,
                    "ORDER BY or LIMIT on a recursive table. Put them on the query that reads it.",
                ),
                (
                    is_recursive && (query.with.is_some() || !query.pipe_operators.is_empty()),
                    "WITH or |> on a recursive table",
                ),
            ])?;
        }
    }
    pipe_operators.iter().try_for_each(check_pipe)?;
    check_body(body)
}

fn check_body(body: &SetExpr) -> Result<()> {
    let mut pending = vec![body];
    while let Some(body) = pending.pop() {
        match body {
            SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => {}
            SetExpr::SetOperation {
                left,
                right,
                op: _,
                set_quantifier: _,
            } => pending.extend([&**left, right]),
            SetExpr::Table(_) => return Err(refusal("TABLE name. Write FROM name.")),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                return Err(refusal(
                    "INSERT, UPDATE, DELETE or MERGE within a query, or after WITH",
                ));
            }
        }
    }
    Ok(())
}

fn check_pipe(pipe: &PipeOperator) -> Result<()> {
    match pipe {
        PipeOperator::OrderBy { exprs } => check_order(exprs),
        PipeOperator::Aggregate {
            full_table_exprs,
            group_by_expr,
        } => {
            let mut orders = full_table_exprs
                .iter()
                .chain(group_by_expr)
                .map(|item| item.order_by);
            let is_ordered = orders.any(|order| order.asc.is_some() || order.nulls_first.is_some());
            none_of([(is_ordered, "ASC or DESC in |> AGGREGATE. Add |> ORDER BY.")])
        }
        PipeOperator::Join(join) => {
            let merges_keys = matches!(
                constraint(&mut join.join_operator.clone()),
                Some(JoinConstraint::Using(_) | JoinConstraint::Natural)
            );
            none_of([
                (merges_keys, "USING or NATURAL in |> JOIN. Use ON."),
                (join.global, "|> ASOF JOIN"),
            ])?;
            check_join(join)
        }
        _ => Ok(()),
    }
}

fn check_order(keys: &[OrderByExpr]) -> Result<()> {
    let is_filled = |OrderByExpr {
                         expr: _,
                         options: _,
                         with_fill,
                     }: &OrderByExpr| with_fill.is_some();
    none_of([(keys.iter().any(is_filled), "WITH FILL")])
}

fn check_select(select: &Select) -> Result<()> {
    let Select {
        select_token: _,
        // A hint changes no row.
        optimizer_hints: _,
        distinct: _,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection,
        exclude,
        into,
        from,
        lateral_views,
        prewhere,
        selection: _,
        connect_by,
        group_by: _,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window: _,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor: _,
    } = select;
    let filters_names = |item: &SelectItem| match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
            options.opt_ilike.is_some()
        }
        _ => false,
    };
    none_of([
        (select_modifiers.is_some(), "MySQL's modifiers of SELECT"),
        (top.is_some(), "TOP. Use LIMIT."),
        (projection.iter().any(filters_names), "* ILIKE"),
        (
            exclude.is_some(),
            "EXCLUDE after the last column. Put it after *.",
        ),
        (
            into.is_some(),
            "SELECT INTO. Use COPY (SELECT …) TO 'path'.",
        ),
        (
            !lateral_views.is_empty(),
            "LATERAL VIEW. Write FROM t, unnest(t.list) AS u(element).",
        ),
        (prewhere.is_some(), "PREWHERE. Use WHERE."),
        (!connect_by.is_empty(), "CONNECT BY. Use WITH RECURSIVE."),
        (!cluster_by.is_empty(), "CLUSTER BY. Use ORDER BY."),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY. Use ORDER BY."),
        (
            value_table_mode.is_some(),
            "SELECT AS STRUCT and SELECT AS VALUE",
        ),
    ])?;
    from.iter().try_for_each(check_joins)
}

fn check_joins(tables: &TableWithJoins) -> Result<()> {
    tables.joins.iter().try_for_each(check_join)
}

/// The condition of a join that Lakehead has.
pub(super) fn constraint(join: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match join {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on)
        | FullOuter(on) | CrossJoin(on) | Semi(on) | LeftSemi(on) | RightSemi(on) | Anti(on)
        | LeftAnti(on) | RightAnti(on) => Some(on),
        CrossApply
        | OuterApply
        | AsOf { .. }
        | StraightJoin(_)
        | ArrayJoin
        | LeftArrayJoin
        | InnerArrayJoin => None,
    }
}

fn check_join(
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

fn check_alias(alias: Option<&TableAlias>) -> Result<()> {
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

fn check_table(factor: &TableFactor) -> Result<()> {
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

/// The engine refuses these too, but shows its syntax tree to say so.
fn check_expr(expr: &Expr, engine: &SessionState) -> Result<()> {
    let name = match expr {
        Expr::Function(call) => return check_call(call, engine),
        Expr::Cast { array: true, .. } => "CAST(… AS type ARRAY). Write type[].",
        Expr::Cast {
            format: Some(_), ..
        } => "FORMAT in a cast. Use to_char or to_timestamp.",
        Expr::Cast {
            data_type: DataType::Float(ExactNumberInfo::PrecisionAndScale(..)),
            ..
        } => "FLOAT with a scale",
        Expr::Collate { .. } => "COLLATE. Text is compared by its bytes.",
        Expr::Convert { .. } => "CONVERT. Use CAST.",
        Expr::InUnnest { .. } => "IN UNNEST. Use = ANY (list).",
        Expr::Interval(interval) if interval.last_field.is_some() => {
            "an interval from one unit TO another. Write INTERVAL '1 year 2 months'."
        }
        Expr::IsNormalized { .. } => "IS NORMALIZED",
        Expr::JsonAccess { .. } => "a JSON path with a colon",
        Expr::Lambda(_) => "a lambda",
        Expr::MatchAgainst { .. } => "MATCH … AGAINST",
        Expr::MemberOf(_) => "MEMBER OF",
        Expr::OuterJoin(_) => "(+). Use LEFT JOIN.",
        Expr::Prefixed { .. } => "a character set before a text",
        Expr::Prior(_) => "PRIOR",
        Expr::Trim {
            trim_characters: Some(sets),
            ..
        } if sets.len() > 1 => "trim with over two arguments",
        Expr::UnaryOp { op, .. }
            if !matches!(
                op,
                UnaryOperator::Plus | UnaryOperator::Minus | UnaryOperator::Not
            ) =>
        {
            return Err(refusal(format_args!("the operator {op} before a value")));
        }
        _ => return Ok(()),
    };
    Err(refusal(name))
}

fn check_call(call: &Function, engine: &SessionState) -> Result<()> {
    let Function {
        name,
        uses_odbc_syntax: _,
        parameters,
        args,
        filter,
        null_treatment,
        over,
        within_group,
    } = call;
    let list = match args {
        FunctionArguments::List(list) => Some(list),
        FunctionArguments::None => None,
        FunctionArguments::Subquery(_) => {
            return Err(refusal(format_args!(
                "{name}(SELECT …). Use (SELECT array_agg(…) …)."
            )));
        }
    };
    let clauses = list.map_or(&[][..], |list| &list.clauses);
    let order = clauses.iter().find_map(|clause| match clause {
        FunctionArgumentClause::OrderBy(keys) => Some(keys),
        _ => None,
    });
    let window_order = over.iter().filter_map(|window| match window {
        WindowType::WindowSpec(window) => Some(&window.order_by),
        WindowType::NamedWindow(_) => None,
    });
    window_order
        .chain(order)
        .chain([within_group])
        .try_for_each(|keys| check_order(keys))?;

    let lower = name.to_string().to_lowercase();
    let is_positional =
        ["first_value", "last_value", "nth_value", "lag", "lead"].contains(&lower.as_str());
    let is_scalar = engine.scalar_functions().contains_key(&lower) || lower.starts_with("unnest");
    let is_window_only = over.is_some() && engine.window_functions().contains_key(&lower);
    let treats_nulls = null_treatment.is_some()
        || clauses
            .iter()
            .any(|clause| matches!(clause, FunctionArgumentClause::IgnoreOrRespectNulls(_)));
    let is_distinct = list.is_some_and(|list| list.duplicate_treatment.is_some());
    let takes_no_rows = is_scalar || is_window_only;
    let keeps_repeats = ["approx_percentile", "corr", "covar", "nth_value", "regr_"]
        .iter()
        .any(|start| lower.starts_with(start));
    let takes_row = list.iter().flat_map(|list| &list.args).any(|argument| {
        matches!(
            argument,
            FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_))
        )
    });
    if over.is_none()
        && engine.window_functions().contains_key(&lower)
        && !engine.aggregate_functions().contains_key(&lower)
    {
        return Err(Error::invalid(format!(
            "{name} needs a window. Add OVER (…)."
        )));
    }
    let refused = [
        (
            *parameters != FunctionArguments::None,
            "two lists of arguments",
        ),
        ((takes_no_rows || keeps_repeats) && is_distinct, "DISTINCT"),
        (takes_row, "table.* in place of a column"),
        (takes_no_rows && filter.is_some(), "FILTER"),
        (
            takes_no_rows && (order.is_some() || !within_group.is_empty()),
            "ORDER BY",
        ),
        (is_scalar && over.is_some(), "OVER"),
        (
            treats_nulls && (is_scalar || over.is_some() && !is_positional),
            "IGNORE NULLS or RESPECT NULLS",
        ),
    ];
    none_of(refused).map_err(|error| Error::unsupported(format!("{error} in a call of {name}")))
}
