//! Names that differ only in letter case, as CloudTrail's `Host` and `host` do. Delta cannot tell
//! them apart, so all but one get a number: `host_2`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use lakehead_connector::{Result, find_field};
use lakehead_formats::relabel;

/// `given` with its twins named apart, at any depth, as the `known` fields have them already.
pub(crate) fn apart(given: &Fields, known: &Fields) -> Fields {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for field in given {
        groups
            .entry(field.name().to_lowercase())
            .or_default()
            .push(field.name());
    }
    let mut taken: HashSet<_> = groups.keys().cloned().collect();
    let spelled: HashSet<_> = known.iter().map(|field| field.name()).collect();
    let field = |field: &FieldRef| {
        let (own, group) = (field.name(), &groups[&field.name().to_lowercase()]);
        let mut name = own.clone();
        if group.len() > 1
            && own
                != *group
                    .iter()
                    .find(|twin| known.find(twin).is_some())
                    .unwrap_or(&group[0])
        {
            let is_free = |name: &String| {
                find_field(known, name).is_none_or(|(_, field)| field.name() == name)
            };
            let mut numbered = (2..)
                .map(|number| format!("{own}_{number}"))
                .filter(is_free);
            name = numbered
                .find(|name| taken.insert(name.to_lowercase()))
                .unwrap_or(name);
        }
        // It comes without the twin beside which it was numbered.
        let numbered = format!("{own}_2");
        if group.len() == 1
            && spelled.contains(&numbered)
            && find_field(known, own).is_some_and(|(_, twin)| twin.name() != own)
            && taken.insert(numbered.to_lowercase())
        {
            name = numbered;
        }
        if name == *own && !field.data_type().is_nested() {
            return Arc::clone(field);
        }
        let within = nested(
            field.data_type(),
            find_field(known, &name).map(|(_, known)| known.data_type()),
        );
        Arc::new(
            field
                .as_ref()
                .clone()
                .with_name(name)
                .with_data_type(within),
        )
    };
    given.iter().map(field).collect()
}

fn nested(given: &DataType, known: Option<&DataType>) -> DataType {
    use DataType::*;
    match (given, known) {
        (Struct(given), Some(Struct(known))) => Struct(apart(given, known)),
        (Struct(given), _) => Struct(apart(given, &Fields::empty())),
        (List(element), known) => {
            let known = match known {
                Some(List(known)) => Some(known.data_type()),
                _ => None,
            };
            List(Arc::new(
                element
                    .as_ref()
                    .clone()
                    .with_data_type(nested(element.data_type(), known)),
            ))
        }
        (other, _) => other.clone(),
    }
}

/// The same rows, in columns that are [`apart`].
pub(crate) fn rows_apart(rows: &RecordBatch, known: &Fields) -> Result<RecordBatch> {
    let given = rows.schema_ref().fields();
    let is_as_known = |(given, known): (&FieldRef, &FieldRef)| {
        given.name() == known.name() && !given.data_type().is_nested()
    };
    if given.len() <= known.len() && given.iter().zip(known).all(is_as_known) {
        return Ok(rows.clone());
    }
    let columns = apart(given, known);
    if columns == *rows.schema_ref().fields() {
        return Ok(rows.clone());
    }
    relabel(rows, &Arc::new(Schema::new(columns)))
}
