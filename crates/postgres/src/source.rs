//! The connector itself: what the server must allow, and whether a position can be gone on from.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use arrow::datatypes::Fields;
use lakehead_connector::{
    Boundary, Consumer, Continuous, Error, ErrorKind, Lag, ReadContext, Result, Start,
    StreamRequest, StreamSource, TableDefinition, TableSchema, same_name,
};
use tokio::task::JoinSet;
use twox_hash::XxHash64;

use crate::catalog::Table;
use crate::connection::Connection;
use crate::login::{Purpose, connect};
use crate::monitor::{Seen, Shared, end_of_log};
use crate::offset::{Lsn, PostgresOffset, Stage};
use crate::rows::Rows;
use crate::settings::{PREFIX, Settings};
use crate::slot::{Found, Slot};
use crate::split::{Opening, PostgresSplit};

/// The first version that publishes a partitioned table as one.
const OLDEST_VERSION: u32 = 130_000;

/// A table as a stream of upserts and deletes, at `postgres://USER@HOST:PORT/DATABASE?table=SCHEMA.TABLE`.
pub struct Postgres {
    shared: Arc<Shared>,
    /// The cluster's system identifier.
    server: String,
    /// The name of a new stream's slot.
    slot: String,
    /// Where the log ended when it was opened.
    goal: Lsn,
    /// Whether the user has said to copy the table again, if changes are lost.
    may_copy_again: AtomicBool,
    /// A task that ends when the split must be planned again.
    monitor: tokio::sync::Mutex<JoinSet<()>>,
    cx: ReadContext,
}

impl StreamSource for Postgres {
    const NAME: &str = "postgres";
    const SCHEMES: &[&str] = &["postgres", "postgresql"];
    const OPTIONS: &[&str] = &[PREFIX];
    const SECRETS: &[&str] = &["postgres.password"];

    type Offset = PostgresOffset;

    async fn open(source: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let settings = Settings::new(source)?;
        let mut connection = connect(&settings, Purpose::Queries).await?;
        check_server(&mut connection, &settings).await?;
        let table = Table::describe(&mut connection, &settings, &source.columns).await?;
        if let Some(stray) = source.columns.iter().find(|declared| {
            !table
                .columns
                .iter()
                .any(|column| same_name(&column.name, declared.name()))
        }) {
            return Err(Error::invalid(format!(
                "--schema names the column {}, which {} does not have",
                stray.name(),
                table.name
            )));
        }
        if !table.generated.is_empty() {
            cx.warn(format!("the log leaves out the generated columns of {}, and so does the job: {}. Compute them with --select.", table.name, table.generated.join(", ")));
        }
        let system = connect(&settings, Purpose::Replication)
            .await?
            .query_one("IDENTIFY_SYSTEM")
            .await?;
        let job = cx
            .resource::<Consumer>()
            .map_or("", |consumer| &consumer.id);
        let own = format!(
            "lakehead_{:016x}",
            XxHash64::oneshot(
                0,
                format!("{job} {} {}", settings.database, table.name).as_bytes()
            )
        );
        let (slot, goal) = (
            settings.get("slot").map_or(own, str::to_owned),
            system.parse(2)?,
        );
        let seen = Seen {
            table: Arc::new(table),
            end: (goal, Instant::now()),
            read: Lsn(0),
            last_rows: Lsn(0),
            feedback: None,
        };
        let shared = Shared {
            settings,
            declared: source.columns.clone(),
            landed: Default::default(),
            taken: Default::default(),
            seen: Mutex::new(seen),
        };
        Ok(Self {
            shared: Arc::new(shared),
            server: system.text(0).to_owned(),
            slot,
            goal,
            may_copy_again: false.into(),
            monitor: Default::default(),
            cx: cx.clone(),
        })
    }

    fn identity(&self) -> Option<String> {
        let Settings {
            host,
            port,
            database,
            ..
        } = &self.shared.settings;
        Some(format!(
            "postgres://{host}:{port}/{database}?table={}",
            self.shared.seen().table.name
        ))
    }

    async fn overlaps(&self, _: &str, offset: &PostgresOffset) -> Result<bool> {
        Ok(offset.server == self.server && offset.table.oid == self.shared.seen().table.oid)
    }

    async fn start(
        &self,
        stored: Option<PostgresOffset>,
        start: Option<Start>,
    ) -> Result<PostgresOffset> {
        self.may_copy_again
            .store(start == Some(Start::Earliest), Ordering::Relaxed);
        let table = Arc::clone(&self.shared.seen().table);
        let at = stored.unwrap_or_else(|| PostgresOffset {
            server: self.server.clone(),
            slot: self.slot.clone(),
            entry: 0,
            table: table.shape(),
            stage: if start == Some(Start::Latest) {
                Stage::Skipping
            } else {
                Stage::New
            },
            lsn: Lsn(0),
        });
        let (mut connection, slot) = (
            connect(&self.shared.settings, Purpose::Queries).await?,
            Slot::new(&at.slot, &self.shared.settings)?,
        );
        if matches!(at.stage, Stage::New | Stage::Skipping) {
            slot.publish(&mut connection, &table, true).await?;
        }
        self.shared.landed.send_replace(at.lsn);
        Ok(at)
    }

    async fn schema(&self, _: &PostgresOffset, _: &Fields) -> Result<TableSchema> {
        Ok(self.shared.seen().table.schema())
    }

    fn metadata(&self) -> Fields {
        Rows::metadata()
    }

    fn primary_key(&self) -> Option<Vec<String>> {
        let table = &self.shared.seen().table;
        Some(
            table
                .key
                .iter()
                .map(|&position| table.columns[position].name.clone())
                .collect(),
        )
    }

    /// In bytes of the server's log, of every table.
    fn lag(&self, at: &PostgresOffset) -> Option<Lag> {
        if !matches!(at.stage, Stage::Copied | Stage::Following) || !self.shared.is_in_touch() {
            return None;
        }
        let seen = self.shared.seen();
        let reached = if at.lsn >= seen.last_rows {
            at.lsn.max(seen.read)
        } else {
            at.lsn
        };
        Some(Lag::Bytes(
            seen.end.0.max(seen.last_rows).0.saturating_sub(reached.0),
        ))
    }

    async fn committed(&self, at: &PostgresOffset, is_ending: bool) {
        self.shared.landed.send_replace(at.lsn);
        let feedback = self.shared.seen().feedback.take_if(|_| is_ending);
        if let Some(feedback) = feedback {
            feedback.end().await;
        }
    }
}

impl Continuous for Postgres {
    type Split = PostgresSplit;

    async fn splits(
        &self,
        from: &PostgresOffset,
        request: &StreamRequest,
    ) -> Result<Vec<PostgresSplit>> {
        self.shared.seen().feedback = None;
        let mut connection = connect(&self.shared.settings, Purpose::Queries).await?;
        let table = Arc::new(self.shared.describe(&mut connection).await?);
        let before = std::mem::replace(&mut self.shared.seen().table, Arc::clone(&table));
        if table.schema() != request.schema || table.key != before.key {
            return Err(Error::new(
                ErrorKind::NarrowSchema(Arc::new(table.schema())),
                format!("the columns of {} have changed", table.name),
            ));
        }
        let slot = Slot::new(&from.slot, &self.shared.settings)?;
        let opening = self.opening(&mut connection, from, &table, &slot).await?;
        if opening != Opening::Nothing {
            slot.publish(&mut connection, &table, false).await?;
        }
        let entry = slot
            .entry(&mut connection, &table)
            .await?
            .unwrap_or_default();
        let (shared, watched, mut monitor) = (
            Arc::clone(&self.shared),
            (Arc::clone(&table), slot.clone()),
            JoinSet::new(),
        );
        monitor.spawn(async move { shared.watch(&watched.0, &watched.1, entry).await });
        *self.monitor.lock().await = monitor;
        Ok(vec![PostgresSplit {
            shared: Arc::clone(&self.shared),
            columns: Arc::clone(&request.columns),
            from: PostgresOffset {
                server: self.server.clone(),
                entry,
                ..from.clone()
            },
            until: (!request.follows).then_some(self.goal),
            table,
            slot,
            opening,
        }])
    }

    fn merge(&self, _: PostgresOffset, reached: PostgresOffset) -> PostgresOffset {
        if reached.stage == Stage::Sent {
            self.shared.taken.notify_one();
        }
        reached
    }

    fn boundary(&self, reached: &PostgresOffset) -> Boundary {
        match reached.stage {
            Stage::Within | Stage::Sent => Boundary::Within,
            Stage::Copied => Boundary::Must,
            Stage::New | Stage::Skipping | Stage::Following => Boundary::May,
        }
    }

    async fn splits_changed(&self) -> Result<()> {
        self.monitor.lock().await.join_next().await;
        Ok(())
    }
}

impl Postgres {
    /// What it takes to go on `from` a position. Changes that are lost are an error, unless the user has said to copy again.
    async fn opening(
        &self,
        connection: &mut Connection,
        from: &PostgresOffset,
        table: &Table,
        slot: &Slot,
    ) -> Result<Opening> {
        let (found, name) = (slot.find(connection).await?, &slot.name);
        let loss = match found {
            _ if from.stage == Stage::New => return Ok(Opening::Copy),
            _ if from.stage == Stage::Skipping => return Ok(Opening::Slot),
            _ if from.server != self.server => format!(
                "{} is another cluster than the one that was read",
                self.shared.settings.title()
            ),
            _ if from.table.oid != table.oid => {
                format!("{} has been dropped and made again", table.name)
            }
            Found::Missing => format!("the replication slot {name} is gone"),
            Found::Lost => format!(
                "the server has given up the log that the slot {name} held, as max_slot_wal_keep_size lets it"
            ),
            Found::At(held) if held > from.lsn => format!(
                "the slot {name} has moved on to {held}, and the table has only what came before {}",
                from.lsn
            ),
            Found::At(_) if from.lsn > end_of_log(connection).await? => {
                "the server has been restored to an earlier time".to_owned()
            }
            Found::At(_) if slot.entry(connection, table).await? != Some(from.entry) => {
                format!("{} has been taken out of the job's publication", table.name)
            }
            Found::At(_) if table.extends(&from.table) => return Ok(Opening::Nothing),
            Found::At(_) => {
                self.cx.warn(table.untold());
                return Ok(Opening::CopyAgain);
            }
        };
        if !self.may_copy_again.load(Ordering::Relaxed) {
            return Err(Error::invalid(format!("{loss}, so changes may be lost."))
                .with_hint("To copy the table again, run this with --start earliest."));
        }
        self.cx.warn(format!(
            "{loss}. The table is copied again, as --start says."
        ));
        // The stored place may lie beyond the end of this server's log, and the new slot must not hear of it.
        self.shared.landed.send_replace(Lsn(0));
        Ok(Opening::CopyAgain)
    }
}

async fn check_server(connection: &mut Connection, settings: &Settings) -> Result<()> {
    let server = connection
        .query_one("SELECT current_setting('server_version_num'), current_setting('wal_level')")
        .await?;
    if server.parse::<u32>(0)? < OLDEST_VERSION {
        return Err(
            Error::unsupported(format!("{} is older than version 13.", settings.title()))
                .with_hint("Upgrade it."),
        );
    }
    match server.text(1) {
        "logical" => Ok(()),
        level => Err(Error::invalid(format!(
            "{} has wal_level = {level}, so its log does not have the rows.",
            settings.title()
        ))
        .with_hint("Run: ALTER SYSTEM SET wal_level = logical; and restart the server.")),
    }
}
