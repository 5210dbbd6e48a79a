//! Rows in memory as a table.

use arrow::array::RecordBatch;
use lakehead_connector::{
    EditRows, Error, Estimate, InlineRows, ReadContext, Result, Scan, ScanRequest, Source,
    TableDefinition, TableSchema,
};

use crate::Table;

impl Table {
    /// A table of these `batches`, which have the columns of `schema`.
    #[doc(hidden)]
    pub fn of_rows(
        schema: TableSchema,
        batches: Vec<RecordBatch>,
        editor: Option<Box<dyn EditRows>>,
    ) -> Self {
        Self::new(Memory {
            schema,
            batches,
            editor,
        })
    }
}

struct Memory {
    schema: TableSchema,
    batches: Vec<RecordBatch>,
    editor: Option<Box<dyn EditRows>>,
}

impl Source for Memory {
    const NAME: &str = "memory";

    type Split = InlineRows;

    async fn open(_: &TableDefinition, _: &ReadContext) -> Result<Self> {
        Err(Error::unsupported("a program's own data has no location"))
    }

    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    async fn estimate(&self, _: &ReadContext) -> Result<Option<Estimate>> {
        Ok(Some(Estimate::of_rows(
            self.batches
                .iter()
                .map(|batch| batch.num_rows() as u64)
                .sum(),
        )))
    }

    fn edit(&self) -> Option<&dyn EditRows> {
        self.editor.as_deref()
    }

    fn scan(&self, request: ScanRequest) -> Scan<InlineRows> {
        let size = request.context.batch_size();
        let slices = move |batch: RecordBatch| {
            let rows = batch.num_rows();
            (0..rows)
                .step_by(size)
                .map(move |start| InlineRows(batch.slice(start, size.min(rows - start))))
        };
        Scan::of(self.batches.clone().into_iter().flat_map(slices))
    }
}
