//! `SHOW CATALOGS`, `SHOW SCHEMAS`, `SHOW TABLES` and `SHOW FUNCTIONS`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use lakehead_connector::{NamedTable, Result, same_name};

use crate::Session;
use crate::catalogs::no_catalog;
use crate::mentions::{READERS, TABLE_CHANGES};
use crate::session::{LOCAL, MAIN, Own};
use crate::syntax::SHORTHANDS;
use crate::typing::INTERNAL;

type Texts<const N: usize> = [Option<String>; N];

impl Session {
    pub(crate) fn show_catalogs(&self) -> Result<RecordBatch> {
        batch(["name", "url"], &self.all_catalogs()?)
    }

    fn all_catalogs(&self) -> Result<Vec<Texts<2>>> {
        let own = if self.state().catalogs.main.is_some() {
            MAIN
        } else {
            LOCAL
        };
        let attached = self
            .local
            .attachments()?
            .into_iter()
            .map(|stored| [Some(stored.name), Some(stored.url)]);
        Ok([[Some(own.to_owned()), None]]
            .into_iter()
            .chain(attached)
            .collect())
    }

    pub(crate) fn show_functions(&self) -> Result<RecordBatch> {
        let engine = self.engine();
        let scalar = engine
            .scalar_functions()
            .keys()
            .map(String::as_str)
            .filter(|name| !INTERNAL.contains(name));
        let kinds: [(_, Vec<&str>); 4] = [
            ("scalar", scalar.chain(SHORTHANDS).collect()),
            (
                "aggregate",
                engine
                    .aggregate_functions()
                    .keys()
                    .map(String::as_str)
                    .collect(),
            ),
            (
                "window",
                engine
                    .window_functions()
                    .keys()
                    .map(String::as_str)
                    .collect(),
            ),
            (
                "table",
                engine
                    .table_functions()
                    .keys()
                    .map(String::as_str)
                    .chain(READERS.map(|(name, _)| name))
                    .chain([TABLE_CHANGES])
                    .collect(),
            ),
        ];
        let rows = kinds.into_iter().flat_map(|(kind, names)| {
            names
                .into_iter()
                .map(move |name| [name, kind].map(|text| Some(text.to_owned())))
        });
        batch(["name", "kind"], &Vec::from_iter(BTreeSet::from_iter(rows)))
    }

    pub(crate) async fn show_schemas(&self, catalog: Option<String>) -> Result<RecordBatch> {
        let labels = match catalog {
            Some(label) => vec![label],
            None => self
                .all_catalogs()?
                .into_iter()
                .filter_map(|[name, _]| name)
                .collect(),
        };
        let mut rows = Vec::new();
        for label in labels {
            let mut schemas = self
                .catalog_named(&label)?
                .ok_or_else(|| no_catalog(&label))?
                .catalog
                .schemas()
                .await?;
            schemas.sort_by_key(|schema| schema.to_lowercase());
            rows.extend(
                schemas
                    .into_iter()
                    .map(|schema| [Some(label.clone()), Some(schema)]),
            );
        }
        batch(["catalog", "schema"], &rows)
    }

    pub(crate) async fn show_tables(&self, within: Option<String>) -> Result<RecordBatch> {
        let place = within
            .as_deref()
            .map_or_else(|| self.current(), |name| self.schema_place(name))?;
        let mut stored = Vec::new();
        match (&place.label, place.name.as_str()) {
            (None, "") => stored = self.local.all_tables()?,
            (Some(_), "") => {
                for schema in place.catalog.schemas().await? {
                    stored.extend(place.catalog.tables(&schema).await?);
                }
            }
            (_, schema) => stored = place.catalog.tables(schema).await?,
        }
        let row = |NamedTable {
                       name, definition, ..
                   }| {
            let name = if place.name.is_empty() {
                name
            } else {
                name.rsplit('.').next().unwrap_or_default().to_owned()
            };
            (
                name.to_lowercase(),
                [
                    Some(name),
                    definition.format,
                    Some(definition.location).filter(|location| !location.is_empty()),
                ],
            )
        };
        let mut rows: BTreeMap<_, _> = stored.into_iter().map(row).collect();
        for view in self
            .local
            .views(None)?
            .into_iter()
            .filter(|_| place.label.is_none())
        {
            let name = match view.name.rsplit_once('.') {
                _ if place.name.is_empty() => &view.name,
                Some((schema, own)) if same_name(schema, &place.name) => own,
                _ => continue,
            };
            rows.insert(
                name.to_lowercase(),
                [Some(name.to_owned()), Some("view".to_owned()), None],
            );
        }
        for (key, (name, own)) in self.state().own.iter().filter(|_| within.is_none()) {
            let kind = match own {
                Own::Attached(table) => table.connector(),
                Own::Temporary(_) => "temporary table",
                Own::View(_) => "temporary view",
            };
            rows.insert(
                key.clone(),
                [Some(name.clone()), Some(kind.to_owned()), None],
            );
        }
        batch(
            ["name", "format", "location"],
            &Vec::from_iter(rows.into_values()),
        )
    }
}

fn batch<const N: usize>(names: [&str; N], rows: &[Texts<N>]) -> Result<RecordBatch> {
    let column = |index: usize| {
        Arc::new(
            rows.iter()
                .map(|row| row[index].as_deref())
                .collect::<StringArray>(),
        ) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter(
        names.into_iter().zip((0..N).map(column)),
    )?)
}
