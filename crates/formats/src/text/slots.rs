//! Builds a column of values of one width. Unlike in Arrow's builders, a value that is not null costs one store.

use std::mem::replace;

use arrow::array::NullBufferBuilder;
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;

pub(super) struct Slots<T> {
    values: Vec<T>,
    /// It reaches to the last null.
    nulls: NullBufferBuilder,
}

impl<T: ArrowNativeType> Slots<T> {
    pub(super) fn new() -> Self {
        Self {
            values: Vec::new(),
            nulls: NullBufferBuilder::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, value: Option<T>) {
        match value {
            Some(value) => self.values.push(value),
            None => self.push_null(),
        }
    }

    #[inline(never)]
    fn push_null(&mut self) {
        self.catch_up();
        self.nulls.append_null();
        self.values.push(T::default());
    }

    fn catch_up(&mut self) {
        self.nulls
            .append_n_non_nulls(self.values.len() - self.nulls.len());
    }

    /// The values and the nulls since the last call. A null's value is zero.
    pub(super) fn finish(&mut self) -> (ScalarBuffer<T>, Option<NullBuffer>) {
        self.catch_up();
        let next = Vec::with_capacity(self.values.len());
        (replace(&mut self.values, next).into(), self.nulls.finish())
    }
}
