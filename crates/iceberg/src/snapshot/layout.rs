//! Whether a table can be written, and how.

use lakehead_connector::{Alteration, Error, REFERENCE, Result};
use lakehead_table::Layout;

use super::IcebergSnapshot;
use crate::definition::Definition;
use crate::manifest::decimal_size;
use crate::metadata::MAIN;
use crate::properties::ENCRYPTION_KEY;
use crate::properties::METADATA_PATH;
use crate::schema::{Field, all_fields};
use crate::values::Primitive;
use lakehead_table::partitioning::Transform;

const NEW_TABLE: &str = "Write to a new table.";

impl IcebergSnapshot {
    /// How to write files for the table once it has this definition.
    pub(super) fn layout_in(&self, definition: &Definition) -> Result<Layout> {
        self.check_writable()?;
        let (view, table) = (&self.view, self.table());
        self.check_arrangement(definition)?;
        let (schema, stored) = view.schemas(definition)?;
        let layout = Layout::in_place(
            table.location(),
            &schema,
            &stored,
            Some(view.partitioning()),
        )?;
        let encoder = layout
            .encoder
            .with_field_ids(&definition.stored(Primitive::in_files));
        Layout {
            encoder,
            rules: definition.rules()?,
            ..layout
        }
        .with_primary_key(&definition.primary_key())
    }

    /// Refuses a definition that does not go with the table's partition specs and sort order. Other engines could not load it.
    fn check_arrangement(&self, definition: &Definition) -> Result<()> {
        let (table, columns) = (self.table(), &definition.schema.fields);
        let (metadata, root) = (table.metadata(), &table.location().root);
        let refuse = |problem: String, hint| {
            Err(Error::unsupported(format!("{root} {problem}.")).with_hint(hint))
        };
        let name_of = |id: i32| metadata.field(id).map_or("a field", |field| &field.name);
        for level in table
            .specs
            .get(&metadata.default_spec_id)
            .into_iter()
            .flatten()
            .filter(|level| !level.is_void)
        {
            // Values are written in the widest type that the column has had.
            let is_narrowed = |column: &Field| {
                column.primitive() != level.source_type
                    && metadata.schemas.iter().any(|schema| {
                        schema.fields.iter().any(|known| {
                            known.id == column.id && known.primitive() == column.primitive()
                        })
                    })
            };
            if columns
                .iter()
                .find(|column| Some(column.id) == level.source)
                .is_none_or(is_narrowed)
            {
                return refuse(
                    format!(
                        "is partitioned by {}, which must stay a column with its type, and cannot be a nested field",
                        level.source.map_or(level.name.as_str(), name_of)
                    ),
                    NEW_TABLE,
                );
            }
            if let (Some(Transform::Truncate(width)), Some(Primitive::Decimal(precision, _))) =
                (level.transform, level.result)
                && 10_u128.pow(precision.into()) + u128::from(width)
                    > 1 << (8 * decimal_size(precision) - 1)
            {
                return refuse(
                    format!(
                        "has the partition field {}, whose values may not fit its type",
                        level.name
                    ),
                    "Truncate by less, or give the column more digits.",
                );
            }
        }
        for level in table.specs.values().flatten() {
            if columns
                .iter()
                .any(|column| column.name == level.name && Some(column.id) != level.source)
            {
                return refuse(
                    format!(
                        "has a partition field called {}, so no other column can have that name",
                        level.name
                    ),
                    "Choose another.",
                );
            }
        }
        let kept = all_fields(columns);
        match metadata
            .sorted_by()
            .find(|&id| kept.iter().all(|field| field.id != id))
        {
            Some(id) => refuse(
                format!(
                    "is sorted by {}, which must stay a column with its type",
                    name_of(id)
                ),
                NEW_TABLE,
            ),
            None => Ok(()),
        }
    }

    /// The table's definition after `alteration`.
    pub(super) fn altered(&self, alteration: &Alteration) -> Result<Definition> {
        self.check_writable()?;
        let altered =
            self.view
                .definition
                .altered(alteration, self.table().metadata(), &self.view.keys);
        altered.map_err(|error| error.at(&self.table().location().root))
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        const COPY: &str = "Use the tool that wrote it, or copy it to a new table with COPY.";
        let (table, location) = (self.table(), self.table().location());
        let (version, has) = (table.metadata().format_version, |name| {
            table.metadata().properties.contains_key(name)
        });
        let (obstacle, hint) = match table
            .specs
            .values()
            .flatten()
            .find(|level| level.result.is_none() && !level.is_void)
        {
            _ if table.folder.file.is_some() => (
                "is named by one of its metadata files".to_owned(),
                "Name its folder.",
            ),
            _ if table.file.number.is_none() && location.keeper.is_none() => (
                "is kept by a catalog, which would never learn of a commit by its path".to_owned(),
                "ATTACH the catalog, and use the table's name.",
            ),
            _ if location.keeper.is_some() && !table.paths.is_at_home() => (
                "has another location in its metadata than in its catalog".to_owned(),
                COPY,
            ),
            _ if location
                .options
                .get(REFERENCE)
                .is_some_and(|name| name != MAIN) =>
            {
                (
                    "is opened at a branch or a tag".to_owned(),
                    "Leave the option ref out.",
                )
            }
            _ if version != 2 => (
                format!("has version {version} of the format, and not 2"),
                COPY,
            ),
            _ if let Some(name) = [METADATA_PATH, ENCRYPTION_KEY]
                .into_iter()
                .find(|&name| has(name)) =>
            {
                (format!("has the property {name}"), COPY)
            }
            Some(level) => (
                format!(
                    "has the partition field {}, whose transform or column is unknown",
                    level.name
                ),
                COPY,
            ),
            None => return Ok(()),
        };
        Err(Error::unsupported(format!(
            "the Iceberg table {} {obstacle}, so Lakehead only reads it.",
            location.root
        ))
        .with_hint(hint))
    }
}
