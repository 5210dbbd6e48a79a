//! An aggregate over a frame that rows leave.
//!
//! The engine subtracts a row that leaves. With floats that undoes nothing: a NaN stays for good,
//! and a large number takes the small ones with it. Many aggregates it cannot subtract from at all.
//! Here a result is only ever made from the rows that are in the frame.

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
pub(super) struct Moving(Arc<AggregateUDF>);

impl Moving {
    pub(super) fn over(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
        let has_small_state = SMALL_STATES
            .iter()
            .any(|start| function.name().starts_with(start));
        match has_small_state && !function.inner().is::<ExactSum>() {
            true => Arc::new(Self(function).into()),
            false => function,
        }
    }
}

impl AggregateUDFImpl for Moving {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn default_value(&self, returns: &DataType) -> Result<ScalarValue> {
        self.0.default_value(returns)
    }

    /// A frame that runs to the end is turned around, and then loses no row.
    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(call)
    }

    fn create_sliding_accumulator(
        &self,
        call: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn Accumulator>> {
        let (function, schema, name) = (
            Arc::clone(&self.0),
            call.schema.clone(),
            call.name.to_owned(),
        );
        let (returns, exprs, fields) = (
            call.return_field,
            call.exprs.to_vec(),
            call.expr_fields.to_vec(),
        );
        let start = move || {
            function.accumulator(AccumulatorArgs {
                return_field: Arc::clone(&returns),
                schema: &schema,
                ignore_nulls: false,
                order_bys: &[],
                is_reversed: false,
                name: &name,
                is_distinct: false,
                exprs: &exprs,
                expr_fields: &fields,
            })
        };
        Ok(Box::new(Frame {
            newer_total: start()?,
            start: Box::new(start),
            older: Vec::new(),
            newer: Vec::new(),
        }))
    }
}

/// A queue made of two stacks, so that each row is aggregated twice, however wide the frame is.
struct Frame {
    start: Box<dyn Fn() -> Result<Box<dyn Accumulator>> + Send + Sync>,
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
