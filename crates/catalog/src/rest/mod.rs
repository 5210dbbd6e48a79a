//! An Iceberg REST catalog.

mod auth;
mod client;
mod commit;
mod loaded;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use http::Method;
use lakehead_connector::{
    Catalog, CatalogRole, Error, ErrorKind, Grant, IcebergCommit, IcebergMetadata, NamedTable,
    OpenCatalog, Options, Result, TableDefinition, async_trait, same_name,
};
use lakehead_store::{absolute, from_hadoop, option_names, unique_id};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use self::client::Client;
use self::loaded::{Lease, Loaded};
use crate::remote::{AWS_OPTIONS, AWS_SECRETS, no_schema, split};

const MISSING: u16 = 404;
const CLASH: u16 = 409;
const MAX_NESTING: usize = 16;
/// After a renewal of credentials has failed, the old ones are used for so long before the next try.
const RENEWAL_PAUSE: Duration = Duration::from_secs(15);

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

#[derive(Deserialize)]
struct Identifier {
    name: String,
}

impl RestCatalog {
    fn leases(&self) -> MutexGuard<'_, HashMap<String, Lease>> {
        self.leases.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls the path of a table that is spelled as the catalog has it.
    async fn on_table(
        &self,
        method: Method,
        name: &str,
        query: &[(&str, &str)],
        body: Option<&Json>,
        expected: &[u16],
    ) -> Result<Option<crate::http::Answer>> {
        let (schema, table) = split(name);
        self.client
            .call(
                method,
                &[
                    "namespaces",
                    &self.client.namespace(schema).await?,
                    "tables",
                    table,
                ],
                query,
                body,
                expected,
            )
            .await
    }

    async fn load(&self, name: &str) -> Result<Option<Loaded>> {
        let answer = self
            .on_table(Method::GET, name, &[], None, &[MISSING])
            .await?;
        answer
            .map(|answer| self.note(name, &answer.body))
            .transpose()
    }

    fn note(&self, name: &str, answer: &[u8]) -> Result<Loaded> {
        let loaded: Loaded = self.client.http.read(answer)?;
        self.leases()
            .insert(name.to_owned(), loaded.lease(self.client.properties()));
        Ok(loaded)
    }

    fn folder(&self, loaded: &Loaded) -> Result<String> {
        let location = loaded
            .location()
            .ok_or_else(|| self.client.http.nonsense())?;
        Ok(format!(
            "{}/",
            absolute(&from_hadoop(location))?.trim_end_matches('/')
        ))
    }

    /// Begins to make a table, and gives its folder.
    async fn stage(&self, name: &str, location: Option<&str>) -> Result<String> {
        let ((schema, own), columns) = (
            split(name),
            json!([{"id": 1, "name": "staged", "required": false, "type": "int"}]),
        );
        let mut body = json!({"name": own, "schema": {"type": "struct", "schema-id": 0, "fields": columns}, "stage-create": true, "properties": {}});
        location.inspect(|location| body["location"] = location.trim_end_matches('/').into());
        let staged = self
            .client
            .call(
                Method::POST,
                &[
                    "namespaces",
                    &self.client.namespace(schema).await?,
                    "tables",
                ],
                &[],
                Some(&body),
                &[],
            )
            .await?;
        self.folder(&self.note(
            name,
            &staged.ok_or_else(|| self.client.http.nonsense())?.body,
        )?)
    }

    /// The schemas that lie just below one, or at the top.
    async fn children(&self, parent: Option<&str>) -> Result<Vec<String>> {
        // A catalog with no nesting may refuse the question, or pass over it.
        let (listed, above) = match parent {
            Some(parent) => (
                self.client
                    .list::<Vec<String>>(
                        &["namespaces"],
                        &[("parent", &self.client.namespace(parent).await?)],
                        "namespaces",
                        &[400, MISSING],
                    )
                    .await?,
                format!("{parent}."),
            ),
            None => (
                self.client
                    .list(&["namespaces"], &[], "namespaces", &[])
                    .await?,
                String::new(),
            ),
        };
        Ok(listed
            .into_iter()
            .flatten()
            .map(|levels| levels.join("."))
            .filter(|name| name.starts_with(&above))
            .collect())
    }

    /// A schema as the catalog spells it, whose own names differ by their case.
    async fn find_schema(&self, schema: &str) -> Result<Option<String>> {
        let as_written = async || {
            let found = self
                .client
                .call(
                    Method::GET,
                    &["namespaces", &self.client.namespace(schema).await?],
                    &[],
                    None,
                    &[MISSING],
                )
                .await?;
            Ok(found.map(|_| schema.to_owned()))
        };
        let in_any_case = async || {
            let mut found: Option<String> = None;
            for end in schema
                .match_indices('.')
                .map(|(end, _)| end)
                .chain([schema.len()])
            {
                found = the_one(&schema[..end], self.children(found.as_deref()).await?)?;
                if found.is_none() {
                    break;
                }
            }
            Ok(found)
        };
        search(schema, as_written(), in_any_case()).await
    }

    async fn names(&self, schema: &str) -> Result<Vec<String>> {
        let listed = self
            .client
            .list(
                &[
                    "namespaces",
                    &self.client.namespace(schema).await?,
                    "tables",
                ],
                &[],
                "identifiers",
                &[],
            )
            .await?;
        Ok(listed
            .into_iter()
            .flatten()
            .map(|Identifier { name }| format!("{schema}.{name}"))
            .collect())
    }

    /// The same for a table.
    async fn find_table(&self, name: &str) -> Result<Option<(String, Loaded)>> {
        let (schema, table) = split(name);
        let name = format!("{schema}.{table}");
        let load = async |name: String| Ok(self.load(&name).await?.map(|loaded| (name, loaded)));
        let in_any_case = async {
            let Some(schema) = self.find_schema(schema).await? else {
                return Ok(None);
            };
            match the_one(&name, self.names(&schema).await?)? {
                Some(own) => load(own).await,
                None => self.check_is_no_view(&schema, table).await.map(|()| None),
            }
        };
        search(&name, load(name.clone()), in_any_case).await
    }

    /// Not every catalog has views, and each says so in its own way.
    async fn check_is_no_view(&self, schema: &str, table: &str) -> Result<()> {
        let path = [
            "namespaces",
            &self.client.namespace(schema).await?,
            "views",
            table,
        ];
        match self.client.call(Method::GET, &path, &[], None, &[]).await {
            Ok(_) => Err(Error::unsupported(format!(
                "{schema}.{table} is a view, which Lakehead does not read."
            ))
            .with_hint("Query the tables under it.")),
            Err(_) => Ok(()),
        }
    }
}

/// A catalog that has only names in lower case may fail on any other, and a user who may not list must ask outright.
async fn search<T>(
    name: &str,
    as_written: impl Future<Output = Result<Option<T>>>,
    in_any_case: impl Future<Output = Result<Option<T>>>,
) -> Result<Option<T>> {
    if name.contains(char::is_uppercase) {
        return match in_any_case.await {
            Err(error) if *error.kind() == ErrorKind::Invalid => {
                as_written.await.ok().flatten().map(Some).ok_or(error)
            }
            outcome => outcome,
        };
    }
    match as_written.await? {
        None => in_any_case.await,
        found => Ok(found),
    }
}

/// That of `names` which is `wanted`, in its own case or else in any.
fn the_one(wanted: &str, mut names: Vec<String>) -> Result<Option<String>> {
    names.retain(|name| same_name(name, wanted));
    match &names[..] {
        _ if names.iter().any(|name| name == wanted) => Ok(Some(wanted.to_owned())),
        [one, other, ..] => Err(
            Error::invalid(format!("{wanted} may mean {one} or {other}."))
                .with_hint("Spell it as the catalog does."),
        ),
        _ => Ok(names.pop()),
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn connect(&self) -> Result<()> {
        self.client.connect().await
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        let (mut all, mut waiting) = (
            std::collections::BTreeSet::new(),
            self.children(None).await?,
        );
        while let Some(schema) = waiting.pop() {
            if schema.matches('.').count() > MAX_NESTING {
                return Err(Error::unsupported(format!(
                    "the schema {schema} is nested over {MAX_NESTING} deep"
                )));
            }
            if all.insert(schema.clone()) {
                waiting.extend(self.children(Some(&schema)).await?);
            }
        }
        Ok(all.into_iter().collect())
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
            .client
            .call(
                Method::DELETE,
                &["namespaces", &self.client.namespace(&schema).await?],
                &[],
                None,
                &[MISSING],
            )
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
        let is_iceberg = table
            .options
            .get("history")
            .is_none_or(|format| format.eq_ignore_ascii_case("iceberg"));
        if !is_iceberg
            || !["iceberg", "live"].contains(
                &table
                    .format
                    .get_or_insert_with(|| "iceberg".to_owned())
                    .as_str(),
            )
        {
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
        table.location = self.stage(&name, given.as_deref()).await?;
        // The files of a table that was dropped stay, and may be where the name alone leads. Not every catalog lets a client choose.
        if given.is_none()
            && let Some(plain) = table
                .location
                .strip_suffix('/')
                .filter(|folder| folder.ends_with(&format!("/{own}")))
        {
            table.location = match self
                .stage(&name, Some(&format!("{plain}-{:.8}", unique_id())))
                .await
            {
                Ok(unique) => unique,
                Err(_) => self.stage(&name, None).await?,
            };
        }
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
        let (known, now) = (self.leases().get(name).cloned(), SystemTime::now());
        match known {
            Some(Lease { grant, .. }) if grant.renew_at > Some(now) => Ok(grant),
            _ => match (
                self.find_table(name).await,
                known.filter(|old| old.expires > now),
            ) {
                (Ok(Some((_, loaded))), _) => Ok(loaded.lease(self.client.properties()).grant),
                // A staged table cannot be loaded, and a catalog may be down for a while.
                (_, Some(Lease { mut grant, .. })) => {
                    grant.renew_at = Some(now + RENEWAL_PAUSE);
                    Ok(grant)
                }
                (Ok(None), None) => Err(Error::invalid(format!(
                    "the catalog has no table {name}, and so no credentials for its files"
                ))),
                (Err(error), None) => Err(error),
            },
        }
    }
}
