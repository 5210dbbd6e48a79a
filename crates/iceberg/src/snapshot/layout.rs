//! Whether a table can be written, and how.

use lakehead_connector::{Alteration, Error, REFERENCE, Result};
use lakehead_table::Layout;

use super::IcebergSnapshot;
use crate::definition::Definition;
use crate::metadata::MAIN;
use crate::properties::METADATA_PATH;
use crate::values::Primitive;

impl IcebergSnapshot {
    /// How to write files for the table once it has this definition.
    pub(super) fn layout_in(&self, definition: &Definition) -> Result<Layout> {
        self.check_writable()?;
        let (view, table) = (&self.view, self.table());
        let fields = &definition.schema.fields;
        for level in table
            .specs
            .get(&table.metadata().default_spec_id)
            .into_iter()
            .flatten()
            .filter(|level| !level.is_void)
        {
            if !fields.iter().any(|column| Some(column.id) == level.source) {
                let column = level
                    .source
                    .and_then(|id| table.metadata().field(id))
                    .map_or(&level.name, |field| &field.name);
                return Err(Error::unsupported(format!("{} is partitioned by {column}, which must stay a column with its type, and cannot be a nested field.", table.location().root))
                    .with_hint("Write to a new table."));
            }
        }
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
            _ if table.file.number.is_none() => (
                "is kept by a catalog, which would never learn of a commit by its path".to_owned(),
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
            _ if let Some(name) = [METADATA_PATH, "encryption.key-id"]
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
