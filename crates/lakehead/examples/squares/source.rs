use std::sync::Arc;

use lakehead::arrow::datatypes::{DataType::Int64, Field};
use lakehead::connector::*;

/// `squares://5` is the first five numbers, each with its square.
pub(crate) struct Squares(TableSchema, u16);

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Span(std::ops::Range<i64>);

impl Source for Squares {
    const NAME: &str = "squares";
    const SCHEMES: &[&str] = &["squares"];
    type Split = Span;

    async fn open(table: &TableDefinition, _: &ReadContext) -> Result<Self> {
        let count = table.location.trim_start_matches("squares://").parse();
        let count = count.map_err(|_| Error::invalid("write it as squares://5"))?;
        let columns = ["n", "square"].map(|name| Field::new(name, Int64, false));
        Ok(Self(TableSchema::new(columns.to_vec()), count))
    }

    fn schema(&self) -> &TableSchema {
        &self.0
    }

    fn scan(&self, _: ScanRequest) -> Scan<Span> {
        let end = i64::from(self.1);
        Scan::of([Span(0..end / 2), Span(end / 2..end)])
    }
}

impl ReaderFactory for Span {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader {
        let row = |n: i64| Row(vec![n.into(), (n * n).into()]);
        Reader::from_rows(self.0.clone().map(row), cx)
    }
}
