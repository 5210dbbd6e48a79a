//! The suite for table formats: isolation, and what a table does with its versions.

use std::time::Duration;

use futures::TryStreamExt;
use lakehead_connector::{
    ErrorKind, History, ReadContext, Result, Row, Vacuum, Version, WriteMode, WriteRequest,
};
use lakehead_planner::Table;

use crate::writes::Run;
use crate::{Subject, Violation};

impl Subject {
    /// Tests a table format's isolation, on a declared table that is empty. Overwrites run beside
    /// appends and each other. If the table keeps versions, it tests time travel, restore, compaction
    /// and vacuum too. It needs at least eight rows, which should share partitions.
    pub async fn check_table(&self) -> Result<(), Violation> {
        let mut run = Run::new(self).await?;
        let (first, second) = self.rows.split_at(self.rows.len() / 2);
        for mode in [WriteMode::ReplacePartitions, WriteMode::Replace] {
            run.overwrite_spares_later_rows(mode, first, second).await?;
            run.second_overwrite_conflicts(mode, first).await?;
        }
        match self.open().await?.history() {
            Ok(history) => run.versions(history, first, second).await,
            Err(_) => Ok(()),
        }
    }

    async fn open(&self) -> Result<Table> {
        self.connectors.open(&self.definition, &self.cx).await
    }

    /// The context of a statement that has taken its snapshot, in order to overwrite the table.
    async fn statement(&self) -> Result<ReadContext> {
        let cx = self.cx.clone().for_statement();
        self.connectors
            .take_snapshot(&self.definition, &cx)
            .await
            .map(|()| cx)
    }
}

impl Run<'_> {
    /// Compaction, where there is any, mixes the snapshot's rows with the later ones meanwhile.
    async fn overwrite_spares_later_rows(
        &mut self,
        mode: WriteMode,
        old: &[Row],
        later: &[Row],
    ) -> Result<(), Violation> {
        self.job(WriteMode::Replace, old).await?;
        let cx = self.subject.statement().await?;
        self.write(WriteMode::Append, later, &self.subject.cx)
            .await?;
        if let Ok(history) = self.subject.open().await?.history() {
            history.optimize().await?;
        }
        self.expect_in(
            &self.subject.definition,
            &cx,
            old,
            "for a statement that began before an append",
        )
        .await?;
        self.write(mode, old, &cx).await?;
        self.model.extend_from_slice(later);
        self.expect(&format!(
            "after an overwrite in the mode {mode:?} beside an append"
        ))
        .await
    }

    async fn second_overwrite_conflicts(
        &mut self,
        mode: WriteMode,
        rows: &[Row],
    ) -> Result<(), Violation> {
        for start in [rows, &[]] {
            self.job(WriteMode::Replace, start).await?;
            let cx = self.subject.statement().await?;
            self.job(WriteMode::ReplacePartitions, &rows[..1]).await?;
            if !self
                .write(mode, rows, &cx)
                .await
                .is_err_and(|error| *error.kind() == ErrorKind::Conflict)
            {
                return Err(Violation(format!(
                    "an overwrite in the mode {mode:?} did not conflict with another of the same partition"
                )));
            }
            self.expect("after an overwrite that met a conflict")
                .await?;
        }
        Ok(())
    }

    async fn versions(
        &mut self,
        history: &dyn History,
        first: &[Row],
        second: &[Row],
    ) -> Result<(), Violation> {
        let mut past = Vec::new();
        for (mode, rows, expected) in [
            (WriteMode::Replace, first, first),
            (WriteMode::Append, second, &self.subject.rows),
            (WriteMode::Replace, second, second),
        ] {
            self.write(mode, rows, &self.subject.cx).await?;
            let latest = history
                .versions()
                .try_next()
                .await?
                .ok_or(Violation("the table lists no version".to_owned()))?;
            past.push((Version::Number(latest.version), expected));
        }
        let mut definition = self.subject.definition.clone();
        for &(version, rows) in &past {
            definition.version = version;
            self.expect_in(
                &definition,
                &self.subject.cx,
                rows,
                &format!("as of {version:?}"),
            )
            .await?;
        }
        history.vacuum(Vacuum::default()).await?;
        history.restore(past[1].0).await?;
        self.model = past[1].1.to_vec();
        self.expect("after a restore").await?;

        let mut at_once = Vacuum::default();
        at_once.retention = Some(Duration::ZERO);
        history.optimize().await?;
        history.vacuum(at_once).await?;
        self.expect("after compaction and a vacuum").await?;
        if history.restore(past[2].0).await.is_ok() {
            self.model = past[2].1.to_vec();
        }
        self.expect("after a restore to a version that was vacuumed")
            .await
    }

    /// One whole job, which leaves the model as it is.
    async fn write(&mut self, mode: WriteMode, rows: &[Row], cx: &ReadContext) -> Result<()> {
        let request = WriteRequest::new(self.schema.clone(), mode);
        let job = self
            .subject
            .connectors
            .write(&self.subject.definition, &request, cx)
            .await?;
        job.commit(&self.tasks(&job, rows, None).await?, None)
            .await?;
        job.close().await
    }
}
