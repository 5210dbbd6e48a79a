//! What the metadata knows of the rows in a manifest or a file, for a filter to judge.

use std::collections::HashMap;

use lakehead_connector::{Statistics, Value, Zone};
use lakehead_formats::avro::Datum;
use lakehead_table::partitioning::Transform;

use crate::schema::Field;
use crate::spec::Level;
use crate::transform::{may_contain, of_source};
use crate::values::Primitive;

/// The id and the type of each column that is not nested, by its name.
pub(crate) type Sources = HashMap<String, (i32, Primitive)>;

pub(crate) fn sources(columns: &[Field]) -> Sources {
    columns
        .iter()
        .filter_map(|column| Some((column.name.clone(), (column.id, column.primitive()?))))
        .collect()
}

/// A file's counts and bounds. Each is a map from the ids of its columns.
#[derive(Clone, Copy)]
pub(crate) struct Metrics<'a> {
    pub(crate) rows: u64,
    pub(crate) nulls: Datum<'a>,
    pub(crate) nans: Datum<'a>,
    pub(crate) lower: Datum<'a>,
    pub(crate) upper: Datum<'a>,
}

impl Metrics<'_> {
    pub(crate) fn of(&self, id: i32, kind: Primitive) -> Statistics {
        let find = |map| {
            Datum::pairs(map)
                .find(|(key, _)| key.integer() == Some(id))
                .map(|(_, value)| value)
        };
        // Some writers order these as signed numbers.
        let bound = |map| {
            find(map)?
                .bytes()
                .filter(|_| kind != Primitive::Uuid)
                .and_then(|bytes| kind.of_bytes(bytes))
        };
        let count = |map| find(map)?.integer::<u64>();
        let (mut known, nulls) = (
            Statistics::between(bound(self.lower).into(), bound(self.upper).into()),
            count(self.nulls),
        );
        (known.may_hold_null, known.may_hold_value) = (nulls != Some(0), nulls != Some(self.rows));
        known.may_hold_nan = count(self.nans) != Some(0);
        known
    }
}

pub(crate) struct Known<'a> {
    pub(crate) sources: &'a Sources,
    pub(crate) levels: &'a [Level],
    /// The values of each level.
    pub(crate) partitions: &'a [Statistics],
    pub(crate) metrics: Option<Metrics<'a>>,
}

impl Known<'_> {
    /// The levels that are made from the column with this id.
    fn derived(&self, id: i32) -> impl Iterator<Item = (Transform, &Statistics)> {
        let levels = self.levels.iter().zip(self.partitions);
        levels
            .filter(move |(level, _)| level.source == Some(id))
            .filter_map(|(level, known)| Some((level.transform?, known)))
    }
}

impl Zone for Known<'_> {
    fn statistics(&self, column: &str) -> Statistics {
        let Some(&(id, kind)) = self.sources.get(column) else {
            return Statistics::default();
        };
        let derived = self
            .derived(id)
            .map(|(transform, known)| of_source(transform, known, kind));
        derived
            .chain(self.metrics.map(|metrics| metrics.of(id, kind)))
            .reduce(both)
            .unwrap_or_default()
    }

    fn may_contain(&self, column: &str, value: &Value) -> bool {
        self.sources.get(column).is_none_or(|&(id, kind)| {
            self.derived(id)
                .all(|(transform, known)| may_contain(transform, known, kind, value))
        })
    }
}

/// All that two accounts of the same rows say.
fn both(mut one: Statistics, other: Statistics) -> Statistics {
    let is_nan = |value: &Value| matches!(value, Value::Float(float) if float.is_nan());
    if !is_nan(&other.min) && !is_nan(&other.max) {
        if one
            .min
            .compare(&other.min)
            .map_or(one.min.is_null(), |order| order.is_lt())
        {
            one.min = other.min;
        }
        if one
            .max
            .compare(&other.max)
            .map_or(one.max.is_null(), |order| order.is_gt())
            && !is_nan(&one.max)
        {
            one.max = other.max;
        }
    }
    one.may_hold_null &= other.may_hold_null;
    one.may_hold_value &= other.may_hold_value;
    one.may_hold_nan &= other.may_hold_nan;
    one
}
