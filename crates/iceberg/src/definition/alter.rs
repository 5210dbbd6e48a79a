//! Renames, drops and promotes columns, in the metadata alone.

use std::collections::HashMap;

use arrow::datatypes::{self, DataType};
use lakehead_connector::{Alteration, Error, Result, same_name, type_name};
use lakehead_table::Refusal;

use super::{Definition, can_become, reads_as, storable};
use crate::metadata::TableMetadata;
use crate::properties::configure;
use crate::schema::{Field, Type, all_fields};
use crate::values::Primitive;

impl Definition {
    /// This definition after `alteration`. It is that of `table`, whose partition columns have the ids `keys`.
    pub(crate) fn altered(
        &self,
        alteration: &Alteration,
        table: &TableMetadata,
        keys: &[i32],
    ) -> Result<Self> {
        let mut new = self.clone();
        let columns = &mut new.schema.fields;
        match alteration {
            Alteration::Rename(column, name) => {
                let (siblings, position) = locate(columns, column)?;
                if name.is_empty()
                    || siblings.iter().any(|other| {
                        other.id != siblings[position].id && same_name(&other.name, name)
                    })
                {
                    return Err(Refusal::NameTaken(name).into());
                }
                name.clone_into(&mut siblings[position].name);
            }
            Alteration::Drop(column) => {
                let (siblings, position) = locate(columns, column)?;
                let gone = [siblings.remove(position)];
                let ids = Vec::from_iter(all_fields(&gone).iter().map(|field| field.id));
                if ids.iter().any(|&id| table.arranges_by(id)) {
                    return Err(Refusal::ArrangesFiles(column).into());
                }
                if ids
                    .iter()
                    .any(|id| self.schema.identifier_field_ids.contains(id))
                {
                    return Err(Refusal::InPrimaryKey(column).into());
                }
                if siblings.iter().all(|other| keys.contains(&other.id)) {
                    return Err(Refusal::Last(column).into());
                }
            }
            Alteration::Widen(column, to) => {
                let is_key = matches!(&column[..], [name] if columns.iter().any(|own| keys.contains(&own.id) && same_name(&own.name, name)));
                promote(
                    descend(columns, column).ok_or(Refusal::Missing(column))?,
                    to,
                    is_key,
                )
                .map_err(|error| error.at(format_args!("the column {}", column.join("."))))?;
            }
            Alteration::SetProperties(properties) => {
                for (name, value) in properties {
                    configure(&mut new.properties, name, value.as_deref())?;
                }
            }
            _ => {
                return Err(Error::unsupported(
                    "an Iceberg table cannot be altered in this way",
                ));
            }
        }
        Ok(new)
    }
}

fn promote(kind: &mut Type, to: &DataType, is_key: bool) -> Result<()> {
    let stored = storable(&vec![datatypes::Field::new("type", to.clone(), true)].into())?;
    match stored.first().map(|field| field.data_type()).zip(kind.primitive()) {
        Some((to, own)) if reads_as(own, to) => Ok(()),
        Some((to, _)) if !is_key && can_become(kind, to) => {
            *kind = Type::Named(Primitive::name_for(to));
            Ok(())
        }
        _ => Err(Error::invalid(format!("it is {}, and cannot become {} where it lies.", type_name(&kind.arrow()?), type_name(to)))
            .with_hint("Iceberg widens INT to BIGINT, FLOAT to DOUBLE, and a DECIMAL to more digits of the same scale, and Lakehead no partition column. Otherwise copy the table with a cast.")),
    }
}

/// The fields among which a column or a field is, and its position there.
fn locate<'a>(columns: &'a mut Vec<Field>, path: &[String]) -> Result<(&'a mut Vec<Field>, usize)> {
    let found = path.split_last().and_then(|(name, parents)| {
        let siblings = match parents {
            [] => columns,
            _ => match descend(columns, parents)? {
                Type::Struct { fields } => fields,
                _ => return None,
            },
        };
        position_of(siblings, name).map(|position| (siblings, position))
    });
    found.ok_or_else(|| Refusal::Missing(path).into())
}

/// The type at the end of `path`. A map's keys cannot be altered.
fn descend<'a>(columns: &'a mut [Field], path: &[String]) -> Option<&'a mut Type> {
    let (name, within) = path.split_first()?;
    let column = &mut columns[position_of(columns, name)?].kind;
    within.iter().try_fold(column, |kind, name| match kind {
        Type::Struct { fields } => {
            position_of(fields, name).map(|position| &mut fields[position].kind)
        }
        Type::List { element, .. } if same_name(name, "element") => Some(element.as_mut()),
        Type::Map { value, .. } if same_name(name, "value") => Some(value.as_mut()),
        _ => None,
    })
}

fn position_of(fields: &[Field], name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name == name);
    exact.or_else(|| fields.iter().position(|field| same_name(&field.name, name)))
}

/// The first field that has been renamed or dropped between two schemas.
pub(crate) fn alteration_between(before: &[Field], after: &[Field]) -> Option<Alteration> {
    let after: HashMap<_, _> = after.iter().map(|field| (field.id, field)).collect();
    before.iter().find_map(|old| {
        let mut alteration = match (after.get(&old.id), &old.kind) {
            (None, _) => Alteration::Drop(Vec::new()),
            (Some(new), _) if new.name != old.name => {
                Alteration::Rename(Vec::new(), new.name.clone())
            }
            (
                Some(Field {
                    kind: Type::Struct { fields: new },
                    ..
                }),
                Type::Struct { fields },
            ) => alteration_between(fields, new)?,
            _ => return None,
        };
        if let Alteration::Drop(path) | Alteration::Rename(path, _) = &mut alteration {
            path.insert(0, old.name.clone());
        }
        Some(alteration)
    })
}
