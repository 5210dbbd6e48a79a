//! The suite for sinks.

use fastrand::Rng;
use lakehead_connector::{
    Advance, DataFormat, ErrorKind, PackedRows, Partition, ReadContext, Result, Row,
    TableDefinition, TableSchema, Task, WriteMode, WriteRequest,
};
use lakehead_planner::{Job, Message};

use crate::model::{project, surplus};
use crate::trial::Trial;
use crate::{Subject, Violation};

/// There is one random job for this many trials.
const TRIALS_PER_JOB: usize = 8;

impl Subject {
    /// Tests a sink, on a declared table that is empty. Random jobs write some of the rows, in
    /// every mode and format, with tasks that abort or are tried twice. After each step the table
    /// must equal the model. It is left with all the rows, and [`Subject::check`] runs on it.
    pub async fn check_writes(&self) -> Result<(), Violation> {
        let mut run = Run::new(self).await?;
        run.job(WriteMode::Create, &self.rows[..self.rows.len() / 2])
            .await?;
        run.refuses_to_create().await?;
        for _ in 0..self.trials.div_ceil(TRIALS_PER_JOB) {
            let modes = [
                WriteMode::Append,
                WriteMode::ReplacePartitions,
                WriteMode::Replace,
            ];
            let (mode, count) = (
                modes[run.rng.usize(..modes.len())],
                run.rng.usize(..=self.rows.len().min(8)),
            );
            let rows = run.rng.choose_multiple(self.rows.iter().cloned(), count);
            match run.rng.u8(..4) {
                0 => run.aborted_job(mode, &rows).await?,
                _ => run.job(mode, &rows).await?,
            }
        }
        run.stream().await?;
        run.job(WriteMode::Replace, &self.rows).await?;
        self.check().await
    }
}

pub(crate) struct Run<'a> {
    pub(crate) subject: &'a Subject,
    pub(crate) schema: TableSchema,
    /// The rows that the table should have.
    pub(crate) model: Vec<Row>,
    rng: Rng,
}

impl<'a> Run<'a> {
    /// Starts on a table that is empty.
    pub(crate) async fn new(subject: &'a Subject) -> Result<Self> {
        let schema = subject
            .connectors
            .open(&subject.definition, &subject.cx)
            .await?
            .schema()
            .clone();
        Ok(Self {
            subject,
            schema,
            model: Vec::new(),
            rng: Rng::with_seed(subject.seed),
        })
    }

    pub(crate) async fn job(&mut self, mode: WriteMode, rows: &[Row]) -> Result<(), Violation> {
        let job = self.begin(mode).await?;
        let messages = self.tasks(&job, rows, None).await?;
        self.expect("before its job committed").await?;
        let committed = job.commit(&messages, None).await?;

        let columns = self.schema.columns();
        let keys: Vec<_> = self
            .schema
            .keys()
            .iter()
            .filter_map(|key| columns.index_of(key.name()).ok())
            .collect();
        let written: Vec<_> = rows.iter().map(|row| project(row, &keys)).collect();
        let reported = Row::from_columns(&Partition::to_columns(
            &committed.partitions,
            self.schema.keys(),
        )?)?;
        if let Some(values) = written.iter().find(|values| !reported.contains(values)) {
            return Err(Violation(format!(
                "a commit did not report the partition {values:?}"
            )));
        }
        self.model.retain(|row| match mode {
            WriteMode::Replace => false,
            WriteMode::ReplacePartitions => {
                !keys.is_empty() && !written.contains(&project(row, &keys))
            }
            _ => true,
        });
        self.model.extend_from_slice(rows);
        self.expect(&format!("after a commit in the mode {mode:?}"))
            .await?;
        // An engine that missed the answer aborts.
        job.abort(&messages).await?;
        self.expect("after an abort that followed a commit").await
    }

    async fn aborted_job(&mut self, mode: WriteMode, rows: &[Row]) -> Result<(), Violation> {
        let job = self.begin(mode).await?;
        job.abort(&self.tasks(&job, rows, None).await?).await?;
        self.expect("after its job aborted").await
    }

    async fn refuses_to_create(&mut self) -> Result<(), Violation> {
        if let Ok(job) = self.begin(WriteMode::Create).await
            && job
                .commit(&self.tasks(&job, &self.subject.rows, None).await?, None)
                .await
                .is_ok()
            && !self.model.is_empty()
        {
            return Err(Violation(
                "the mode Create wrote to a table that had rows".to_owned(),
            ));
        }
        self.expect("after a refused job").await
    }

    /// Two copies of one stream. The one that is behind must be fenced.
    async fn stream(&mut self) -> Result<(), Violation> {
        let (job, rival) = (
            self.begin(WriteMode::Append).await?,
            self.begin(WriteMode::Append).await?,
        );
        let mut from = None;
        for (epoch, rows) in (0..3).zip(self.subject.rows.chunks(2)) {
            let advance = Advance::new("test", from, epoch.to_string());
            job.commit(&self.tasks(&job, rows, Some(epoch)).await?, Some(&advance))
                .await?;
            self.model.extend_from_slice(rows);
            let repeated = rival
                .commit(
                    &self.tasks(&rival, rows, Some(epoch)).await?,
                    Some(&advance),
                )
                .await;
            if !repeated.is_err_and(|error| *error.kind() == ErrorKind::Conflict) {
                return Err(Violation(
                    "an epoch was committed from a position that had been left".to_owned(),
                ));
            }
            self.job(WriteMode::Append, &[]).await?;
            let Subject {
                connectors,
                definition,
                cx,
                ..
            } = self.subject;
            from = connectors.position(definition, "test", cx).await?;
            if from != Some(advance.to) {
                return Err(Violation(format!(
                    "after epoch {epoch}, the stream's position is {from:?}"
                )));
            }
        }
        Ok(())
    }

    async fn begin(&self, mode: WriteMode) -> Result<Job> {
        let Subject {
            connectors,
            definition,
            cx,
            ..
        } = self.subject;
        connectors
            .write(
                definition,
                &WriteRequest::new(self.schema.clone(), mode),
                cx,
            )
            .await
    }

    /// Shares the rows among two tasks. Each has a first try that aborts, or whose message is lost.
    pub(crate) async fn tasks(
        &mut self,
        job: &Job,
        rows: &[Row],
        epoch: Option<u64>,
    ) -> Result<Vec<Message>> {
        let Subject { connectors, cx, .. } = self.subject;
        let (writers, columns) = (
            connectors.writers(&job.writers().to_bytes()?)?,
            self.schema.columns(),
        );
        let (first, second) = rows.split_at(self.rng.usize(..=rows.len()));
        let mut messages = Vec::new();
        for (id, rows) in [(0, first), (1, second)] {
            for is_last_try in [false, true] {
                let format = DataFormat::ALL[self.rng.usize(..DataFormat::ALL.len())];
                let mut writer = writers.create(
                    epoch.map_or(Task::new(id), |epoch| Task::in_epoch(id, epoch)),
                    format,
                    cx,
                );
                for rows in rows.chunks(5) {
                    match format {
                        DataFormat::Row => writer.write_rows(rows.to_vec()).await?,
                        DataFormat::PackedRow => {
                            writer
                                .write_packed_rows(PackedRows::from_rows(rows, columns)?)
                                .await?
                        }
                        DataFormat::Columnar => {
                            writer
                                .write_columns(Row::to_columns(rows, columns)?)
                                .await?
                        }
                    }
                }
                match is_last_try || self.rng.bool() {
                    true => messages.extend(Some(writer.commit().await?).filter(|_| is_last_try)),
                    false => writer.abort().await?,
                }
            }
        }
        Ok(messages)
    }

    pub(crate) async fn expect(&self, when: &str) -> Result<(), Violation> {
        let Subject { definition, cx, .. } = self.subject;
        self.expect_in(definition, cx, &self.model, when).await
    }

    pub(crate) async fn expect_in(
        &self,
        definition: &TableDefinition,
        cx: &ReadContext,
        rows: &[Row],
        when: &str,
    ) -> Result<(), Violation> {
        let connectors = &self.subject.connectors;
        let table = connectors.open(definition, cx).await?;
        let found = Trial::everything(&table, DataFormat::Columnar, false)
            .run(&table, connectors, cx)
            .await?;
        match (surplus(&found, rows), surplus(rows, &found)) {
            (Some(row), _) => Err(Violation(format!(
                "{when}, the table has a row that it should not: {row:?}"
            ))),
            (_, Some(row)) => Err(Violation(format!("{when}, the table lacks a row: {row:?}"))),
            _ => Ok(()),
        }
    }
}
