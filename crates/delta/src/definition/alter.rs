//! Renames, drops and widens columns, in the metadata alone.

use arrow::datatypes::{DataType, Field, Fields};
use lakehead_connector::{Alteration, Error, Result, same_name, type_name};
use lakehead_table::{Refusal, is_widening, spark_schema};
use serde_json::{Value as Json, json};

use super::settings::ENABLES_WIDENING;
use super::{DROPPED, Definition, MAPPING_MODE};
use crate::types::storable;

const TYPE_CHANGES: &str = "delta.typeChanges";

impl Definition {
    /// This definition after `alteration`, or an error that says what would let it be made.
    pub(crate) fn altered(&self, alteration: &Alteration) -> Result<Self> {
        let mut new = self.clone();
        match alteration {
            Alteration::Rename(column, name) => new.rename(column, name)?,
            Alteration::Drop(column) => new.drop(column)?,
            Alteration::Widen(column, to) => new.widen(column, to)?,
            Alteration::SetProperties(properties) => {
                for (name, value) in properties {
                    new.configure(name, value.as_deref())?;
                }
            }
            _ => {
                return Err(Error::unsupported(
                    "a Delta table cannot be altered in this way",
                ));
            }
        }
        new.metadata.schema_string = new.schema.to_string();
        new.protocol = new.protocol.allowing(&new.declared()?);
        Ok(new)
    }

    fn rename(&mut self, column: &[String], name: &str) -> Result<()> {
        let mut schema = self.schema.clone();
        let (siblings, position) = locate(&mut schema, column)?;
        self.check_free(column, "renamed")?;
        let is_taken = |(index, field): (usize, &Json)| index != position && is_called(field, name);
        if name.is_empty() || siblings.iter().enumerate().any(is_taken) {
            return Err(Refusal::NameTaken(name).into());
        }
        siblings[position]["name"] = name.into();
        self.schema = schema;
        let keys = self.metadata.partition_columns.iter_mut();
        keys.filter(|key| is_column(column, key))
            .for_each(|key| name.clone_into(key));
        Ok(())
    }

    fn drop(&mut self, column: &[String]) -> Result<()> {
        let mut schema = self.schema.clone();
        let (siblings, position) = locate(&mut schema, column)?;
        let partitions = &self.metadata.partition_columns;
        if partitions.iter().any(|key| is_column(column, key)) {
            return Err(Refusal::PartitionColumn(column).into());
        }
        if self.primary_key().iter().any(|key| is_column(column, key)) {
            return Err(Refusal::InPrimaryKey(column).into());
        }
        let in_no_file = if column.len() == 1 {
            partitions.len()
        } else {
            0
        };
        if siblings.len() <= 1 + in_no_file {
            return Err(Refusal::Last(column).into());
        }
        self.check_free(column, "dropped")?;
        let mut dropped = self.listed(DROPPED);
        dropped.push(self.stored_name(&siblings.remove(position)).to_owned());
        self.set(DROPPED, &json!(dropped).to_string());
        self.schema = schema;
        Ok(())
    }

    fn widen(&mut self, column: &[String], to: &DataType) -> Result<()> {
        let (mut schema, shown) = (self.schema.clone(), column.join("."));
        // The change is noted in the nearest field, which for the element of a list is that list.
        let depth =
            (1..=column.len()).rfind(|&depth| locate(&mut schema, &column[..depth]).is_ok());
        let (own, within) = column.split_at(depth.unwrap_or(column.len()));
        let (siblings, position) = locate(&mut schema, own)?;
        let field = &mut siblings[position];
        let spelled = descend(&mut field["type"], within).ok_or(Refusal::Missing(column))?;
        let from = spark_schema::read(
            &json!({"fields": [{"name": "", "type": spelled}]}),
            &spark_schema::own_name,
        )?;
        let to = storable(&Fields::from(vec![Field::new(&shown, to.clone(), true)]))?;
        let (from, to) = (
            from[0].data_type(),
            to.first()
                .map_or(&DataType::Null, |field| field.data_type()),
        );
        let wider = spark_schema::spell(to, &Json::Null);
        if wider == *spelled {
            return Ok(());
        }
        if !is_widening(from, to)
            || self
                .metadata
                .partition_columns
                .iter()
                .any(|key| is_column(column, key))
        {
            return Err(Error::invalid(format!("the column {shown} is {}, and cannot become {} where it lies.", type_name(from), type_name(to)))
                .with_hint("Only a number or a date that is no partition column can, and only to a type that holds all its values. Otherwise copy the table with a cast."));
        }
        if !self.widens_types() || !self.metadata.says(ENABLES_WIDENING, "true") {
            return Err(needs(
                &format!("the column {shown} is widened"),
                "type widening",
                ENABLES_WIDENING,
                "true",
            ));
        }
        let mut change =
            json!({"fromType": std::mem::replace(spelled, wider.clone()), "toType": wider});
        if !within.is_empty() {
            change["fieldPath"] = within.join(".").to_lowercase().into();
        }
        let earlier = field["metadata"][TYPE_CHANGES]
            .as_array()
            .into_iter()
            .flatten();
        field["metadata"][TYPE_CHANGES] = earlier.cloned().chain([change]).collect();
        self.schema = schema;
        Ok(())
    }

    /// Refuses to part a column from its name, unless neither its files nor a constraint go by that.
    fn check_free(&self, column: &[String], done: &str) -> Result<()> {
        let (shown, own) = (
            column.join("."),
            column
                .last()
                .map(|name| name.to_lowercase())
                .unwrap_or_default(),
        );
        let is_word = |character: char| character.is_alphanumeric() || character == '_';
        let names_it = |sql: &str| {
            let sql = sql.to_lowercase();
            sql.match_indices(&own).any(|(at, _)| {
                !sql[..at].ends_with(is_word) && !sql[at + own.len()..].starts_with(is_word)
            })
        };
        let checks = self.rules()?.checks;
        // A limit on its length is the column's own, and goes with it.
        if let Some(check) = checks
            .iter()
            .find(|check| !check.name.contains("char(") && names_it(&check.sql))
        {
            return Err(Error::invalid(format!(
                "the column {shown} cannot be {done}, since the constraint {} ({}) names it.",
                check.name, check.sql
            ))
            .with_hint("Drop that first, with the tool that added it."));
        }
        match self.maps_columns() {
            true => Ok(()),
            false => Err(needs(
                &format!("the column {shown} is {done}"),
                "column mapping",
                MAPPING_MODE,
                "name",
            )),
        }
    }
}

fn needs(purpose: &str, feature: &str, property: &str, value: &str) -> Error {
    Error::unsupported(format!(
        "before {purpose}, the table needs {feature}, which older readers of Delta refuse."
    ))
    .with_hint(format!(
        "Turn it on with ALTER TABLE … SET TBLPROPERTIES ('{property}' = '{value}')."
    ))
}

fn is_column(column: &[String], name: &str) -> bool {
    matches!(column, [only] if same_name(only, name))
}

fn is_called(field: &Json, name: &str) -> bool {
    field["name"]
        .as_str()
        .is_some_and(|own| same_name(own, name))
}

/// The fields among which a column or a field is, and its position there.
fn locate<'a>(schema: &'a mut Json, column: &[String]) -> Result<(&'a mut Vec<Json>, usize)> {
    let found = column.split_last().and_then(|(name, parents)| {
        let siblings = descend(schema, parents)?
            .get_mut("fields")?
            .as_array_mut()?;
        let position = siblings.iter().position(|field| is_called(field, name))?;
        Some((siblings, position))
    });
    found.ok_or_else(|| Refusal::Missing(column).into())
}

/// The type at the end of `path`, within a spelled type.
fn descend<'a>(spelled: &'a mut Json, path: &[String]) -> Option<&'a mut Json> {
    path.iter()
        .try_fold(spelled, |spelled, name| match spelled.get("fields") {
            Some(_) => spelled["fields"]
                .as_array_mut()?
                .iter_mut()
                .find(|field| is_called(field, name))?
                .get_mut("type"),
            None => spelled.get_mut(format!("{}Type", name.to_lowercase())),
        })
}
