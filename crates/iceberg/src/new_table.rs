//! How a table is made. Its first commit follows a metadata file which is never stored, and has only its definition.

use std::collections::HashSet;
use std::sync::Arc;

use lakehead_connector::{
    Error, PRIMARY_KEY, Result, TableSchema, WriteRequest, find_field, type_name,
};
use lakehead_table::partitioning::{DATA_FOLDER, Term, Transform};
use lakehead_table::{
    Attempt, Change, INFERRED_TYPES, Layout, NewTable, Placement, ROW_LOG, Snapshot,
    VersionedSnapshot, foreign, new_schema,
};
use serde_json::{Value as Json, json};

use crate::definition::{Definition, storable};
use crate::locate::{self, FOLDER};
use crate::properties::{HAS_PRIMARY_KEY, KEPT_METADATA, REMOVES_METADATA};
use crate::snapshot::IcebergSnapshot;
use crate::spec::FIRST_FIELD;
use crate::table::{Document, Folder, Table};
use crate::transform::name_of;

/// How many earlier metadata files a live table keeps. Others keep the usual hundred.
const KEPT_BY_LIVE: u64 = 20;

pub(crate) struct NewIceberg {
    pub(crate) folder: Arc<Folder>,
    /// The id that the table is to have.
    pub(crate) id: String,
}

impl NewTable for NewIceberg {
    const FIRST_VERSION: u64 = 1;

    async fn layout(&self, request: &WriteRequest) -> Result<Layout> {
        let (location, schema) = (
            &self.folder.location,
            new_schema(&request.schema, storable)?,
        );
        let terms = Term::declared(
            &location.options,
            schema.keys().iter().map(|key| key.name().as_str()),
        )?;
        let snapshot = self
            .snapshot(
                Definition::empty().with_columns(schema.columns().fields()),
                &schema,
                &terms,
            )
            .await?;
        let layout = snapshot
            .layout_of(&snapshot.metadata().schema)?
            .with_primary_key(&location.options.names(PRIMARY_KEY))?;
        new_schema(&layout.schema, storable)?;
        let mark = format!("{FOLDER}/");
        let stray = match location
            .stray_entry(&[DATA_FOLDER, &mark, &format!("{mark}history/")])
            .await?
        {
            None => foreign::marker(location).await?,
            found => found,
        };
        // Its vacuum would take the other table's files for orphans.
        if location.keeper.is_some() && locate::has_snapshots(location).await? {
            return Err(Error::invalid(format!(
                "{} holds another Iceberg table, or one that was dropped.",
                location.root
            ))
            .with_hint("Give the new one an empty folder as its LOCATION."));
        }
        // Another writer may have made the table just now.
        if let Some(name) = stray
            && locate::numbered(location).await?.is_empty()
        {
            return Err(Error::invalid(format!(
                "{} holds {name} already, and is no Iceberg table.",
                location.root
            ))
            .with_hint("A new one needs an empty folder."));
        }
        Ok(Layout {
            placement: Placement::InPlace {
                marks: Vec::from_iter(location.keeper.is_none().then_some(mark)),
            },
            ..layout
        })
    }

    async fn try_commit(&self, change: &Change, layout: &Layout) -> Result<Attempt> {
        self.before(change, layout).await?.try_commit(change).await
    }

    async fn began_with(&self, change: &Change, layout: &Layout) -> Result<bool> {
        self.before(change, layout)
            .await?
            .is_followed_by(change)
            .await
    }
}

impl NewIceberg {
    /// The snapshot that `change` is to follow.
    async fn before(&self, change: &Change, layout: &Layout) -> Result<IcebergSnapshot> {
        let (mut definition, rules) = (
            Definition::empty().with_columns(layout.schema.columns().fields()),
            &layout.rules,
        );
        let columns = &mut definition.schema.fields;
        columns.iter_mut().for_each(|column| {
            column.required = rules.not_null.find(&column.name).is_some()
                || rules.primary_key.contains(&column.name)
        });
        definition.schema.identifier_field_ids = layout
            .key_positions()
            .into_iter()
            .map(|position| columns[position].id)
            .collect();
        let switches = [
            (REMOVES_METADATA, true),
            (HAS_PRIMARY_KEY, layout.has_primary_key()),
            (INFERRED_TYPES, layout.is_inferred),
        ];
        definition.properties.extend(
            switches
                .into_iter()
                .filter(|(_, is_on)| *is_on)
                .map(|(name, is_on)| (name.to_owned(), is_on.to_string())),
        );
        definition.properties.extend(
            change
                .properties
                .contains_key(ROW_LOG)
                .then(|| (KEPT_METADATA.to_owned(), KEPT_BY_LIVE.to_string())),
        );
        let terms = Vec::from_iter(
            layout
                .partitioning
                .iter()
                .flat_map(|partitioning| partitioning.terms(&layout.schema, &layout.stored)),
        );
        self.snapshot(definition, &layout.schema, &terms).await
    }

    /// That of a table with no snapshots, whose `definition` has the columns of `schema`.
    async fn snapshot(
        &self,
        definition: Definition,
        schema: &TableSchema,
        terms: &[Term],
    ) -> Result<IcebergSnapshot> {
        let root = &self.folder.location.root;
        let file = json!({
            "format-version": 2,
            "table-uuid": self.id,
            "location": root.trim_end_matches('/'),
            "last-sequence-number": 0,
            "last-updated-ms": 0,
            "last-column-id": definition.last_id,
            "current-schema-id": 0,
            "schemas": [definition.schema.json()],
            "default-spec-id": 0,
            "partition-specs": [{"spec-id": 0, "fields": spec(&definition, schema, terms)?}],
            "last-partition-id": FIRST_FIELD - 1 + terms.len() as i32,
            "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "properties": definition.properties,
        });
        let file = Document::parse(
            &format!("{root}{FOLDER}/v0.metadata.json"),
            Some(0),
            file.to_string().into(),
        )?;
        IcebergSnapshot::latest(&Table::new(&self.folder, file)).await
    }
}

/// The fields of a partition spec.
fn spec(definition: &Definition, schema: &TableSchema, terms: &[Term]) -> Result<Json> {
    let columns = schema.columns().fields();
    let (mut names, mut kinds) = (
        HashSet::<_>::from_iter(columns.iter().map(|column| column.name().clone())),
        HashSet::new(),
    );
    let field = |(term, id): (&Term, i32)| {
        let refusal =
            |why: &str| Error::invalid(format!("a table cannot be partitioned by {term}, {why}."));
        let (position, column) = find_field(columns, &term.column).ok_or_else(|| {
            refusal("since it has no such column").with_hint(format!(
                "It has {}.",
                Vec::from_iter(columns.iter().map(|column| column.name().as_str())).join(", ")
            ))
        })?;
        if !term.transform.takes(column.data_type()) {
            return Err(refusal(&format!(
                "since {} is {}",
                column.name(),
                type_name(column.data_type())
            ))
            .with_hint("Cast it, or choose another transform."));
        }
        let is_period = matches!(
            term.transform,
            Transform::Year | Transform::Month | Transform::Day | Transform::Hour
        );
        if !kinds.insert((position, (!is_period).then(|| name_of(term.transform)))) {
            return Err(refusal("and by the same column in a like way").with_hint("Leave one out."));
        }
        let mut name = column.name().clone();
        while term.transform != Transform::Identity && !names.insert(name.clone()) {
            name = format!("{name}_{}", term.transform.name());
        }
        Ok(
            json!({"source-id": definition.schema.fields[position].id, "field-id": id, "name": name, "transform": name_of(term.transform)}),
        )
    };
    terms.iter().zip(FIRST_FIELD..).map(field).collect()
}
