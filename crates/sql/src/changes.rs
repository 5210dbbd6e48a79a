//! A table's changes, as a table to query.

use lakehead_connector::{
    ChangeFeed, Error, InlineRows, ReadContext, Result, Scan, ScanRequest, Source, TableDefinition,
    TableSchema,
};

pub(crate) struct Changes(pub(crate) ChangeFeed);

impl Source for Changes {
    const NAME: &str = "changes";

    type Split = InlineRows;

    async fn open(_: &TableDefinition, _: &ReadContext) -> Result<Self> {
        Err(Error::unsupported(
            "a change feed has no location of its own",
        ))
    }

    fn schema(&self) -> &TableSchema {
        self.0.schema()
    }

    fn scan(&self, _: ScanRequest) -> Scan<InlineRows> {
        Scan::Whole(self.0.splits())
    }
}
