//! Checkpoints. The kernel says what one holds. It is written here, since the kernel never syncs.

use std::sync::Arc;

use delta_kernel::Snapshot;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::table_configuration::TableConfiguration;
use lakehead_connector::{Error, Result};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use serde_json::json;

use super::definition::features;
use crate::Delta;
use crate::log::{Log, refused};
use crate::properties::FILE_RETENTION;

impl Delta {
    /// How many commits a reader replays on top of the last checkpoint.
    pub fn commits_since_checkpoint(&self) -> u64 {
        self.version()
            - self
                .log()
                .snapshot
                .log_segment()
                .checkpoint_version
                .unwrap_or(0)
    }

    /// This snapshot as the kernel must see it. It refuses a protocol that allows generated columns
    /// and their like, though no checkpoint depends on those, and the change feed's does. The
    /// checkpoint's own protocol and metadata come from the log.
    fn for_checkpoint(&self) -> Result<Snapshot> {
        const REFUSED: [&str; 3] = ["checkConstraints", "generatedColumns", "identityColumns"];
        let (mut protocol, mut metadata) = self.definition();
        if protocol["minWriterVersion"] == 7 {
            let kept = features(&protocol)
                .into_iter()
                .filter(|name| !REFUSED.contains(name));
            protocol["writerFeatures"] = json!(kept.collect::<Vec<_>>());
        } else {
            protocol = json!({"minReaderVersion": 1, "minWriterVersion": 2});
        }
        if self.property(FILE_RETENTION).is_some() {
            let hours = self
                .file_retention()
                .as_secs()
                .div_ceil(3600)
                .min(u32::MAX.into());
            metadata["configuration"][FILE_RETENTION] = format!("interval {hours} hours").into();
        }
        let snapshot = &self.log().snapshot;
        let configured = || {
            let (metadata, protocol) = (
                serde_json::from_value(metadata)?,
                serde_json::from_value(protocol)?,
            );
            let table = TableConfiguration::try_new(
                metadata,
                protocol,
                snapshot.table_root().clone(),
                snapshot.version(),
            )?;
            Snapshot::new(snapshot.log_segment().clone(), table)
        };
        configured().map_err(refused)
    }

    /// Writes a checkpoint of this snapshot.
    pub async fn checkpoint(&self) -> Result<()> {
        let snapshot = self.for_checkpoint()?;
        let (bytes, actions) = self.log().run(move |log| encode(log, snapshot)).await?;
        let (commits, version) = (self.commits(), self.version());
        let (store, folder) = (&commits.store, &commits.folder);
        // One that is there may be in a reader's hands, who knows its size.
        if store
            .put_if_absent(
                &format!("{folder}{version:020}.checkpoint.parquet"),
                bytes.into(),
            )
            .await?
        {
            let hint = json!({"version": version, "size": actions}).to_string();
            store
                .put(&format!("{folder}_last_checkpoint"), hint.into())
                .await?;
        }
        Ok(())
    }
}

/// The checkpoint's bytes, and how many actions it has.
fn encode(log: &Log, snapshot: Snapshot) -> Result<(Vec<u8>, usize)> {
    let failed =
        |error: ParquetError| Error::invalid(format!("a checkpoint cannot be encoded: {error}"));
    let engine = log.engine.as_ref();
    let checkpoint = Arc::new(snapshot)
        .create_checkpoint_writer(engine)
        .map_err(refused)?;
    let (mut file, mut actions) = (None, 0);
    for part in checkpoint.checkpoint_data(engine).map_err(refused)? {
        let batch = part
            .and_then(|it| it.apply_selection_vector()?.try_into_record_batch())
            .map_err(refused)?;
        let file = match &mut file {
            Some(file) => file,
            none => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .build();
                none.insert(
                    ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties))
                        .map_err(failed)?,
                )
            }
        };
        file.write(&batch).map_err(failed)?;
        actions += batch.num_rows();
    }
    let file = file.ok_or_else(|| Error::damaged("its log has no actions. Restore it."))?;
    Ok((file.into_inner().map_err(failed)?, actions))
}
