//! Clauses that the engine lacks or passes over, in terms of those that it has.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Fetch, GroupByExpr, GroupByWithModifier, JoinOperator, LimitClause,
    OrderByExpr, OrderByKind, Query, Select, SelectItem, SetExpr, TableFactor, TableSample,
    TableSampleKind, TableSampleUnit, TableWithJoins, Value,
};
use lakehead_connector::{Error, Result};

use super::build::{alias, binary, call, derived, name, number, select_from};
use crate::error::refusal;

/// Each key doubles the sets.
const MAX_CUBE: usize = 12;

pub(super) fn fetch_as_limit(query: &mut Query) -> Result<()> {
    let Some(Fetch {
        with_ties,
        percent,
        quantity,
    }) = query.fetch.take()
    else {
        return Ok(());
    };
    if with_ties {
        return Err(refusal(
            "FETCH … WITH TIES. Use QUALIFY rank() OVER (ORDER BY …) <= n.",
        ));
    } else if percent {
        return Err(refusal(
            "FETCH … PERCENT. Use TABLESAMPLE, or percent_rank().",
        ));
    }
    let none = LimitClause::LimitOffset {
        limit: None,
        offset: None,
        limit_by: Vec::new(),
    };
    match query.limit_clause.get_or_insert(none) {
        LimitClause::LimitOffset {
            limit: limit @ None,
            ..
        } => *limit = Some(quantity.unwrap_or(number(1))),
        _ => return Err(Error::invalid("a query has LIMIT or FETCH, and not both")),
    }
    Ok(())
}

/// The engine obeys it only for a `SELECT` of bare columns, and passes it over after a `UNION`.
pub(super) fn order_by_all(query: &mut Query) -> Result<()> {
    let Some(order) = &mut query.order_by else {
        return Ok(());
    };
    let options = match &order.kind {
        OrderByKind::All(options) => *options,
        OrderByKind::Expressions(keys) => match &keys[..] {
            [
                OrderByExpr {
                    expr: Expr::Identifier(word),
                    options,
                    ..
                },
            ] if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("all") => *options,
            _ => return Ok(()),
        },
    };
    let mut body = query.body.as_ref();
    let items = loop {
        match body {
            SetExpr::Select(select) => break &select.projection[..],
            SetExpr::Query(inner) => body = &inner.body,
            SetExpr::SetOperation { left, .. } => body = left,
            _ => break &[],
        }
    };
    let is_one_column = |item| {
        matches!(
            item,
            &SelectItem::UnnamedExpr(_) | &SelectItem::ExprWithAlias { .. }
        )
    };
    order.kind = if !items.is_empty() && items.iter().all(is_one_column) {
        let key = |position| OrderByExpr {
            expr: number(position),
            options,
            with_fill: None,
        };
        OrderByKind::Expressions((1..=items.len()).map(key).collect())
    } else if matches!(*query.body, SetExpr::Select(_)) {
        OrderByKind::All(options)
    } else {
        return Err(refusal(
            "ORDER BY ALL after a UNION of * or VALUES. Name the columns.",
        ));
    };
    Ok(())
}

pub(super) fn semi_joins(from: &mut [TableWithJoins]) {
    for join in from.iter_mut().flat_map(|tables| &mut tables.joins) {
        match &join.join_operator {
            JoinOperator::Semi(on) => join.join_operator = JoinOperator::LeftSemi(on.clone()),
            JoinOperator::Anti(on) => join.join_operator = JoinOperator::LeftAnti(on.clone()),
            _ => {}
        }
    }
}

/// Puts each `ASOF JOIN` in brackets with all that is before it, since only a whole table can be
/// [reshaped](crate::reshape).
pub(super) fn nest_asof_joins(tables: &mut TableWithJoins) {
    while let Some(at) = tables.joins.iter().position(|join| join.global) {
        let nested = TableWithJoins {
            relation: tables.relation.clone(),
            joins: tables.joins.drain(..=at).collect(),
        };
        tables.relation = TableFactor::NestedJoin {
            table_with_joins: Box::new(nested),
            alias: None,
        };
    }
}

/// `WITH ROLLUP` and its like, `GROUP BY ()`, and a `ROLLUP` or a `CUBE` of lists.
pub(super) fn grouping_sets(select: &mut Select) -> Result<()> {
    let (keys, modifiers) = match &mut select.group_by {
        GroupByExpr::Expressions(keys, modifiers) => (keys, std::mem::take(modifiers)),
        GroupByExpr::All(modifiers) if modifiers.is_empty() => return Ok(()),
        GroupByExpr::All(_) => return Err(refusal("GROUP BY ALL with a modifier")),
    };
    let each_alone = |keys: &mut Vec<Expr>| keys.drain(..).map(|key| vec![key]).collect();
    match &modifiers[..] {
        [] => {}
        [GroupByWithModifier::Rollup] => *keys = vec![Expr::Rollup(each_alone(keys))],
        [GroupByWithModifier::Cube] => *keys = vec![Expr::Cube(each_alone(keys))],
        [GroupByWithModifier::GroupingSets(sets)] => *keys = vec![sets.clone()],
        _ => {
            return Err(refusal(
                "WITH TOTALS, or two modifiers of GROUP BY. Use ROLLUP.",
            ));
        }
    }
    let has_no_key = |key: &Expr| match key {
        Expr::Tuple(keys) => keys.is_empty(),
        Expr::GroupingSets(sets) => sets[..] == [[]],
        _ => false,
    };
    let has_keys = !keys.is_empty();
    keys.retain(|key| !has_no_key(key));
    // An aggregate in HAVING makes one group of all rows, whatever else the query has.
    if keys.is_empty() && (has_keys || select.having.is_some()) {
        let always = binary(call("count", [number(1)]), BinaryOperator::GtEq, number(0));
        select.having = Some(match select.having.take() {
            Some(having) => binary(having, BinaryOperator::And, always),
            None => always,
        });
    }
    *keys = keys
        .drain(..)
        .flat_map(|key| match key {
            Expr::Tuple(keys) => keys,
            key => vec![key],
        })
        .collect();
    for key in keys.iter_mut() {
        let sets = match key {
            Expr::Rollup(parts) => (0..=parts.len())
                .rev()
                .map(|length| parts[..length].concat())
                .collect(),
            Expr::Cube(parts) if parts.len() > MAX_CUBE => {
                return Err(Error::invalid(format!(
                    "CUBE takes at most {MAX_CUBE} keys"
                )));
            }
            Expr::Cube(parts) => {
                let subset = |bits: usize| {
                    let chosen = parts
                        .iter()
                        .enumerate()
                        .filter(|(index, _)| bits >> index & 1 == 0);
                    chosen.flat_map(|(_, part)| part.clone()).collect()
                };
                (0..1 << parts.len()).map(subset).collect()
            }
            Expr::GroupingSets(sets) => std::mem::take(sets),
            _ => continue,
        };
        *key = Expr::GroupingSets(sets);
        // Within a set, the engine takes a position for a constant.
        if let Expr::GroupingSets(sets) = key {
            for member in sets.iter_mut().flatten() {
                if let Some(item) = at_position(member, &select.projection) {
                    *member = item.clone();
                }
            }
        }
    }
    Ok(())
}

fn at_position<'a>(key: &Expr, items: &'a [SelectItem]) -> Option<&'a Expr> {
    let Expr::Value(value) = key else { return None };
    let Value::Number(position, _) = &value.value else {
        return None;
    };
    match items.get(..position.parse().ok()?)?.last()? {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

/// `TABLESAMPLE` keeps each row with the given chance.
pub(super) fn sample(factor: &mut TableFactor) -> Result<()> {
    let (sample, own_alias) = match factor {
        TableFactor::Table {
            sample: sample @ Some(_),
            alias: own,
            name: table,
            ..
        } => {
            let last = table.0.last().and_then(|part| part.as_ident());
            (
                sample.take(),
                own.take().or(last.map(|last| alias(name(&last.value)))),
            )
        }
        TableFactor::Derived {
            sample: sample @ Some(_),
            alias,
            lateral: false,
            ..
        } => (sample.take(), alias.take()),
        TableFactor::Derived {
            sample: Some(_), ..
        } => return Err(refusal("TABLESAMPLE with LATERAL")),
        _ => return Ok(()),
    };
    let Some(TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) =
        sample
    else {
        return Ok(());
    };
    let percent = percent(*sample).ok_or_else(|| {
        refusal("this form of TABLESAMPLE. Write TABLESAMPLE BERNOULLI (percent), from 0 to 100, with no seed.")
    })?;
    let is_kept = binary(
        call("random", []),
        BinaryOperator::Lt,
        number(percent / 100.0),
    );
    *factor = derived(
        select_from(factor.clone(), |select| select.selection = Some(is_kept))?,
        own_alias,
    );
    Ok(())
}

fn percent(sample: TableSample) -> Option<f64> {
    let TableSample {
        modifier: _,
        name,
        quantity: Some(quantity),
        seed: None,
        bucket: None,
        offset: None,
    } = sample
    else {
        return None;
    };
    let is_percent = quantity
        .unit
        .map_or(name.is_some(), |unit| unit == TableSampleUnit::Percent);
    let percent = quantity.value.to_string().parse().ok()?;
    (is_percent && (0.0..=100.0).contains(&percent)).then_some(percent)
}
