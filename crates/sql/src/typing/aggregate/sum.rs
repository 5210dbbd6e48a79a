//! The sum of integers or decimals, in 38 digits or not at all.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, prep_null_mask_filter};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF,
    Signature, Volatility,
};
use datafusion::physical_expr::NullState;

use crate::error::invalid;

const DIGITS: u8 = 38;

/// It takes `BIGINT` or a decimal.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct ExactSum(Signature);

impl ExactSum {
    pub(super) fn function() -> Arc<AggregateUDF> {
        Arc::new(Self(Signature::any(1, Volatility::Immutable)).into())
    }
}

impl AggregateUDFImpl for ExactSum {
    fn name(&self) -> &str {
        "sum"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(match arguments {
            [DataType::Decimal128(_, scale)] => DataType::Decimal128(DIGITS, *scale),
            _ => DataType::Decimal128(DIGITS, 0),
        })
    }

    fn accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total {
            sum: 0,
            count: 0,
            returns: call.return_type().clone(),
        }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs<'_>) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Totals {
            sums: Vec::new(),
            seen: NullState::new(),
            returns: call.return_type().clone(),
        }))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

fn overflow() -> DataFusionError {
    invalid(format!(
        "overflow: a sum has over {DIGITS} digits. Cast its values to DOUBLE."
    ))
}

fn checked(sums: Decimal128Array, returns: &DataType) -> Result<ArrayRef> {
    sums.validate_decimal_precision(DIGITS)
        .map_err(|_| overflow())?;
    Ok(Arc::new(sums.with_data_type(returns.clone())))
}

#[derive(Debug)]
struct Total {
    sum: i128,
    count: usize,
    returns: DataType,
}

fn sum_of(values: &ArrayRef) -> Result<i128> {
    match values.as_primitive_opt::<Int64Type>() {
        Some(integers) if integers.null_count() == 0 => Ok(integers
            .values()
            .iter()
            .map(|&value| i128::from(value))
            .sum()),
        Some(integers) => Ok(integers.iter().flatten().map(i128::from).sum()),
        None => {
            let sum = arrow::compute::sum_checked(values.as_primitive::<Decimal128Type>());
            Ok(sum.map_err(|_| overflow())?.unwrap_or(0))
        }
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count += values[0].len() - values[0].null_count();
        self.sum = self
            .sum
            .checked_add(sum_of(&values[0])?)
            .ok_or_else(overflow)?;
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count -= values[0].len() - values[0].null_count();
        self.sum = self
            .sum
            .checked_sub(sum_of(&values[0])?)
            .ok_or_else(overflow)?;
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if self.sum.unsigned_abs() >= 10_u128.pow(DIGITS.into()) {
            return Err(overflow());
        }
        ScalarValue::new_primitive::<Decimal128Type>(
            (self.count > 0).then_some(self.sum),
            &self.returns,
        )
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

struct Totals {
    sums: Vec<i128>,
    seen: NullState,
    returns: DataType,
}

impl Totals {
    fn add<T>(
        &mut self,
        values: &ArrayRef,
        groups: &[usize],
        filter: Option<&BooleanArray>,
    ) -> Result<()>
    where
        T: ArrowPrimitiveType<Native: Into<i128>> + Send,
    {
        let (sums, mut has_wrapped) = (&mut self.sums[..], false);
        self.seen.accumulate(
            groups,
            values.as_primitive::<T>(),
            filter,
            sums.len(),
            |group, value| {
                let (sum, wraps) = sums[group].overflowing_add(value.into());
                sums[group] = sum;
                has_wrapped |= wraps;
            },
        );
        if has_wrapped { Err(overflow()) } else { Ok(()) }
    }
}

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.sums.resize(group_count, 0);
        match values[0].data_type() {
            DataType::Int64 => self.add::<Int64Type>(&values[0], groups, filter),
            _ => self.add::<Decimal128Type>(&values[0], groups, filter),
        }
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.update_batch(states, groups, None, group_count)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let sums = Decimal128Array::new(
            emit.take_needed(&mut self.sums).into(),
            self.seen.build(emit),
        );
        checked(sums, &self.returns)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let sums = Decimal128Array::new(
            emit.take_needed(&mut self.sums).into(),
            self.seen.build(emit),
        );
        Ok(vec![Arc::new(sums.with_data_type(self.returns.clone()))])
    }

    /// Each row as a sum of its own, for when grouping has proved to gain nothing.
    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let decimals = match values[0].data_type() {
            DataType::Int64 => cast(&values[0], &self.returns)?,
            _ => Arc::clone(&values[0]),
        };
        let (_, digits, nulls) = decimals
            .as_primitive::<Decimal128Type>()
            .clone()
            .into_parts();
        let kept = filter.map(|filter| match filter.null_count() {
            0 => NullBuffer::new(filter.values().clone()),
            _ => NullBuffer::new(prep_null_mask_filter(filter).values().clone()),
        });
        let sums = Decimal128Array::new(digits, NullBuffer::union(nulls.as_ref(), kept.as_ref()));
        Ok(vec![Arc::new(sums.with_data_type(self.returns.clone()))])
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<i128>() + self.seen.size()
    }
}
