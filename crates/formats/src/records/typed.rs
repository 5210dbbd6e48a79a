//! Records that have schemas of their own, among which may be some of text.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use lakehead_connector::{Cast, Error, Result, assign};

use super::growth::grown;
use crate::record::Syntax;
use crate::text::{Fault, Typing};
use crate::types::{cast, children, counterparts, map_leaves};
use crate::{RawRecord, RecordSchema, normalize};

/// It leaves the records of text to the syntax within it.
pub(super) struct Typed(pub(super) Box<dyn Syntax>);

/// The positions of the records that have one schema, or none.
struct Group<'a> {
    schema: Option<&'a Arc<dyn RecordSchema>>,
    positions: Vec<usize>,
}

impl Group<'_> {
    fn records(&self, all: &[RawRecord]) -> Vec<RawRecord> {
        self.positions
            .iter()
            .map(|&position| all[position].clone())
            .collect()
    }
}

/// `None` if all are text.
fn groups(records: &[RawRecord]) -> Option<Vec<Group<'_>>> {
    records.iter().find(|record| record.schema.is_some())?;
    let address = |record: &RawRecord| {
        record
            .schema
            .as_ref()
            .map(|schema| Arc::as_ptr(schema).addr())
    };
    let (mut groups, mut numbers, mut start) = (Vec::new(), HashMap::new(), 0);
    for run in records.chunk_by(|a, b| address(a) == address(b)) {
        let number = *numbers.entry(address(&run[0])).or_insert_with(|| {
            groups.push(Group {
                schema: run[0].schema.as_ref(),
                positions: Vec::new(),
            });
            groups.len() - 1
        });
        groups[number].positions.extend(start..start + run.len());
        start += run.len();
    }
    Some(groups)
}

impl Syntax for Typed {
    fn infer(&mut self, records: &[RawRecord]) -> Fields {
        let Some(groups) = groups(records) else {
            return self.0.infer(records);
        };
        groups.iter().fold(Fields::empty(), |known, group| {
            let shown = match group.schema {
                Some(schema) => storable(schema.columns()),
                None => self.0.infer(&group.records(records)),
            };
            grown(&known, &normalize(&shown), &Fields::empty(), &[]).unwrap_or(shown)
        })
    }

    fn decode(
        &mut self,
        records: &[RawRecord],
        columns: &Fields,
        typings: &[Option<Typing>],
        is_closed: bool,
    ) -> Result<(Vec<ArrayRef>, Vec<bool>), Fault> {
        let Some(groups) = groups(records) else {
            return self.0.decode(records, columns, typings, is_closed);
        };
        let (mut parts, mut places) = (Vec::new(), vec![None; records.len()]);
        for (number, group) in groups.iter().enumerate() {
            let (values, gave_row) = match group.schema {
                Some(schema) => {
                    let bytes =
                        Vec::from_iter(group.positions.iter().map(|&position| {
                            records[position].bytes.as_deref().unwrap_or_default()
                        }));
                    (
                        decode(schema.as_ref(), &bytes, columns, typings, is_closed)?,
                        vec![true; bytes.len()],
                    )
                }
                None => self
                    .0
                    .decode(&group.records(records), columns, typings, is_closed)?,
            };
            let rows = group
                .positions
                .iter()
                .zip(gave_row)
                .filter(|(_, gave)| *gave);
            rows.enumerate()
                .for_each(|(row, (&position, _))| places[position] = Some((number, row)));
            parts.push(values);
        }
        let (gave_row, places) = (
            places.iter().map(Option::is_some).collect(),
            Vec::from_iter(places.into_iter().flatten()),
        );
        let column = |position: usize| match &parts[..] {
            [only] => Ok(Arc::clone(&only[position])),
            _ => interleave(
                &Vec::from_iter(parts.iter().map(|part| part[position].as_ref())),
                &places,
            ),
        };
        let joined = (0..parts[0].len()).map(column).collect::<Result<_, _>>();
        Ok((joined.map_err(Error::from)?, gave_row))
    }
}

/// In types that every table format has. A time of day becomes text.
fn storable(columns: &Fields) -> Fields {
    let mut leaf = |leaf: &DataType| match leaf {
        DataType::Time32(_) | DataType::Time64(_) => DataType::Utf8,
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        other => other.clone(),
    };
    columns
        .iter()
        .map(|column| map_leaves(column, &mut leaf))
        .collect()
}

/// The `columns` that have a typing, of `records` that all have `schema`.
fn decode(
    schema: &dyn RecordSchema,
    records: &[&[u8]],
    columns: &Fields,
    typings: &[Option<Typing>],
    is_closed: bool,
) -> Result<Vec<ArrayRef>, Fault> {
    let (own, values) = (schema.columns(), schema.decode(records)?);
    if is_closed && let Some(position) = counterparts(own, columns).iter().position(Option::is_none)
    {
        return Err(Fault::misfit(1, "is new".to_owned()).within(own[position].name()));
    }
    let column = |((column, source), typing): ((&FieldRef, Option<usize>), &Option<Typing>)| {
        let Some(position) = source else {
            return Ok(new_null_array(column.data_type(), records.len()));
        };
        let (given, assigned) = (&values[position], assign(&values[position], column)?);
        if !matches!(typing, Some(Typing::Declared))
            && given.data_type() != column.data_type()
            && has_leaf(given.data_type(), DataType::is_string)
            && has_leaf(column.data_type(), DataType::is_numeric)
            && Unpadded.apply(given, column.data_type()).is_err()
        {
            return Err(
                Fault::misfit(1, "is text with leading zeros".to_owned()).within(column.name())
            );
        }
        Ok(assigned)
    };
    let wanted = columns
        .iter()
        .zip(counterparts(columns, own))
        .zip(typings)
        .filter(|(_, typing)| typing.is_some());
    wanted.map(column).collect()
}

fn has_leaf(data_type: &DataType, is_wanted: fn(&DataType) -> bool) -> bool {
    match data_type {
        DataType::Dictionary(_, plain) => is_wanted(plain),
        _ => {
            is_wanted(data_type)
                || children(data_type)
                    .iter()
                    .any(|child| has_leaf(child.data_type(), is_wanted))
        }
    }
}

/// Refuses to make a number of text such as `007`, which a field that has become text may hold.
struct Unpadded;

impl Cast for Unpadded {
    fn leaf(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let is_padded = |text: &str| {
            matches!(
                text.trim_start_matches(['+', '-']).as_bytes(),
                [b'0', b'0'..=b'9', ..]
            )
        };
        if values.data_type().is_string()
            && to.is_numeric()
            && cast(values, &DataType::Utf8)?
                .as_string::<i32>()
                .iter()
                .flatten()
                .any(is_padded)
        {
            return Err(Error::invalid("its zeros would be lost"));
        }
        assign(values, &Field::new("", to.clone(), true))
    }

    fn sources(&self, given: &StructArray, wanted: &Fields) -> Result<Vec<Option<usize>>> {
        Ok(counterparts(wanted, given.fields()))
    }
}
