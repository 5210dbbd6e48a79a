//! An Iceberg REST catalog.

mod auth;
mod client;
mod commit;
mod grants;
mod loaded;
mod names;
mod tables;

use std::collections::HashMap;
use std::sync::Mutex;

use http::Method;
use lakehead_connector::{
    Catalog, CatalogRole, Error, Grant, IcebergCommit, IcebergMetadata, NamedTable, OpenCatalog,
    Options, Result, TableDefinition, async_trait,
};
use lakehead_store::{absolute, option_names};
use serde_json::{Value as Json, json};

use self::client::Client;
use self::loaded::{Lease, Loaded};
use crate::http::Answer;
use crate::remote::{AWS_OPTIONS, AWS_SECRETS, is_iceberg, no_schema, split};

const MISSING: u16 = 404;
const CLASH: u16 = 409;

/// The catalog at an `https://` or `http://` URL.
pub struct RestCatalog {
    client: Client,
    /// What came with the last load of each table.
    leases: Mutex<HashMap<String, Lease>>,
}

impl OpenCatalog for RestCatalog {
    const SCHEMES: &[&str] = &["https", "http"];
    const OPTIONS: &[&str] = option_names![
        [
            "warehouse",
            "prefix",
            "token",
            "credential",
            "scope",
            "oauth2_server_uri",
            "sigv4",
            "signing_name",
            "vended_credentials",
            "timeout"
        ],
        AWS_OPTIONS
    ];
    const SECRETS: &[&str] = option_names![["token", "credential"], AWS_SECRETS];

    fn open(url: &str, options: &Options) -> Result<Self> {
        Ok(Self {
            client: Client::new(url, options, Self::SECRETS)?,
            leases: Mutex::default(),
        })
    }
}

impl RestCatalog {
    /// Calls a path below that of a schema.
    async fn call_in(
        &self,
        method: Method,
        schema: &str,
        below: &[&str],
        query: &[(&str, &str)],
        body: Option<&Json>,
        expected: &[u16],
    ) -> Result<Option<Answer>> {
        let namespace = self.client.namespace(schema).await?;
        let path = [&["namespaces", namespace.as_str()], below].concat();
        self.client.call(method, &path, query, body, expected).await
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn connect(&self) -> Result<()> {
        self.client.connect().await
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        self.all_schemas().await
    }

    async fn create_schema(&self, schema: &str, location: Option<&str>) -> Result<bool> {
        if self.find_schema(schema).await?.is_some() {
            return Ok(false);
        }
        let properties: HashMap<_, _> = location
            .map(absolute)
            .transpose()?
            .map(|location| ("location", location))
            .into_iter()
            .collect();
        let body =
            json!({"namespace": Vec::from_iter(schema.split('.')), "properties": properties});
        Ok(self
            .client
            .call(Method::POST, &["namespaces"], &[], Some(&body), &[CLASH])
            .await?
            .is_some())
    }

    async fn drop_schema(&self, schema: &str) -> Result<bool> {
        let Some(schema) = self.find_schema(schema).await? else {
            return Ok(false);
        };
        Ok(self
            .call_in(Method::DELETE, &schema, &[], &[], None, &[MISSING])
            .await?
            .is_some())
    }

    async fn tables(&self, schema: &str) -> Result<Vec<NamedTable>> {
        let names = self
            .names(
                &self
                    .find_schema(schema)
                    .await?
                    .ok_or_else(|| no_schema(schema))?,
            )
            .await?;
        Ok(names
            .into_iter()
            .map(|name| NamedTable::new(name, TableDefinition::default()))
            .collect())
    }

    async fn table(&self, name: &str) -> Result<Option<NamedTable>> {
        let Some((name, loaded)) = self.find_table(name).await? else {
            return Ok(None);
        };
        let mut table = TableDefinition::new(self.folder(&loaded)?).with_format("iceberg");
        table.role = CatalogRole::Commits;
        Ok(Some(NamedTable::new(name, table)))
    }

    /// Stages a table, for its location and its credentials. Its first commit brings all else.
    async fn prepare_table(&self, name: &str, mut table: TableDefinition) -> Result<NamedTable> {
        table.format.get_or_insert_with(|| "iceberg".to_owned());
        if !is_iceberg(&table) {
            return Err(
                Error::unsupported("a REST catalog keeps only Iceberg tables.")
                    .with_hint("Say STORED AS ICEBERG or LIVE."),
            );
        }
        let (schema, own) = split(name);
        let schema = self
            .find_schema(schema)
            .await?
            .ok_or_else(|| no_schema(schema))?;
        let name = format!("{schema}.{own}");
        let given = (!table.location.is_empty())
            .then(|| absolute(&table.location))
            .transpose()?;
        table.location = match given {
            Some(location) => self.stage(&name, Some(&location)).await?,
            None => self.stage_anew(&name).await?,
        };
        table.role = CatalogRole::Commits;
        Ok(NamedTable::new(name, table))
    }

    async fn drop_table(&self, name: &str) -> Result<bool> {
        let Some((name, _)) = self.find_table(name).await? else {
            return Ok(false);
        };
        Ok(self
            .on_table(
                Method::DELETE,
                &name,
                &[("purgeRequested", "false")],
                None,
                &[MISSING],
            )
            .await?
            .is_some())
    }

    async fn iceberg_metadata(&self, name: &str) -> Result<Option<IcebergMetadata>> {
        let metadata = |loaded: Loaded| {
            IcebergMetadata::new(
                loaded.metadata_location.unwrap_or_else(|| name.to_owned()),
                Some(loaded.metadata.to_string().into()),
            )
        };
        Ok(self.load(name).await?.map(metadata))
    }

    async fn commit_iceberg(&self, name: &str, commit: &IcebergCommit<'_>) -> Result<bool> {
        let (base, (schema, table)) = (
            commit.base.map_or(&b"null"[..], |(_, json)| json),
            split(name),
        );
        let mut body = commit::difference(
            &self.client.http.read(base)?,
            &self.client.http.read(commit.next)?,
        );
        body["identifier"] = json!({"namespace": Vec::from_iter(schema.split('.')), "name": table});
        Ok(self
            .on_table(Method::POST, name, &[], Some(&body), &[CLASH])
            .await?
            .is_some())
    }

    async fn credentials(&self, name: &str) -> Result<Grant> {
        self.grant(name).await
    }
}
