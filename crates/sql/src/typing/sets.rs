//! `VALUES`, `UNION`, `INTERSECT` and `EXCEPT`, in which each column gets one type.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::{Column, DFSchema, NullEquality, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Distinct, Expr, Join, LogicalPlan, LogicalPlanBuilder, Operator, Projection, Union, Values,
    binary_expr,
};

use super::Typer;
use super::operand::Operand;
use super::plan::numbered;
use super::time::zone::Zone;
use super::unify::as_values;
use crate::expressions::columns_of;

pub(super) fn values(Values { schema, values }: Values, zone: &Zone) -> Result<LogicalPlan> {
    let nothing = DFSchema::empty();
    let typer = Typer::new(&nothing, zone);
    // The engine has chosen a type already. A cast is its, unless that of a null: any other that
    // was written is a function by now.
    let as_written = |cell| match cell {
        Expr::Cast(cast) if cast.expr.as_literal() != Some(&ScalarValue::Null) => *cast.expr,
        Expr::Literal(value, _) if value.is_null() => Expr::Literal(ScalarValue::Null, None),
        other => other,
    };
    let typed = |row: Vec<Expr>| {
        let cells = row
            .into_iter()
            .map(|cell| typer.operand(typer.tree(as_written(cell))?));
        cells.collect::<Result<Vec<_>>>()
    };
    let rows = aligned(values.into_iter().map(typed).collect::<Result<_>>()?, zone)?;
    let fields = schema.fields().iter().zip(&rows[0]);
    let fields = fields.map(|(field, cell)| Field::new(field.name(), cell.data_type.clone(), true));
    let schema = Arc::new(DFSchema::from_unqualified_fields(
        fields.collect(),
        Default::default(),
    )?);
    let values = rows
        .into_iter()
        .map(|row| row.into_iter().map(|cell| cell.expr).collect());
    Ok(LogicalPlan::Values(Values {
        schema,
        values: values.collect(),
    }))
}

/// The same rows, with one type for each column.
fn aligned(rows: Vec<Vec<Operand>>, zone: &Zone) -> Result<Vec<Vec<Operand>>> {
    let mut result = vec![Vec::new(); rows.len()];
    let width = rows.first().map_or(0, Vec::len);
    let mut rows: Vec<_> = rows.into_iter().map(Vec::into_iter).collect();
    for _ in 0..width {
        let column: Vec<_> = rows.iter_mut().filter_map(Iterator::next).collect();
        let column: Vec<_> = as_values(column, zone)?;
        result
            .iter_mut()
            .zip(column)
            .for_each(|(row, cell)| row.push(cell));
    }
    Ok(result)
}

/// Each input with the columns that `names` gives for it, and one type for each.
fn aligned_inputs(
    inputs: Vec<Arc<LogicalPlan>>,
    names: impl Fn(&LogicalPlan) -> Vec<Column>,
    zone: &Zone,
) -> Result<Vec<Arc<LogicalPlan>>> {
    // A literal counts as one, so a projection is looked into.
    let parts = |input: &Arc<LogicalPlan>| match input.as_ref() {
        LogicalPlan::Projection(projection) => {
            let exprs = projection.expr.iter().map(|expr| expr.clone().unalias());
            (exprs.collect::<Vec<_>>(), Arc::clone(&projection.input))
        }
        _ => (columns_of(input), Arc::clone(input)),
    };
    let (rows, sources): (Vec<_>, Vec<_>) = inputs.iter().map(parts).unzip();
    let rows = rows.into_iter().zip(&sources);
    let rows = rows.map(|(exprs, source)| Typer::new(source.schema(), zone).operands(exprs));
    let rows = aligned(rows.collect::<Result<_>>()?, zone)?;
    let project = |((row, source), input): ((Vec<Operand>, _), Arc<LogicalPlan>)| {
        let types = input
            .schema()
            .fields()
            .iter()
            .map(|field| field.data_type());
        if types.eq(row.iter().map(|cell| &cell.data_type))
            && names(&input) == input.schema().columns()
        {
            return Ok(input);
        }
        let named = row.into_iter().zip(names(&input));
        let named = named.map(|(cell, name)| cell.expr.alias_qualified(name.relation, name.name));
        Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(
            named.collect(),
            source,
        )?)))
    };
    rows.into_iter()
        .zip(sources)
        .zip(inputs)
        .map(project)
        .collect()
}

pub(super) fn union(union: Union, zone: &Zone) -> Result<LogicalPlan> {
    let inputs = aligned_inputs(union.inputs, |_| union.schema.columns(), zone)?;
    let fields = union.schema.iter().zip(inputs[0].schema().fields());
    let fields = fields.map(|((table, named), typed)| {
        (
            table.cloned(),
            Arc::new(Field::new(named.name(), typed.data_type().clone(), true)),
        )
    });
    let schema = Arc::new(DFSchema::new_with_metadata(
        fields.collect(),
        Default::default(),
    )?);
    Ok(LogicalPlan::Union(Union { inputs, schema }))
}

/// Whether a join stands for `INTERSECT` or `EXCEPT`.
pub(super) fn is_set_operation(join: &Join) -> bool {
    join.null_equality == NullEquality::NullEqualsNull
}

/// With `ALL`, the engine lets one row on the right match all its copies on the left. So the copies
/// are numbered, and each matches only the one of its number.
pub(super) fn intersect_or_except(join: Join, zone: &Zone) -> Result<LogicalPlan> {
    let keeps_copies = !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_)));
    let kept = join.left.schema().columns();
    let sides = aligned_inputs(
        vec![join.left, join.right],
        |side| side.schema().columns(),
        zone,
    )?;
    let side = |index: usize, table: &str| {
        let mut side = Arc::unwrap_or_clone(Arc::clone(&sides[index]));
        if keeps_copies {
            let columns = columns_of(&side).into_iter();
            side = numbered(side, columns.collect(), Vec::new(), "copy number", zone)?;
        }
        LogicalPlanBuilder::from(side).alias(table)?.build()
    };
    let (left, right) = (side(0, "left")?, side(1, "right")?);
    let both = left.schema().join(right.schema())?;
    let pairs = left
        .schema()
        .columns()
        .into_iter()
        .zip(right.schema().columns());
    let same = pairs.map(|(left, right)| {
        let same = binary_expr(left.into(), Operator::IsNotDistinctFrom, right.into());
        Typer::new(&both, zone).node(same)
    });
    let same = same.collect::<Result<Vec<_>>>()?;
    let named = left.schema().columns().into_iter().zip(kept);
    let named =
        named.map(|(column, name)| Expr::from(column).alias_qualified(name.relation, name.name));
    let named: Vec<_> = named.collect();
    LogicalPlanBuilder::from(left)
        .join_on(right, join.join_type, same)?
        .project(named)?
        .build()
}
