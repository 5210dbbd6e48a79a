//! An aggregate over a frame that rows leave.
//!
//! The engine subtracts a row that leaves. With floats that undoes nothing: a NaN stays for good,
//! and a large number takes the small ones with it. Many aggregates it cannot subtract from at all.
//! Here a result is only ever made from the rows that are in the frame.
//!
//! It also takes a running or moving `count`, `min` or `max` for sorted, wherever the nulls are and
//! whichever way the values go, and leaves out a sort by it. Here none is said to be sorted.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ReversedUDAF, Signature,
};

use super::sum::ExactSum;

/// The aggregates whose state is a few numbers, and their families by the start of the name.
const SMALL_STATES: [&str; 9] = [
    "avg", "bit_", "bool_", "corr", "covar", "regr_", "stddev", "sum", "var",
];

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Moving {
    function: Arc<AggregateUDF>,
    leaving: Leaving,
}

/// How a row leaves the frame.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Leaving {
    /// The function takes it out, and does so exactly.
    TakenOut,
    /// The states of the other rows are merged.
    Merged,
    /// The other rows are aggregated again, since states cannot stand in for them.
    Anew,
}

impl Moving {
    pub(super) fn over(function: Arc<AggregateUDF>, is_distinct: bool) -> Arc<AggregateUDF> {
        let name = function.name();
        let is_among = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        let leaving = if ["count", "max", "min"].contains(&name) {
            Leaving::TakenOut
        } else if is_distinct || is_among(&["any_value", "approx_", "string_agg"]) {
            Leaving::Anew
        } else if is_among(&SMALL_STATES) && !function.inner().is::<ExactSum>() {
            Leaving::Merged
        } else {
            return function;
        };
        Arc::new(Self { function, leaving }.into())
    }
}

impl AggregateUDFImpl for Moving {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.function.return_type(arguments)
    }

    fn is_nullable(&self) -> bool {
        self.function.is_nullable()
    }

    fn default_value(&self, returns: &DataType) -> Result<ScalarValue> {
        self.function.default_value(returns)
    }

    /// A frame that runs to the end is turned around, and then loses no row.
    fn reverse_expr(&self) -> ReversedUDAF {
        match self.leaving {
            Leaving::Anew => ReversedUDAF::NotSupported,
            Leaving::TakenOut | Leaving::Merged => ReversedUDAF::Identical,
        }
    }

    fn accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(call)
    }

    fn create_sliding_accumulator(
        &self,
        call: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn Accumulator>> {
        if self.leaving == Leaving::TakenOut {
            return self.function.create_sliding_accumulator(call);
        }
        let (function, schema, name) = (
            Arc::clone(&self.function),
            call.schema.clone(),
            call.name.to_owned(),
        );
        let (returns, exprs, fields) = (
            call.return_field,
            call.exprs.to_vec(),
            call.expr_fields.to_vec(),
        );
        let is_distinct = call.is_distinct;
        let start = move || {
            function.accumulator(AccumulatorArgs {
                return_field: Arc::clone(&returns),
                schema: &schema,
                ignore_nulls: false,
                order_bys: &[],
                is_reversed: false,
                name: &name,
                is_distinct,
                exprs: &exprs,
                expr_fields: &fields,
            })
        };
        if self.leaving == Leaving::Anew {
            return Ok(Box::new(Anew {
                start: Box::new(start),
                rows: VecDeque::new(),
            }));
        }
        Ok(Box::new(Frame {
            newer_total: start()?,
            start: Box::new(start),
            older: Vec::new(),
            newer: Vec::new(),
        }))
    }
}

type Start = Box<dyn Fn() -> Result<Box<dyn Accumulator>> + Send + Sync>;

/// Keeps the arguments of each row in the frame.
struct Anew {
    start: Start,
    rows: VecDeque<Vec<ArrayRef>>,
}

impl Accumulator for Anew {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let row = |row| values.iter().map(|values| values.slice(row, 1)).collect();
        self.rows.extend((0..values[0].len()).map(row));
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.rows.drain(..values[0].len().min(self.rows.len()));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut total = (self.start)()?;
        self.rows
            .iter()
            .try_for_each(|row| total.update_batch(row))?;
        total.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        datafusion::common::internal_err!("a frame is never merged")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.rows.len() * size_of::<Vec<ArrayRef>>()
    }
}

impl fmt::Debug for Anew {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Anew")
    }
}

/// A queue made of two stacks, so that each row is aggregated twice, however wide the frame is.
struct Frame {
    start: Start,
    /// For each older row, the oldest last, the state of it and of the older rows that follow it.
    older: Vec<Vec<ArrayRef>>,
    /// The arguments of the newer rows, in batches.
    newer: Vec<Vec<ArrayRef>>,
    newer_total: Box<dyn Accumulator>,
}

fn state_of(total: &mut dyn Accumulator) -> Result<Vec<ArrayRef>> {
    total.state()?.iter().map(ScalarValue::to_array).collect()
}

impl Frame {
    fn make_all_older(&mut self) -> Result<()> {
        let mut total = (self.start)()?;
        for batch in self.newer.drain(..).rev() {
            for row in (0..batch[0].len()).rev() {
                let arguments: Vec<_> = batch.iter().map(|values| values.slice(row, 1)).collect();
                total.update_batch(&arguments)?;
                self.older.push(state_of(total.as_mut())?);
            }
        }
        self.newer_total = (self.start)()?;
        Ok(())
    }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.newer.push(values.to_vec());
        self.newer_total.update_batch(values)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in 0..values[0].len() {
            if self.older.is_empty() {
                self.make_all_older()?;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let Some(older) = self.older.last() else {
            return self.newer_total.evaluate();
        };
        let mut total = (self.start)()?;
        total.merge_batch(older)?;
        total.merge_batch(&state_of(self.newer_total.as_mut())?)?;
        total.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        datafusion::common::internal_err!("a frame is never merged")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.older.len() + self.newer.len()) * self.newer_total.size()
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Frame")
    }
}
