//! Partition specs, and the places that their values have among the table layer's.

use std::collections::{BTreeMap, BTreeSet};

use arrow::temporal_conversions::date32_to_datetime;
use chrono::NaiveDate;
use lakehead_connector::Value;
use lakehead_table::Values;
use lakehead_table::partitioning::Transform;

use crate::metadata::{PartitionField, TableMetadata};
use crate::schema::Field;
use crate::transform;
use crate::values::Primitive;

/// The id of a spec's first field, where version 1 gives none.
pub(crate) const FIRST_FIELD: i32 = 1000;

/// The levels of each partition spec, by its id.
pub(crate) type Specs = BTreeMap<i32, Vec<Level>>;

/// A field of a partition spec.
#[derive(Clone)]
pub(crate) struct Level {
    pub(crate) id: i32,
    pub(crate) name: String,
    /// The id of its column.
    pub(crate) source: Option<i32>,
    /// Any other tells nothing.
    pub(crate) transform: Option<Transform>,
    pub(crate) is_void: bool,
    /// The type of its values, if they tell anything.
    pub(crate) result: Option<Primitive>,
    /// That of its column.
    pub(crate) source_type: Option<Primitive>,
}

impl Level {
    pub(crate) fn all(table: &TableMetadata) -> Specs {
        let levels = |fields: &[PartitionField]| {
            let levels = fields.iter().zip(FIRST_FIELD..).map(|(field, id)| {
                let (source_type, transform) = (
                    field.source_id.and_then(|id| table.field(id)?.primitive()),
                    transform::named(&field.transform),
                );
                Self {
                    id: field.field_id.unwrap_or(id),
                    name: field.name.clone(),
                    source: field.source_id,
                    transform,
                    is_void: field.transform == transform::VOID,
                    result: transform
                        .zip(source_type)
                        .map(|(transform, source)| transform::result(transform, source)),
                    source_type,
                }
            });
            levels.collect()
        };
        table
            .partition_specs
            .iter()
            .map(|spec| (spec.spec_id, levels(&spec.fields)))
            .collect()
    }

    /// The id of the column whose values it has as they are.
    pub(crate) fn identity(&self) -> Option<i32> {
        self.source
            .filter(|_| self.transform == Some(Transform::Identity))
    }
}

/// The columns that every spec has as they are, and whose values have one spelling as text. Others prune by their bounds.
pub(crate) fn partition_columns<'a>(specs: &Specs, columns: &'a [Field]) -> Vec<&'a Field> {
    use Primitive::*;
    let is_key = |column: &&Field| {
        matches!(
            column.primitive(),
            Some(Boolean | Int | Long | Date | String)
        ) && specs.values().all(|levels| {
            levels
                .iter()
                .any(|level| level.identity() == Some(column.id))
        })
    };
    let mut seen = BTreeSet::new();
    let ids = specs
        .values()
        .flatten()
        .filter_map(Level::identity)
        .filter(|&id| seen.insert(id));
    ids.filter_map(|id| columns.iter().find(|column| column.id == id))
        .filter(is_key)
        .collect()
}

/// Where a spec's values are among a file's [`Values`].
pub(crate) struct Slots {
    /// How many partition columns the table has.
    keys: usize,
    /// What follows their values. It is the spec's id, unless that is the first and hides nothing.
    pub(crate) mark: Option<String>,
    /// The place of each level, and the type of its values, if those tell anything.
    pub(crate) places: Vec<Option<(usize, Primitive)>>,
}

impl Slots {
    /// Those of each spec, in a table whose partition columns have the ids `keys`.
    pub(crate) fn all(specs: &Specs, keys: &[i32]) -> BTreeMap<i32, Self> {
        let slots = |(index, (&id, levels)): (usize, (&i32, &Vec<Level>))| {
            let mut last = keys.len();
            let mut place = |level: &Level| {
                let (kind, key) = (
                    level.result?,
                    keys.iter().position(|&key| Some(key) == level.identity()),
                );
                last += usize::from(key.is_none());
                Some((key.unwrap_or(last), kind))
            };
            let places = levels.iter().map(&mut place).collect();
            (
                id,
                Self {
                    keys: keys.len(),
                    mark: (index > 0 || last > keys.len()).then(|| id.to_string()),
                    places,
                },
            )
        };
        specs.iter().enumerate().map(slots).collect()
    }

    /// The values of a file that has this value at each level.
    pub(crate) fn spell(&self, partition: &[Option<Value>]) -> Values {
        let mut values = vec![None; self.keys];
        values.extend(self.mark.clone().map(Some));
        for (place, value) in self.places.iter().zip(partition) {
            match place.zip(value.as_ref()) {
                Some(((key, kind), value)) if key < self.keys => {
                    values[key] = spell_key(kind, value)
                }
                Some(((_, kind), value)) => values.push(kind.to_hidden(value)),
                None => {}
            }
        }
        values
    }

    /// The value at each level, if `values` are those of one of its partitions.
    pub(crate) fn parse(&self, values: &Values) -> Option<Vec<Value>> {
        let value = |place: &Option<(usize, Primitive)>| {
            let Some((place, kind)) = *place else {
                return Some(Value::Null);
            };
            match values.get(place)? {
                None => Some(Value::Null),
                Some(day) if place < self.keys && kind == Primitive::Date => kind
                    .of_integer((day.parse::<NaiveDate>().ok()? - NaiveDate::default()).num_days()),
                Some(text) => kind.of_hidden(text),
            }
        };
        (values.get(self.keys).cloned().flatten() == self.mark)
            .then(|| self.places.iter().map(value).collect())?
    }
}

fn spell_key(kind: Primitive, value: &Value) -> Option<String> {
    match value {
        // A day that has no spelling must not pass for null.
        Value::Date(day) => Some(
            date32_to_datetime(*day).map_or(format!("day {day}"), |time| time.date().to_string()),
        ),
        _ => kind.to_hidden(value),
    }
}
