//! How a table is made.

use std::time::SystemTime;

use arrow::datatypes::{DataType, FieldRef};
use lakehead_connector::{Error, PRIMARY_KEY, Result, WriteRequest, type_name};
use lakehead_table::{Attempt, Change, Layout, NewTable, Placement, new_schema};

use crate::actions::{Action, milliseconds};
use crate::commit::{actions_of, commit_info};
use crate::definition::Definition;
use crate::log::{FOLDER, Log};
use crate::streams;
use crate::types::storable;

pub(crate) struct NewDelta {
    pub(crate) log: Log,
    /// The id that the table is to have.
    pub(crate) id: String,
}

impl NewTable for NewDelta {
    const FIRST_VERSION: u64 = 0;

    async fn layout(&self, request: &WriteRequest) -> Result<Layout> {
        let (location, schema) = (&self.log.location, new_schema(&request.schema, storable)?);
        let is_inexact =
            |key: &&FieldRef| key.data_type().is_floating() || *key.data_type() == DataType::Binary;
        if let Some(key) = schema.keys().iter().find(is_inexact) {
            return Err(Error::unsupported(format!(
                "the partition column {} is {}, which Delta's readers do not agree how to spell.",
                key.name(),
                type_name(key.data_type())
            ))
            .with_hint("Make it a VARCHAR or a DECIMAL."));
        }
        // Another writer may have made the table just now.
        if let Some(name) = location.stray_entry(&[]).await?
            && self.log.list(Self::FIRST_VERSION).await?.commits.is_empty()
        {
            return Err(Error::invalid(format!(
                "{} holds {name} already, and is no Delta table and no live table.",
                location.root
            ))
            .with_hint("A new one needs an empty folder."));
        }
        let placement = Placement::InPlace {
            marks: vec![FOLDER.to_owned()],
        };
        Ok(Layout {
            placement,
            ..Layout::in_place(location, &schema, &schema, None)?
                .with_primary_key(&location.options.names(PRIMARY_KEY))?
        })
    }

    async fn try_commit(&self, change: &Change, layout: &Layout) -> Result<Attempt> {
        let (location, now) = (&self.log.location, milliseconds(SystemTime::now()));
        let mut definition = Definition::for_layout(&self.id, layout);
        change
            .properties
            .iter()
            .for_each(|(name, value)| definition.set(name, value));
        let mut actions = vec![
            Action {
                commit_info: Some(commit_info(change, now)),
                ..Action::default()
            },
            Action {
                protocol: Some(definition.protocol),
                ..Action::default()
            },
            Action {
                meta_data: Some(definition.metadata),
                ..Action::default()
            },
        ];
        actions.extend(streams::record(location, None, change, now).await?);
        actions.extend(actions_of(change, &location.root, &layout.stored, now)?);
        Ok(self.log.write(Self::FIRST_VERSION, &actions).await)
    }

    async fn began_with(&self, change: &Change, _: &Layout) -> Result<bool> {
        self.log.holds(Self::FIRST_VERSION, change).await
    }
}
