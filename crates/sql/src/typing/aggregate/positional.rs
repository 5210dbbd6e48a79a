//! `first_value`, `last_value`, `nth_value`, `lag` and `lead`, in the forms that the engine gets
//! wrong or lacks: with `IGNORE NULLS`, and with an offset or a default that differs by row.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Expr, PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl, lit,
};

use crate::error::invalid;
use crate::typing::cast::implicit;
use crate::typing::operand::Operand;
use crate::typing::time::zone::Zone;
use crate::typing::unify::as_values;

/// Where it counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Origin {
    FrameStart,
    FrameEnd,
    RowForwards,
    RowBackwards,
}

/// Its arguments are the value, how far to count, and what to give if no row is there.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Positional {
    name: String,
    origin: Origin,
    signature: Signature,
}

impl Positional {
    /// The function to call in place of `name`, with its arguments, unless the engine's will do.
    pub(super) fn replacing(
        name: &str,
        arguments: Vec<Operand>,
        skips_nulls: bool,
        zone: &Zone,
    ) -> Result<Option<(WindowUDF, Vec<Expr>)>> {
        let origin = match name {
            "first_value" | "nth_value" => Origin::FrameStart,
            "last_value" => Origin::FrameEnd,
            "lead" => Origin::RowForwards,
            "lag" => Origin::RowBackwards,
            _ => return Ok(None),
        };
        let is_plain = match &arguments[..] {
            [_] => true,
            [_, count] => {
                name != "nth_value"
                    && matches!(
                        count.expr.as_literal(),
                        Some(ScalarValue::Int64(Some(1..=1_000_000)))
                    )
            }
            _ => false,
        };
        let mut arguments = arguments.into_iter();
        let Some(value) = arguments.next().filter(|_| skips_nulls || !is_plain) else {
            return Ok(None);
        };
        let count = arguments
            .next()
            .map(|count| implicit(count, &DataType::Int64, zone));
        let default = arguments
            .next()
            .unwrap_or(Operand::literal(ScalarValue::Null));
        let [value, default] = as_values([value, default], zone)?;
        let function = Self {
            name: name.to_owned(),
            origin,
            signature: Signature::any(3, Volatility::Immutable),
        };
        let count = count.transpose()?.unwrap_or(lit(1_i64));
        Ok(Some((
            function.into(),
            vec![value.expr, count, default.expr],
        )))
    }
}

impl WindowUDFImpl for Positional {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, call: WindowUDFFieldArgs<'_>) -> Result<FieldRef> {
        let data_type = call.input_fields()[0].data_type().clone();
        Ok(Arc::new(Field::new(call.name(), data_type, true)))
    }

    fn partition_evaluator(
        &self,
        call: PartitionEvaluatorArgs<'_>,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Counter {
            origin: self.origin,
            skips_nulls: call.ignore_nulls(),
            counted: None,
            row: 0,
        }))
    }
}

/// It is given one whole partition.
#[derive(Debug)]
struct Counter {
    origin: Origin,
    skips_nulls: bool,
    /// The rows that count.
    counted: Option<Vec<usize>>,
    /// The row whose frame comes next.
    row: usize,
}

impl Counter {
    /// The row whose value `row` gets.
    fn find(
        &mut self,
        values: &ArrayRef,
        row: usize,
        frame: &Range<usize>,
        count: i64,
    ) -> Option<usize> {
        let counted = self.counted.get_or_insert_with(|| {
            match values.logical_nulls().filter(|_| self.skips_nulls) {
                Some(nulls) => nulls.valid_indices().collect(),
                None => (0..values.len()).collect(),
            }
        });
        let from = |start: usize| counted.partition_point(|&counted| counted < start);
        let (rows, is_forwards) = match (self.origin, count > 0) {
            _ if count == 0 => return Some(row),
            (Origin::FrameStart, is_positive) => (from(frame.start)..from(frame.end), is_positive),
            (Origin::FrameEnd, _) => (from(frame.start)..from(frame.end), false),
            (Origin::RowForwards, true) | (Origin::RowBackwards, false) => {
                (from(row + 1)..counted.len(), true)
            }
            _ => (0..from(row), false),
        };
        let (mut rows, skipped) = (counted.get(rows)?.iter(), count.unsigned_abs() as usize - 1);
        if is_forwards {
            rows.nth(skipped)
        } else {
            rows.nth_back(skipped)
        }
        .copied()
    }
}

impl PartitionEvaluator for Counter {
    fn uses_window_frame(&self) -> bool {
        matches!(self.origin, Origin::FrameStart | Origin::FrameEnd)
    }

    fn evaluate(&mut self, arguments: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        let (values, counts, row) = (
            &arguments[0],
            arguments[1].as_primitive::<Int64Type>(),
            self.row,
        );
        self.row += 1;
        let count = counts.is_valid(row).then(|| counts.value(row));
        if count == Some(0) {
            return Err(invalid("nth_value counts from 1"));
        }
        match count.and_then(|count| self.find(values, row, frame, count)) {
            Some(found) => ScalarValue::try_from_array(values, found),
            None => ScalarValue::try_from(values.data_type()),
        }
    }

    fn evaluate_all(&mut self, arguments: &[ArrayRef], _: usize) -> Result<ArrayRef> {
        let (values, counts) = (&arguments[0], arguments[1].as_primitive::<Int64Type>());
        let null = arrow::array::new_null_array(values.data_type(), 1);
        let places = counts.iter().enumerate().map(|(row, count)| match count {
            Some(count) => self
                .find(values, row, &(0..0), count)
                .map_or((1, row), |found| (0, found)),
            None => (2, 0),
        });
        Ok(interleave(
            &[values, &arguments[2], &null],
            &places.collect::<Vec<_>>(),
        )?)
    }
}
