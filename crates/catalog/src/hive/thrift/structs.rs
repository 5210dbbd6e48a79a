//! The numbers that the metastore's interface gives to the fields of its structs.

use super::value::Struct;
use crate::hive::metastore::{Column, Descriptor, Parameters, Partition, Serde, Table};

pub(super) const TABLE_DESCRIPTOR: i16 = 7;
pub(super) const TABLE_PARAMETERS: i16 = 9;
pub(super) const DESCRIPTOR_COLUMNS: i16 = 1;

impl Table {
    pub(super) fn from_thrift(table: &Struct) -> Self {
        Self {
            name: table.text(1),
            storage_descriptor: Descriptor::from_thrift(table.inner(TABLE_DESCRIPTOR)),
            partition_keys: table.structs(8).map(Column::from_thrift).collect(),
            parameters: table.parameters(TABLE_PARAMETERS),
            table_type: Some(table.text(12)),
        }
    }

    pub(super) fn to_thrift(&self, database: &str, owner: &str) -> Struct {
        let named = Struct::default()
            .with(1, &self.name)
            .with(2, database)
            .with(3, owner);
        let described = named
            .with(TABLE_DESCRIPTOR, self.storage_descriptor.to_thrift())
            .with(
                8,
                Vec::from_iter(self.partition_keys.iter().map(Column::to_thrift)),
            );
        described
            .with(TABLE_PARAMETERS, &self.parameters)
            .with(12, self.table_type.as_deref().unwrap_or_default())
    }
}

impl Descriptor {
    fn from_thrift(descriptor: &Struct) -> Self {
        let serde = descriptor.inner(7);
        Self {
            columns: descriptor
                .structs(DESCRIPTOR_COLUMNS)
                .map(Column::from_thrift)
                .collect(),
            location: descriptor.text(2),
            input_format: descriptor.text(3),
            output_format: descriptor.text(4),
            serde_info: Serde {
                serialization_library: serde.text(2),
                parameters: serde.parameters(3),
            },
            bucket_columns: descriptor.texts(8),
        }
    }

    fn to_thrift(&self) -> Struct {
        const NO_BUCKETS: i32 = -1;
        let serde = Struct::default()
            .with(2, &self.serde_info.serialization_library)
            .with(3, &self.serde_info.parameters);
        let files = Struct::default()
            .with(
                DESCRIPTOR_COLUMNS,
                Vec::from_iter(self.columns.iter().map(Column::to_thrift)),
            )
            .with(2, &self.location);
        // Hive's own clients fail on lists that are missing.
        let lists = files
            .with(8, &[] as &[String])
            .with(9, Vec::<Struct>::new())
            .with(10, &Parameters::new());
        lists
            .with(3, &self.input_format)
            .with(4, &self.output_format)
            .with(6, NO_BUCKETS)
            .with(7, serde)
    }
}

impl Column {
    pub(super) fn from_thrift(column: &Struct) -> Self {
        Self {
            name: column.text(1),
            kind: column.text(2),
        }
    }

    pub(super) fn to_thrift(&self) -> Struct {
        Struct::default().with(1, &self.name).with(2, &self.kind)
    }
}

impl Partition {
    pub(super) fn from_thrift(partition: &Struct) -> Self {
        Self {
            values: partition.texts(1),
            storage_descriptor: Descriptor::from_thrift(partition.inner(6)),
        }
    }

    pub(super) fn to_thrift(&self, database: &str, table: &str) -> Struct {
        let named = Struct::default()
            .with(1, &self.values[..])
            .with(2, database)
            .with(3, table);
        named
            .with(6, self.storage_descriptor.to_thrift())
            .with(7, &Parameters::new())
    }
}
