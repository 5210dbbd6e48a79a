//! Hive's own metastore, from version 2.3 on. Each call's arguments and exceptions go by their numbers in its interface.

mod connection;
mod lock;
mod structs;
mod value;

use std::sync::Arc;

use async_stream::try_stream;
use futures::StreamExt;
use futures::stream::BoxStream;
use lakehead_connector::{Counter, Error, Options, PartitionFilter, Result, async_trait};
use lakehead_table::hive::unescape;

use self::connection::Connections;
use self::structs::{DESCRIPTOR_COLUMNS, TABLE_DESCRIPTOR, TABLE_PARAMETERS};
use self::value::Struct;
use super::filter::{Compares, expression};
use super::metastore::{
    Column, METADATA_LOCATION, Metastore, Parameters, Partition, Swap, Table, read_value,
};
use crate::remote::{Effect, timeout};

const DEFAULT_PORT: u16 = 9083;
/// The most partitions in one call. Each brings all the table's columns.
const BATCH: usize = 300;
const DELETES_DATA: bool = false;

pub(super) struct Thrift {
    connections: Arc<Connections>,
    takes_locks: bool,
}

/// Arguments with the numbers from 1 on.
macro_rules! arguments {
    ($($value:expr),*) => {
        Struct((1..).zip([$($crate::hive::thrift::value::Value::from($value)),*]).collect())
    };
}
use arguments;

impl Thrift {
    pub(super) const OPTIONS: [&str; 2] = ["lock", "timeout"];

    /// `servers` are parted by commas.
    pub(super) fn new(servers: &str, options: &Options) -> Result<Self> {
        options.check(&Self::OPTIONS)?;
        let server = |text: &str| {
            let text = text.trim().trim_start_matches("thrift://");
            let url = url::Url::parse(&format!("thrift://{text}"))
                .ok()
                .filter(|_| !text.contains(['@', '/', '?', '#']))?;
            Some(format!(
                "{}:{}",
                url.host_str()?,
                url.port().unwrap_or(DEFAULT_PORT)
            ))
        };
        let servers = servers
            .split(',')
            .map(server)
            .collect::<Option<_>>()
            .ok_or_else(|| {
                Error::invalid("a metastore's URL is thrift://HOST:PORT, with no login and no path")
            })?;
        Ok(Self {
            connections: Connections::new(servers, timeout(options)?),
            takes_locks: options.flag("lock")?.unwrap_or(true),
        })
    }

    /// The reply, whose value is its field 0, or `None` if it is one of the exceptions that are `expected`.
    async fn call(
        &self,
        method: &'static str,
        arguments: Struct,
        effect: Effect,
        expected: &[i16],
    ) -> Result<Option<Struct>> {
        let reply = self.connections.call(method, arguments, effect).await?;
        match reply.thrown() {
            None => Ok(Some(reply.fields)),
            Some((number, _)) if expected.contains(&number) => Ok(None),
            Some((_, message)) => Err(self.refusal(method, &message)),
        }
    }

    /// The reply to a call that has a value, and no exception to expect.
    async fn get(&self, method: &'static str, arguments: Struct) -> Result<Struct> {
        let reply = self
            .call(method, arguments, Effect::Repeatable, &[])
            .await?;
        reply
            .filter(|reply| reply.0.contains_key(&0))
            .ok_or_else(|| self.refusal(method, "it gave no result"))
    }

    fn refusal(&self, method: &str, message: &str) -> Error {
        Error::invalid(format!(
            "{} has refused {method}: {message}.",
            self.connections.title()
        ))
    }

    async fn entry(&self, database: &str, table: &str) -> Result<Option<Struct>> {
        let reply = self
            .call(
                "get_table_req",
                arguments![arguments![database, table]],
                Effect::Repeatable,
                &[2],
            )
            .await?;
        Ok(reply.map(|reply| reply.inner(0).inner(1).clone()))
    }

    /// The partitions that the filter's expression leaves, if the server can tell, and they are few.
    async fn few_partitions(
        &self,
        database: &str,
        table: &Table,
        filter: &PartitionFilter,
    ) -> Result<Option<Vec<Partition>>> {
        let Some(expression) = expression(filter, table, Compares::AsText) else {
            return Ok(None);
        };
        let reply = self
            .call(
                "get_partitions_by_filter",
                arguments![database, &table.name, &expression, BATCH as i16],
                Effect::Repeatable,
                &[1],
            )
            .await?;
        Ok(reply
            .map(|reply| Vec::from_iter(reply.structs(0).map(Partition::from_thrift)))
            .filter(|found| found.len() < BATCH))
    }

    /// The names of the partitions that may remain. All names take one call, and are far smaller than their entries.
    async fn remaining_names(
        &self,
        database: &str,
        table: &Table,
        filter: &PartitionFilter,
    ) -> Result<Vec<String>> {
        const ALL: i16 = -1;
        let names = self
            .get(
                "get_partition_names",
                arguments![database, &table.name, ALL],
            )
            .await?
            .texts(0);
        let value = |segment: &str| read_value(unescape(segment.split_once('=')?.1).into_owned());
        let partitions =
            Vec::from_iter(names.iter().map(|name| {
                lakehead_connector::Partition::new(name.split('/').map(value).collect())
            }));
        let kept = filter.may_keep(&lakehead_connector::Partition::to_columns(
            &partitions,
            filter.keys(),
        )?);
        filter.metrics().add(
            Counter::PartitionsPruned,
            names.len() - kept.count_set_bits(),
        );
        Ok(kept
            .set_indices()
            .map(|index| names[index].clone())
            .collect())
    }

    /// Makes the step, which the server refuses if it sees another in between. An old one looks only when it is under a lock.
    async fn alter(
        &self,
        database: &str,
        table: &str,
        swap: &Swap<'_>,
        lock: Option<i64>,
    ) -> Result<bool> {
        const ALTER: &str = "alter_table_with_environment_context";
        const INVALID: i16 = 1;
        let Some(entry) = self.entry(database, table).await? else {
            return Ok(false);
        };
        let mut parameters = entry.parameters(TABLE_PARAMETERS);
        if !swap.apply(&mut parameters) {
            return Ok(false);
        }
        let (entry, old) = (
            entry.clone().with(TABLE_PARAMETERS, &parameters),
            entry.inner(TABLE_DESCRIPTOR),
        );
        // One that is as it was keeps its comment.
        let column = |new: &Column| {
            old.structs(DESCRIPTOR_COLUMNS)
                .find(|old| Column::from_thrift(old) == *new)
                .cloned()
                .unwrap_or_else(|| new.to_thrift())
        };
        let described = old.clone().with(
            DESCRIPTOR_COLUMNS,
            Vec::from_iter(swap.columns.iter().map(column)),
        );
        let context = [
            ("DO_NOT_UPDATE_STATS", "true"),
            ("expected_parameter_key", METADATA_LOCATION),
            ("expected_parameter_value", swap.from),
        ];
        let context =
            Parameters::from_iter(context.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let mut refusal = String::new();
        // Hive refuses changes of columns that Iceberg allows. The entry then keeps its old ones.
        for entry in [entry.clone().with(TABLE_DESCRIPTOR, described), entry] {
            if !self.holds(lock).await? {
                return Ok(false);
            }
            match self
                .connections
                .call(
                    ALTER,
                    arguments![database, table, entry, arguments![&context]],
                    Effect::Once,
                )
                .await?
                .thrown()
            {
                None => return Ok(true),
                Some((_, message)) if message.contains("has been modified") => return Ok(false),
                Some((INVALID, message)) => refusal = message,
                Some((_, message)) => {
                    return Err(self.refusal(ALTER, &message).with_unknown_outcome());
                }
            }
        }
        Err(self.refusal(ALTER, &refusal))
    }
}

fn user() -> String {
    std::env::var("USER").unwrap_or_else(|_| "lakehead".to_owned())
}

#[async_trait]
impl Metastore for Thrift {
    async fn databases(&self) -> Result<Vec<String>> {
        Ok(self
            .get("get_all_databases", Struct::default())
            .await?
            .texts(0))
    }

    async fn location(&self, database: &str) -> Result<Option<String>> {
        Ok(self
            .call(
                "get_database",
                arguments![database],
                Effect::Repeatable,
                &[1],
            )
            .await?
            .map(|reply| reply.inner(0).text(3)))
    }

    async fn create_database(&self, database: &str, location: Option<&str>) -> Result<bool> {
        let entry = location
            .into_iter()
            .fold(arguments![database], |entry, location| {
                entry.with(3, location)
            });
        Ok(self
            .call(
                "create_database",
                arguments![entry.with(4, &Parameters::new())],
                Effect::Once,
                &[1],
            )
            .await?
            .is_some())
    }

    async fn drop_database(&self, database: &str) -> Result<bool> {
        const CASCADES: bool = false;
        Ok(self
            .call(
                "drop_database",
                arguments![database, DELETES_DATA, CASCADES],
                Effect::Once,
                &[1],
            )
            .await?
            .is_some())
    }

    async fn tables(&self, database: &str) -> Result<Vec<String>> {
        Ok(self
            .get("get_all_tables", arguments![database])
            .await?
            .texts(0))
    }

    async fn table(&self, database: &str, table: &str) -> Result<Option<Table>> {
        Ok(self
            .entry(database, table)
            .await?
            .as_ref()
            .map(Table::from_thrift))
    }

    async fn create_table(&self, database: &str, table: &Table) -> Result<bool> {
        const CREATE: &str = "create_table";
        const TAKEN: i16 = 1;
        const FAILED: i16 = 3;
        match self
            .connections
            .call(
                CREATE,
                arguments![table.to_thrift(database, &user())],
                Effect::Once,
            )
            .await?
            .thrown()
        {
            None => Ok(true),
            Some((TAKEN, _)) => Ok(false),
            // A listener may fail after the table is made.
            Some((FAILED, message))
                if !matches!(self.entry(database, &table.name).await, Ok(None)) =>
            {
                Err(self.refusal(CREATE, &message).with_unknown_outcome())
            }
            Some((_, message)) => Err(self.refusal(CREATE, &message)),
        }
    }

    async fn drop_table(&self, database: &str, table: &str) -> Result<bool> {
        Ok(self
            .call(
                "drop_table",
                arguments![database, table, DELETES_DATA],
                Effect::Once,
                &[1],
            )
            .await?
            .is_some())
    }

    fn partitions<'a>(
        &'a self,
        database: &'a str,
        table: &'a Table,
        filter: &'a Arc<PartitionFilter>,
    ) -> BoxStream<'a, Result<Vec<Partition>>> {
        let partitions = try_stream! {
            if let Some(few) = self.few_partitions(database, table, filter).await? {
                yield few;
                return;
            }
            for names in self.remaining_names(database, table, filter).await?.chunks(BATCH) {
                let reply = self.get("get_partitions_by_names", arguments![database, &table.name, names]).await?;
                yield Vec::from_iter(reply.structs(0).map(Partition::from_thrift));
            }
        };
        partitions.boxed()
    }

    async fn add_partitions(
        &self,
        database: &str,
        table: &str,
        partitions: &[Partition],
    ) -> Result<()> {
        const UNLESS_THERE: bool = true;
        const WITH_RESULT: bool = false;
        for batch in partitions.chunks(BATCH) {
            let entries = Vec::from_iter(
                batch
                    .iter()
                    .map(|partition| partition.to_thrift(database, table)),
            );
            let request = arguments![arguments![
                database,
                table,
                entries,
                UNLESS_THERE,
                WITH_RESULT
            ]];
            // Of two that add the same at once, one fails, and then finds it there.
            if self
                .call(
                    "add_partitions_req",
                    request.clone(),
                    Effect::Repeatable,
                    &[2, 3],
                )
                .await?
                .is_none()
            {
                self.get("add_partitions_req", request).await?;
            }
        }
        Ok(())
    }

    async fn alter_partition(
        &self,
        database: &str,
        table: &str,
        partition: &Partition,
    ) -> Result<()> {
        self.call(
            "alter_partitions",
            arguments![database, table, vec![partition.to_thrift(database, table)]],
            Effect::Repeatable,
            &[],
        )
        .await
        .map(drop)
    }

    async fn drop_partition(&self, database: &str, table: &str, values: &[String]) -> Result<()> {
        self.call(
            "drop_partition",
            arguments![database, table, values, DELETES_DATA],
            Effect::Repeatable,
            &[1],
        )
        .await
        .map(drop)
    }

    async fn swap(&self, database: &str, table: &str, swap: &Swap<'_>) -> Result<bool> {
        let lock = match self.takes_locks && swap.takes_lock {
            true => Some(self.lock(database, table).await?),
            false => None,
        };
        let outcome = self.alter(database, table, swap, lock).await;
        if let Some(lock) = lock {
            self.unlock(lock).await;
        }
        outcome
    }
}
