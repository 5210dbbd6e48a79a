//! The two things that a job keeps on the server: a publication of its table, and a slot that holds the log for it.

use std::pin::pin;
use std::time::Duration;

use lakehead_connector::{Error, ErrorKind, ReadContext, Result};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use tokio::time::timeout;

use crate::catalog::Table;
use crate::connection::Connection;
use crate::error::{Failure, NO_RIGHT, NO_ROOM};
use crate::login::quoted;
use crate::offset::Lsn;
use crate::settings::Settings;

/// A longer wait for a snapshot is worth a warning.
const PATIENCE: Duration = Duration::from_secs(5);

/// The server notices a moment late that a connection has gone.
const RELEASE_TRIES: usize = 40;
const RELEASE_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct Slot {
    /// It has only lower-case letters, digits and underscores.
    pub(crate) name: String,
    publication: String,
}

/// What the server has of a slot.
pub(crate) enum Found {
    Missing,
    /// It has given the slot's log up.
    Lost,
    /// It holds all that follows this.
    At(Lsn),
}

impl Slot {
    pub(crate) fn new(name: &str, settings: &Settings) -> Result<Self> {
        if name.len() > 63
            || !name
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        {
            return Err(Error::invalid(
                "a slot's name has up to 63 lower-case letters, digits and underscores",
            ));
        }
        Ok(Self {
            name: name.to_owned(),
            publication: settings.get("publication").unwrap_or(name).to_owned(),
        })
    }

    /// Waits a moment for another connection to let go of it.
    pub(crate) async fn find(&self, connection: &mut Connection) -> Result<Found> {
        let name = &self.name;
        let sql = format!(
            "SELECT active_pid, wal_status = 'lost', confirmed_flush_lsn, plugin = 'pgoutput' AND database = current_database()
             FROM pg_replication_slots WHERE slot_name = '{name}'"
        );
        for _ in 0..RELEASE_TRIES {
            match connection.query(&sql).await?.first() {
                None => return Ok(Found::Missing),
                Some(slot) if !slot.is_true(3) => {
                    return Err(Error::invalid(format!(
                        "the slot {name} is another database's, or is not for pgoutput."
                    ))
                    .with_hint("Name another with slot=NAME."));
                }
                Some(slot) if slot.is_true(1) => return Ok(Found::Lost),
                Some(slot) if slot.text(0).is_empty() => return slot.parse(2).map(Found::At),
                Some(_) => tokio::time::sleep(RELEASE_PAUSE).await,
            }
        }
        Err(Error::new(
            ErrorKind::Interrupted,
            format!("the slot {name} is in use, perhaps by another copy of this job."),
        ))
    }

    /// The oid of what puts `table` in the publication, if it is in it. One that would leave some of its changes out is an error.
    pub(crate) async fn entry(
        &self,
        connection: &mut Connection,
        table: &Table,
    ) -> Result<Option<u32>> {
        let sql = format!(
            "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate, to_jsonb(t) ->> 'rowfilter' IS NULL,
                 coalesce(jsonb_array_length(to_jsonb(t) -> 'attnames') >= {}, true),
                coalesce((SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = {}), p.oid)
             FROM pg_publication p JOIN pg_publication_tables t USING (pubname)
             WHERE pubname = {} AND format('%I.%I', schemaname, tablename) = {}",
            table.columns.len(),
table.oid,
            escape_literal(&self.publication),
            escape_literal(&table.name)
        );
        let publication = quoted(&self.publication);
        match connection.query(&sql).await?.first() {
            None => Ok(None),
            Some(found) if !found.is_true(0) => Err(Error::invalid(format!("the publication {publication} leaves some kinds of change out."))
                .with_hint(format!("Run: ALTER PUBLICATION {publication} SET (publish = 'insert, update, delete, truncate');"))),
            Some(found) if !found.is_true(1) || !found.is_true(2) => Err(Error::invalid(format!("the publication {publication} leaves rows or columns of {} out.", table.name))
                .with_hint("Publish the whole table, and choose from it with --select.")),
            Some(found) => found.parse(3).map(Some),
        }
    }

    /// Has the server publish `table`. With `is_trial` it only shows that it would.
    pub(crate) async fn publish(
        &self,
        connection: &mut Connection,
        table: &Table,
        is_trial: bool,
    ) -> Result<()> {
        if self.entry(connection, table).await?.is_some() {
            return Ok(());
        }
        let (publication, name) = (quoted(&self.publication), &table.name);
        let exists = !connection
            .query(&format!(
                "SELECT FROM pg_publication WHERE pubname = {}",
                escape_literal(&self.publication)
            ))
            .await?
            .is_empty();
        let statement = |publication: &str| match exists {
            true => format!("ALTER PUBLICATION {publication} ADD TABLE ONLY {name}"),
            false => format!(
                "CREATE PUBLICATION {publication} FOR TABLE ONLY {name} WITH (publish_via_partition_root = true)"
            ),
        };
        let fix = format!(
            "As the table's owner or a superuser, run: {};",
            statement(&publication)
        );
        if exists && self.publication != self.name {
            return Err(Error::invalid(format!(
                "the publication {publication} does not have {name} under its own name."
            ))
            .with_hint(fix));
        }
        let sql = format!(
            "BEGIN; {}; {}",
            statement(&escape_identifier(&self.publication)),
            if is_trial { "ROLLBACK" } else { "COMMIT" }
        );
        connection
            .query(&sql)
            .await
            .map(drop)
            .map_err(|failure| failure.hinting(NO_RIGHT, fix))
    }

    /// Starts a transaction that sees the database as of the place that it gives. The slot for that goes with the connection.
    pub(crate) async fn take_snapshot(
        &self,
        connection: &mut Connection,
        cx: &ReadContext,
    ) -> Result<(String, Lsn)> {
        let name = format!(
            "lakehead_copy_{}",
            connection
                .query_one("SELECT pg_backend_pid()")
                .await?
                .parse::<u32>(0)?
        );
        connection
            .query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")
            .await?;
        let create =
            format!("CREATE_REPLICATION_SLOT {name} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT");
        let mut making = pin!(connection.query_one(&create));
        let made = match timeout(PATIENCE, &mut making).await {
            Ok(made) => made,
            Err(_) => {
                cx.warn("the copy starts when the server's open transactions have ended. To see them, run: \
                    SELECT pid, xact_start, query FROM pg_stat_activity WHERE backend_xid IS NOT NULL;".to_owned());
                making.await
            }
        };
        Ok((name, made.map_err(without_room)?.parse(1)?))
    }

    /// Ends that transaction, and makes sure that this slot holds all that follows `lsn`, as the `temporary` one does.
    pub(crate) async fn keep(
        &self,
        connection: &mut Connection,
        temporary: &str,
        lsn: Lsn,
        cx: &ReadContext,
    ) -> Result<()> {
        let name = &self.name;
        connection.query("COMMIT").await?;
        let found = self.find(connection).await?;
        if !matches!(found, Found::At(held) if held <= lsn) {
            if !matches!(found, Found::Missing) {
                connection
                    .query(&format!("DROP_REPLICATION_SLOT {name}"))
                    .await?;
            }
            connection
                .query(&format!(
                    "SELECT pg_copy_logical_replication_slot('{temporary}', '{name}', false)"
                ))
                .await
                .map_err(without_room)?;
            let publication = if self.publication == *name {
                format!(" DROP PUBLICATION {name};")
            } else {
                String::new()
            };
            cx.warn(format!(
                "the server keeps its log for this job from now on, also while the job is down. To end that for good, run: SELECT pg_drop_replication_slot('{name}');{publication}"
            ));
        }
        Ok(connection
            .query(&format!("DROP_REPLICATION_SLOT {temporary}"))
            .await
            .map(drop)?)
    }

    /// Has the server send the transactions that commit from `lsn` on.
    pub(crate) async fn start(&self, connection: &mut Connection, lsn: Lsn) -> Result<()> {
        // These commands have no strings with escapes.
        let names = escape_identifier(&self.publication).replace('\'', "''");
        Ok(connection.start(&format!("START_REPLICATION SLOT {} LOGICAL {lsn} (proto_version '1', publication_names '{names}')", self.name)).await?)
    }
}

fn without_room(failure: Failure) -> Error {
    failure.hinting(NO_ROOM, "A copy needs two free slots. Drop some, or raise max_replication_slots with ALTER SYSTEM and restart the server.")
}
