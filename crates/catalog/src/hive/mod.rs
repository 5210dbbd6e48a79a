//! The catalogs that keep tables in Hive's terms: its own metastore, and Glue.

mod filter;
mod glue;
mod metastore;
mod read;
mod thrift;
mod types;
mod write;

use std::collections::HashSet;
use std::sync::Arc;

use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt};
use lakehead_connector::{
    Catalog, CatalogRole, Decide, Error, IcebergCommit, IcebergMetadata, NamedTable, OpenCatalog,
    Options, Partition, PartitionChange, PartitionFilter, Partitions, Result, TableDefinition,
    async_trait,
};
use lakehead_store::{absolute, from_hadoop, option_names, unique_id};
use lakehead_table::hive;

use self::glue::Glue;
use self::metastore::{
    Descriptor, METADATA_LOCATION, Metastore, Swap, Table, spell_values, to_hadoop,
};
use self::thrift::Thrift;
use crate::remote::{AWS_SECRETS, no_schema, split};

/// A Hive metastore at `thrift://HOST:PORT`, or Glue at `glue://`.
pub struct HiveCatalog(Box<dyn Metastore>);

impl OpenCatalog for HiveCatalog {
    const SCHEMES: &[&str] = &["thrift", "glue"];
    const OPTIONS: &[&str] = option_names![Thrift::OPTIONS, Glue::OPTIONS];
    const SECRETS: &[&str] = &AWS_SECRETS;

    fn open(url: &str, options: &Options) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        Ok(Self(match scheme.eq_ignore_ascii_case("glue") {
            true => Box::new(Glue::new(rest.trim_end_matches('/'), options)?),
            false => Box::new(Thrift::new(rest.trim_end_matches('/'), options)?),
        }))
    }
}

/// A table's database and its own name, as a metastore keeps them.
fn folded(name: &str) -> (String, String) {
    let (database, table) = split(name);
    (database.to_lowercase(), table.to_lowercase())
}

fn check_name(name: &str) -> Result<()> {
    match types::is_plain(name) {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "a name in a metastore has only letters, digits and _, and {name} has more"
        ))),
    }
}

impl HiveCatalog {
    /// The database and the entry of a table that was there a moment ago.
    async fn existing(&self, name: &str) -> Result<(String, Table)> {
        let (database, own) = folded(name);
        let table = self.0.table(&database, &own).await?;
        Ok((
            database,
            table.ok_or_else(|| Error::not_found(format!("the table {name} was dropped")))?,
        ))
    }
}

#[async_trait]
impl Catalog for HiveCatalog {
    async fn schemas(&self) -> Result<Vec<String>> {
        self.0.databases().await
    }

    async fn create_schema(&self, schema: &str, location: Option<&str>) -> Result<bool> {
        check_name(schema)?;
        let location = location
            .map(absolute)
            .transpose()?
            .map(|path| to_hadoop(&path));
        self.0
            .create_database(&schema.to_lowercase(), location.as_deref())
            .await
    }

    async fn drop_schema(&self, schema: &str) -> Result<bool> {
        // Hive fails in its own way on one that is missing.
        let database = schema.to_lowercase();
        Ok(self.0.location(&database).await?.is_some() && self.0.drop_database(&database).await?)
    }

    async fn tables(&self, schema: &str) -> Result<Vec<NamedTable>> {
        let database = schema.to_lowercase();
        self.0
            .location(&database)
            .await?
            .ok_or_else(|| no_schema(schema))?;
        let named =
            |name| NamedTable::new(format!("{database}.{name}"), TableDefinition::default());
        Ok(self
            .0
            .tables(&database)
            .await?
            .into_iter()
            .map(named)
            .collect())
    }

    async fn table(&self, name: &str) -> Result<Option<NamedTable>> {
        let (database, own) = folded(name);
        let named = |table: Table| {
            Ok(NamedTable::new(
                format!("{database}.{own}"),
                table.definition().map_err(|error| error.at(name))?,
            ))
        };
        self.0.table(&database, &own).await?.map(named).transpose()
    }

    async fn prepare_table(&self, name: &str, mut table: TableDefinition) -> Result<NamedTable> {
        let (database, own) = folded(name);
        check_name(&own)?;
        let folder = self
            .0
            .location(&database)
            .await?
            .ok_or_else(|| no_schema(&database))?;
        let is_iceberg = crate::remote::is_iceberg(&table);
        table.role = if is_iceberg {
            CatalogRole::Commits
        } else {
            CatalogRole::Describes
        };
        // Text with no quotes is Hive's own, whose files must be as Hive takes them to be.
        for (option, value) in [("header", "false"), ("delimiter", ","), ("null", "\\N")] {
            if table.options.get("quote") == Some("") && table.options.get(option).is_none() {
                table.options.set(option, value);
            }
        }
        if table.location.is_empty() && !folder.is_empty() {
            // The files of a table that was dropped stay, and a new one must not take them for its own.
            let mark = if is_iceberg {
                format!("-{:.8}", unique_id())
            } else {
                String::new()
            };
            table.location = format!(
                "{}/{own}{mark}/",
                from_hadoop(&folder).trim_end_matches('/')
            );
        }
        Ok(NamedTable::new(format!("{database}.{own}"), table))
    }

    async fn create_table(
        &self,
        name: &str,
        table: &TableDefinition,
        may_replace: bool,
    ) -> Result<bool> {
        let (database, own) = folded(name);
        let entry = Table::new(&own, table)?;
        if may_replace {
            self.0.drop_table(&database, &own).await?;
        }
        self.0.create_table(&database, &entry).await
    }

    async fn drop_table(&self, name: &str) -> Result<bool> {
        let (database, own) = folded(name);
        if self
            .0
            .table(&database, &own)
            .await?
            .is_some_and(|table| table.is_view())
        {
            return Err(Error::unsupported(format!("{name} is a view."))
                .with_hint("Drop it with the tool that made it."));
        }
        self.0.drop_table(&database, &own).await
    }

    async fn check_write(&self, name: &str) -> Result<()> {
        match self.existing(name).await?.1.is_bucketed() {
            true => Err(Error::unsupported(format!("{name} is bucketed, and Lakehead writes no buckets, so other engines would miss its rows.")).with_hint("Write to another table.")),
            false => Ok(()),
        }
    }

    fn list_partitions(self: Arc<Self>, name: String, filter: Arc<PartitionFilter>) -> Partitions {
        let partitions = try_stream! {
            let (database, table) = self.existing(&name).await?;
            for await page in self.0.partitions(&database, &table, &filter) {
                yield table.partitions(page?)?;
            }
        };
        partitions.boxed()
    }

    async fn change_partitions(
        &self,
        name: &str,
        filter: Arc<PartitionFilter>,
        decide: &mut Decide<'_>,
    ) -> Result<()> {
        let (database, table) = self.existing(name).await?;
        let known = table.partitions(
            self.0
                .partitions(&database, &table, &filter)
                .try_concat()
                .await?,
        )?;
        let (PartitionChange { removed, added }, folder) =
            (decide(known)?, table.definition()?.location);
        let entry = |partition: &Partition| {
            let location = match &partition.location {
                Some(own) => absolute(own)?,
                None => folder.clone() + &hive::folder(filter.keys(), &partition.values)?,
            };
            let storage_descriptor = Descriptor {
                location: to_hadoop(&location),
                ..table.storage_descriptor.clone()
            };
            Ok::<_, Error>(metastore::Partition {
                values: spell_values(&partition.values),
                storage_descriptor,
            })
        };
        let [old, new] = [&removed, &added].map(|partitions| {
            HashSet::<_>::from_iter(partitions.iter().map(|partition| &partition.values))
        });
        if new.len() < added.len() {
            return Err(Error::invalid(format!(
                "a partition of {name} has several folders, and a metastore keeps one."
            ))
            .with_hint("Move their files together."));
        }
        // No reader may find a partition missing that is only to move.
        let (moved, fresh): (Vec<_>, Vec<_>) = added
            .iter()
            .partition(|partition| old.contains(&partition.values));
        self.0
            .add_partitions(
                &database,
                &table.name,
                &fresh.into_iter().map(entry).collect::<Result<Vec<_>>>()?,
            )
            .await?;
        for partition in moved {
            self.0
                .alter_partition(&database, &table.name, &entry(partition)?)
                .await?;
        }
        for values in old.difference(&new) {
            self.0
                .drop_partition(&database, &table.name, &spell_values(values))
                .await?;
        }
        Ok(())
    }

    async fn iceberg_metadata(&self, name: &str) -> Result<Option<IcebergMetadata>> {
        let (database, own) = folded(name);
        let metadata = |table: Table| match table
            .parameter(METADATA_LOCATION)
            .filter(|_| table.is_iceberg())
        {
            Some(location) => Ok(IcebergMetadata::new(location.to_owned(), None)),
            None => Err(Error::invalid(format!(
                "{name} has no {METADATA_LOCATION} in its catalog, as an Iceberg table must"
            ))),
        };
        self.0
            .table(&database, &own)
            .await?
            .map(metadata)
            .transpose()
    }

    async fn commit_iceberg(&self, name: &str, commit: &IcebergCommit<'_>) -> Result<bool> {
        let ((database, own), to) = (folded(name), (commit.write)().await?);
        let Some((from, json)) = commit.base else {
            return self
                .0
                .create_table(
                    &database,
                    &Table::of_iceberg(&own, commit.folder, commit.columns, &to),
                )
                .await;
        };
        let base: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
        let takes_lock = base["properties"]["engine.hive.lock-enabled"]
            .as_str()
            .is_none_or(|is_on| !is_on.eq_ignore_ascii_case("false"));
        self.0
            .swap(
                &database,
                &own,
                &Swap {
                    from,
                    to: &to,
                    columns: &write::roughly(commit.columns),
                    takes_lock,
                },
            )
            .await
    }
}
