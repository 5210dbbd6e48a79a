//! Random questions that the table's own values make interesting.

use arrow::datatypes::Schema;
use fastrand::Rng;
use lakehead_connector::{Comparison, Predicate, Row, Value};

pub(crate) struct Questions<'a> {
    pub(crate) rng: &'a mut Rng,
    pub(crate) schema: &'a Schema,
    pub(crate) rows: &'a [Row],
}

impl Questions<'_> {
    /// Any of the columns, perhaps none, in any order.
    pub(crate) fn columns(&mut self) -> Vec<usize> {
        let mut columns: Vec<_> = (0..self.schema.fields().len()).collect();
        self.rng.shuffle(&mut columns);
        columns.truncate(self.rng.usize(..=columns.len()));
        columns
    }

    pub(crate) fn predicate(&mut self, depth: usize) -> Predicate {
        match self.rng.u8(..10) {
            0 if depth > 0 => {
                Predicate::And(vec![self.predicate(depth - 1), self.predicate(depth - 1)])
            }
            1 | 2 if depth > 0 => {
                Predicate::Or(vec![self.predicate(depth - 1), self.predicate(depth - 1)])
            }
            3 | 4 if depth > 0 => !self.predicate(depth - 1),
            _ => self.leaf(),
        }
    }

    fn leaf(&mut self) -> Predicate {
        let Some(column) = self.rng.choice(0..self.schema.fields().len()) else {
            return Predicate::And(Vec::new());
        };
        let field = self.schema.field(column);
        let name = field.name().clone();
        if field.data_type().is_nested() || field.data_type().is_null() {
            return Predicate::IsNull(name);
        }
        match (self.rng.u8(..8), self.value(column)) {
            (0, _) => Predicate::IsNull(name),
            (1, first) => Predicate::In(name, vec![first, self.value(column), self.value(column)]),
            (2, Value::Text(text)) => {
                let length = self.rng.usize(..=text.chars().count());
                Predicate::StartsWith(name, text.chars().take(length).collect())
            }
            (3, value) => Predicate::Compare(name, Comparison::Eq, value),
            (_, value) => Predicate::Compare(
                name,
                Comparison::ALL[self.rng.usize(..Comparison::ALL.len())],
                value,
            ),
        }
    }

    /// One of a column's values, or a neighbour that it may lack.
    fn value(&mut self, column: usize) -> Value {
        let value = self
            .rng
            .choice(self.rows)
            .map_or(Value::Null, |row| row.0[column].clone());
        match (self.rng.u8(..4), value) {
            (0, Value::Int(number)) => Value::Int(number - number.signum()),
            (0, Value::Float(number)) => Value::Float(-number),
            (0, Value::Text(text)) => Value::Text(text + "~"),
            (_, value) => value,
        }
    }
}
