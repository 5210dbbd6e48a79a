//! Column mapping: the names that users see, and the names and ids in the files.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayData, RecordBatch, RecordBatchOptions, make_array};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use delta_kernel::Snapshot;
use delta_kernel::engine::arrow_conversion::TryFromKernel;
use delta_kernel::schema::{self as kernel, StructType};
use delta_kernel::table_features::ColumnMappingMode;
use lakehead_connector::{Result, ScanRequest, TableSchema};
use lakehead_formats::normalize;

/// One schema under two sets of names. Without column mapping they are the same.
pub(crate) struct Columns {
    pub(crate) logical: TableSchema,
    pub(crate) physical: TableSchema,
    /// The physical name for each field id, if files are matched by id.
    pub(crate) names_by_id: BTreeMap<i32, String>,
}

impl Columns {
    pub(crate) fn new(snapshot: &Snapshot) -> Result<Self> {
        let table = snapshot.table_configuration();
        let plain = |schema: &StructType| -> Result<_> {
            Ok(TableSchema::new(normalize(
                Schema::try_from_kernel(schema)?.fields(),
            )))
        };
        let logical =
            plain(&snapshot.schema())?.partitioned_by(table.logical_partition_columns())?;
        let mut columns = Self {
            physical: plain(&table.physical_schema())?,
            logical,
            names_by_id: BTreeMap::new(),
        };
        let keys: Vec<_> = columns
            .logical
            .keys()
            .iter()
            .map(|it| columns.physical_name(it.name()))
            .collect();
        columns.physical = columns.physical.partitioned_by(keys)?;
        if table.column_mapping_mode() == ColumnMappingMode::Id {
            columns.note_ids(&snapshot.schema().as_ref().clone().into());
        }
        Ok(columns)
    }

    fn note_ids(&mut self, data_type: &kernel::DataType) {
        match data_type {
            kernel::DataType::Struct(fields) => {
                for field in fields.fields() {
                    let id = field
                        .column_mapping_id()
                        .and_then(|it| i32::try_from(it).ok());
                    self.names_by_id.extend(
                        id.map(|id| (id, field.physical_name(ColumnMappingMode::Id).to_owned())),
                    );
                    self.note_ids(field.data_type());
                }
            }
            kernel::DataType::Array(list) => self.note_ids(list.element_type()),
            kernel::DataType::Map(map) => [map.key_type(), map.value_type()]
                .into_iter()
                .for_each(|it| self.note_ids(it)),
            _ => {}
        }
    }

    fn physical_name(&self, logical: &str) -> String {
        let position = self.logical.columns().index_of(logical).ok();
        position
            .map_or(logical, |it| self.physical.columns().field(it).name())
            .to_owned()
    }

    /// The same request, in the files' names.
    pub(crate) fn physical_request(&self, request: &ScanRequest) -> Result<ScanRequest> {
        let positions = request
            .columns
            .fields()
            .iter()
            .map(|it| self.logical.columns().index_of(it.name()));
        let mut physical = request.clone();
        physical.columns = Arc::new(
            self.physical
                .columns()
                .project(&positions.collect::<Result<Vec<_>, _>>()?)?,
        );
        physical
            .predicates
            .iter_mut()
            .for_each(|it| it.rename_columns(&|name| self.physical_name(name)));
        Ok(physical)
    }
}

/// A batch in the files' names, under the names of `logical`.
pub(crate) fn relabel(batch: &RecordBatch, logical: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(logical.fields());
    let columns = columns
        .map(|(column, field)| relabeled(column.to_data(), field.data_type()).map(make_array));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(logical),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}

fn relabeled(data: ArrayData, logical: &DataType) -> Result<ArrayData> {
    let fields = match logical {
        _ if data.data_type() == logical => return Ok(data),
        DataType::List(child) | DataType::Map(child, _) => std::slice::from_ref(child),
        DataType::Struct(children) => children,
        _ => &[],
    };
    let children = data
        .child_data()
        .iter()
        .zip(fields)
        .map(|(child, field)| relabeled(child.clone(), field.data_type()));
    let children = children.collect::<Result<_>>()?;
    Ok(data
        .into_builder()
        .data_type(logical.clone())
        .child_data(children)
        .build()?)
}
