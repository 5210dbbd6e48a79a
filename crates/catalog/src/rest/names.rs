//! Finds schemas and tables by their names, in any letter case.

use std::collections::BTreeSet;

use http::Method;
use lakehead_connector::{Error, ErrorKind, Result, same_name};
use serde::Deserialize;

use super::loaded::Loaded;
use super::{MISSING, RestCatalog};
use crate::remote::split;

const MAX_NESTING: usize = 16;

#[derive(Deserialize)]
struct Identifier {
    name: String,
}

impl RestCatalog {
    pub(super) async fn all_schemas(&self) -> Result<Vec<String>> {
        let (mut all, mut waiting) = (BTreeSet::new(), self.children(None).await?);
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
    pub(super) async fn find_schema(&self, schema: &str) -> Result<Option<String>> {
        let as_written = async || {
            let found = self
                .call_in(Method::GET, schema, &[], &[], None, &[MISSING])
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

    pub(super) async fn names(&self, schema: &str) -> Result<Vec<String>> {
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

    /// A table as the catalog spells it, and as it is now.
    pub(super) async fn find_table(&self, name: &str) -> Result<Option<(String, Loaded)>> {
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
        match self
            .call_in(Method::GET, schema, &["views", table], &[], None, &[])
            .await
        {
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
