//! The suite for streams.

use std::sync::Arc;

use futures::TryStreamExt;
use lakehead_connector::{Boundary, DataFormat, Result, Row, Start, StreamRequest};
use lakehead_planner::{Offset, Reading, Stream, StreamMode};

use crate::model::surplus;
use crate::{Subject, Violation};

/// The rows are added in this many portions.
const PORTIONS: usize = 4;

/// Rows that were read, each run of them with the offset after it.
type Runs = Vec<(Vec<Row>, Offset)>;

impl Subject {
    /// Tests a stream, which is empty, in one of its modes. The suite has `append` add the rows in
    /// portions, of which the first must show every column. It reads each with a source that it opens
    /// afresh, in every format, and then resumes from every offset that it was given.
    pub async fn check_stream(
        &self,
        mode: StreamMode,
        append: impl AsyncFn(&[Row]),
    ) -> Result<(), Violation> {
        let (mut runs, mut at) = (Runs::new(), None);
        for (portion, format) in self
            .rows
            .chunks(self.rows.len().div_ceil(PORTIONS).max(1))
            .zip(DataFormat::ALL.into_iter().cycle())
        {
            append(portion).await;
            let read = self.read(mode, at.as_ref(), None, format).await?;
            same(&read, portion, "after more rows were added")?;
            at = read.last().map(|(_, offset)| offset.clone());
            runs.extend(read);
        }
        for (index, (_, offset)) in runs.iter().enumerate() {
            let rest: Vec<_> = runs[index + 1..]
                .iter()
                .flat_map(|(rows, _)| rows.clone())
                .collect();
            same(
                &self
                    .read(mode, Some(offset), None, DataFormat::Columnar)
                    .await?,
                &rest,
                &format!("from {offset:?}"),
            )?;
        }
        for format in DataFormat::ALL {
            same(
                &self.read(mode, None, Some(Start::Earliest), format).await?,
                &self.rows,
                "from the earliest",
            )?;
        }
        same(
            &self
                .read(mode, None, Some(Start::Latest), DataFormat::Columnar)
                .await?,
            &[],
            "from the latest",
        )?;
        let resumed = self
            .read(
                mode,
                at.as_ref(),
                Some(Start::Earliest),
                DataFormat::Columnar,
            )
            .await?;
        same(
            &resumed,
            &[],
            "from a sound position, which a start must not override",
        )
    }

    async fn open_stream(&self, mode: StreamMode) -> Result<Stream> {
        self.connectors
            .stream(&self.definition, mode, &self.cx)
            .await
    }

    /// All that follows a position, which passes through text as a stored one does.
    async fn read(
        &self,
        mode: StreamMode,
        stored: Option<&Offset>,
        start: Option<Start>,
        format: DataFormat,
    ) -> Result<Runs, Violation> {
        let stored = stored
            .map(|offset| serde_json::from_str::<Offset>(&serde_json::json!(offset).to_string()));
        let stored = stored
            .transpose()
            .map_err(|error| Violation(format!("an offset does not survive JSON: {error}")))?;
        let stream = self.open_stream(mode).await?;
        let mut at = stream.start(stored.as_ref(), start).await?;
        let schema = stream
            .schema(
                &stream.start(None, Some(Start::Earliest)).await?,
                &Default::default(),
            )
            .await?;
        let width = schema.columns().fields().len();
        let request = StreamRequest::new(schema, &stream.metadata(), &[], &self.cx);
        let own = |rows: Vec<Row>| {
            rows.into_iter()
                .map(|Row(values)| Row(values.into_iter().take(width).collect()))
                .collect()
        };
        let mut runs = Runs::new();
        match (stream.reading(), mode) {
            (Reading::MicroBatches(source), StreamMode::MicroBatches) => loop {
                let latest = source.latest(&at).await?;
                let rows = own(self
                    .epoch(&stream, &at, &latest.offset, &request, format)
                    .await?);
                runs.push((rows, latest.offset.clone()));
                let again = self
                    .epoch(
                        &self.open_stream(mode).await?,
                        &at,
                        &latest.offset,
                        &request,
                        format,
                    )
                    .await?;
                same(
                    &runs[runs.len() - 1..],
                    &own(again),
                    "when an epoch was planned a second time",
                )?;
                at = latest.offset;
                if !latest.has_more {
                    return match source.latest(&at).await?.offset == at {
                        true => Ok(runs),
                        false => Err(Violation(
                            "the offset of a quiet stream moves, so each look would commit"
                                .to_owned(),
                        )),
                    };
                }
            },
            (Reading::Continuous(source), StreamMode::Continuous) => {
                for split in source.splits(&at, &request).await? {
                    let mut items = Arc::clone(&split)
                        .open(format, &self.cx.clone().with_batch_size(3))
                        .into_rows();
                    let mut transaction = Vec::new();
                    while let Some((rows, reached)) = items.try_next().await? {
                        at = source.merge(&at, &reached)?;
                        transaction.extend(own(rows));
                        if source.boundary(&reached)? != Boundary::Within {
                            runs.push((std::mem::take(&mut transaction), at.clone()));
                        }
                    }
                    if !transaction.is_empty() {
                        return Err(Violation(
                            "a split has ended within a transaction".to_owned(),
                        ));
                    }
                }
                Ok(runs)
            }
            _ => Err(Violation(format!("the stream is not offered as {mode:?}"))),
        }
    }

    /// The rows of a micro-batch, whose splits pass through bytes.
    async fn epoch(
        &self,
        stream: &Stream,
        from: &Offset,
        to: &Offset,
        request: &StreamRequest,
        format: DataFormat,
    ) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        if let Reading::MicroBatches(source) = stream.reading() {
            let mut splits = source.splits(from, to, request);
            while let Some(split) = splits.try_next().await? {
                let split = self.connectors.split(&split.to_bytes()?)?;
                rows.extend(
                    split
                        .open(format, &self.cx)
                        .into_rows()
                        .try_concat()
                        .await?,
                );
            }
        }
        Ok(rows)
    }
}

fn same(read: &[(Vec<Row>, Offset)], expected: &[Row], when: &str) -> Result<(), Violation> {
    let found: Vec<_> = read.iter().flat_map(|(rows, _)| rows.clone()).collect();
    match (surplus(&found, expected), surplus(expected, &found)) {
        (Some(row), _) => Err(Violation(format!(
            "{when}, the stream gave a row that it should not have: {row:?}"
        ))),
        (_, Some(row)) => Err(Violation(format!(
            "{when}, the stream left out a row: {row:?}"
        ))),
        _ => Ok(()),
    }
}
