//! AWS Glue's Data Catalog, by its JSON protocol.

use std::collections::HashSet;
use std::sync::Arc;

use async_stream::try_stream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::Method;
use lakehead_connector::{Error, ErrorKind, Options, PartitionFilter, Result, async_trait};
use lakehead_store::{Access, Aws, joined};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use tokio::sync::OnceCell;

use super::filter::{Compares, expression};
use super::metastore::{Column, Metastore, Partition, Swap, Table};
use crate::http::{Answer, Http, plain_url, request};
use crate::remote::{AWS_OPTIONS, Effect, aws_access, quoted};

const MISSING: &str = "EntityNotFoundException";
const TAKEN: &str = "AlreadyExistsException";
/// The most partitions that one call makes.
const BATCH: usize = 100;
/// The fields of a table that an update may give.
const UPDATABLE: [&str; 8] = [
    "Name",
    "Description",
    "Owner",
    "Retention",
    "StorageDescriptor",
    "PartitionKeys",
    "TableType",
    "Parameters",
];

pub(super) struct Glue {
    http: Http,
    access: Access,
    aws: OnceCell<Aws>,
    /// The account whose catalog it is, unless that is the caller's.
    account: Option<String>,
}

impl Glue {
    pub(super) const OPTIONS: [&str; 7] = joined(&[&["endpoint", "timeout"], &AWS_OPTIONS]);

    pub(super) fn new(account: &str, options: &Options) -> Result<Self> {
        options.check(&Self::OPTIONS)?;
        if !account.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(Error::invalid(
                "Glue's URL is glue://, or glue://ACCOUNT with the number of another account.",
            )
            .with_hint("The region and the keys go in options or variables."));
        }
        options
            .get("endpoint")
            .map(|url| plain_url(url, "the option endpoint"))
            .transpose()?;
        Ok(Self {
            http: Http::new("Glue".to_owned(), options)?,
            access: aws_access(options)?,
            aws: OnceCell::new(),
            account: (!account.is_empty()).then(|| account.to_owned()),
        })
    }

    /// The answer, or `None` if it is refused with one of the codes that are `expected`.
    async fn call(
        &self,
        action: &str,
        mut body: Json,
        effect: Effect,
        expected: &[&str],
    ) -> Result<Option<Json>> {
        let aws = self
            .aws
            .get_or_try_init(|| Box::pin(Aws::new(&self.access, "Glue")))
            .await?;
        self.account
            .iter()
            .for_each(|account| body["CatalogId"] = account.as_str().into());
        let headers = [
            ("content-type", "application/x-amz-json-1.1"),
            ("x-amz-target", &format!("AWSGlue.{action}")),
        ];
        let mut request = request(
            Method::POST,
            &plain_url(aws.endpoint(), "Glue's endpoint")?,
            &headers,
            body.to_string().into(),
        )?;
        aws.sign(&mut request, "glue").await?;
        let answer = self
            .http
            .send(&request, effect, |answer| {
                answer.status == 400 && refusal(answer).0 == "ThrottlingException"
            })
            .await?;
        if answer.status.is_success() {
            let body = self.http.read(if answer.body.is_empty() {
                b"{}"
            } else {
                &answer.body
            });
            return body.map(Some).map_err(|error| effect.doubt(error));
        }
        let (code, message) = refusal(&answer);
        Err(match code.as_str() {
            _ if expected.contains(&code.as_str()) => return Ok(None),
            // Their messages repeat the signed request.
            _ if ["Signature", "Token", "UnrecognizedClient"]
                .iter()
                .any(|word| code.contains(word)) =>
            {
                Error::invalid(format!("Glue does not accept the credentials ({code})."))
                    .with_hint("Check the keys, or renew them.")
            }
            "InternalServiceException" | "OperationTimeoutException" => effect.doubt(
                Error::new(ErrorKind::Io, format!("Glue has failed ({code})."))
                    .with_hint("Try again."),
            ),
            "" => Error::invalid(format!("Glue has refused {action} ({}).", answer.status))
                .with_hint("Check its endpoint."),
            _ => Error::invalid(format!(
                "Glue has refused {action} ({code}): {}.",
                quoted(&message)
            )),
        })
    }

    /// The `field` of the answer about something that may be missing.
    async fn get(&self, action: &str, body: Json, field: &str) -> Result<Option<Json>> {
        let answer = self
            .call(action, body, Effect::Repeatable, &[MISSING])
            .await?;
        answer.map(|answer| self.field(answer, field)).transpose()
    }

    fn field<T: DeserializeOwned>(&self, mut answer: Json, field: &str) -> Result<T> {
        let value = answer
            .get_mut(field)
            .map(Json::take)
            .filter(|value| !value.is_null());
        value
            .and_then(|value| serde_json::from_value(without_nulls(value)).ok())
            .ok_or_else(|| self.http.nonsense())
    }

    /// The lists in the `field` of each page. It ends at once if the first is refused with a code that is `expected`.
    fn pages<'a, T: DeserializeOwned + Send + 'a>(
        &'a self,
        action: &'a str,
        mut body: Json,
        field: &'a str,
        mut expected: &'a [&str],
    ) -> BoxStream<'a, Result<Vec<T>>> {
        let pages = try_stream! {
            let mut seen = HashSet::new();
            while let Some(page) = self.call(action, body.clone(), Effect::Repeatable, std::mem::take(&mut expected)).await? {
                let token = page["NextToken"].as_str().filter(|token| !token.is_empty()).map(str::to_owned);
                yield self.field(page, field)?;
                let Some(token) = token else { break };
                if !seen.insert(token.clone()) {
                    Err(self.http.nonsense())?;
                }
                body["NextToken"] = token.into();
            }
        };
        pages.boxed()
    }

    async fn names(&self, action: &str, body: Json, field: &str) -> Result<Vec<String>> {
        let all: Vec<Json> = self.pages(action, body, field, &[]).try_concat().await?;
        all.into_iter()
            .map(|item| self.field(item, "Name"))
            .collect()
    }

    async fn entry(&self, database: &str, table: &str) -> Result<Option<Json>> {
        self.get(
            "GetTable",
            json!({"DatabaseName": database, "Name": table}),
            "Table",
        )
        .await
    }
}

/// The code and the message of an answer.
fn refusal(answer: &Answer) -> (String, String) {
    let body: Json = serde_json::from_slice(&answer.body).unwrap_or_default();
    let text = |fields: &[&str]| {
        fields
            .iter()
            .find_map(|field| body[field].as_str())
            .unwrap_or_default()
    };
    (
        text(&["__type"])
            .rsplit('#')
            .next()
            .unwrap_or_default()
            .to_owned(),
        text(&["Message", "message"]).to_owned(),
    )
}

/// A field that is null counts as one that is missing.
fn without_nulls(value: Json) -> Json {
    match value {
        Json::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, without_nulls(value)))
            .collect(),
        Json::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

#[async_trait]
impl Metastore for Glue {
    async fn databases(&self) -> Result<Vec<String>> {
        self.names("GetDatabases", json!({}), "DatabaseList").await
    }

    async fn location(&self, database: &str) -> Result<Option<String>> {
        let found = self
            .get("GetDatabase", json!({"Name": database}), "Database")
            .await?;
        Ok(found.map(|found| found["LocationUri"].as_str().unwrap_or_default().to_owned()))
    }

    async fn create_database(&self, database: &str, location: Option<&str>) -> Result<bool> {
        let input =
            without_nulls(json!({"DatabaseInput": {"Name": database, "LocationUri": location}}));
        Ok(self
            .call("CreateDatabase", input, Effect::Once, &[TAKEN])
            .await?
            .is_some())
    }

    async fn drop_database(&self, database: &str) -> Result<bool> {
        Ok(self
            .call(
                "DeleteDatabase",
                json!({"Name": database}),
                Effect::Once,
                &[MISSING],
            )
            .await?
            .is_some())
    }

    async fn tables(&self, database: &str) -> Result<Vec<String>> {
        self.names("GetTables", json!({"DatabaseName": database}), "TableList")
            .await
    }

    async fn table(&self, database: &str, table: &str) -> Result<Option<Table>> {
        let entry = self.entry(database, table).await?;
        entry
            .map(|entry| serde_json::from_value(entry).map_err(|_| self.http.nonsense()))
            .transpose()
    }

    async fn create_table(&self, database: &str, table: &Table) -> Result<bool> {
        Ok(self
            .call(
                "CreateTable",
                json!({"DatabaseName": database, "TableInput": table}),
                Effect::Once,
                &[TAKEN],
            )
            .await?
            .is_some())
    }

    async fn drop_table(&self, database: &str, table: &str) -> Result<bool> {
        Ok(self
            .call(
                "DeleteTable",
                json!({"DatabaseName": database, "Name": table}),
                Effect::Once,
                &[MISSING],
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
            let all = json!({"DatabaseName": database, "TableName": table.name, "ExcludeColumnSchema": true, "MaxResults": 1000});
            let mut is_answered = false;
            if let Some(expression) = expression(filter, table, Compares::ByType) {
                let mut some = all.clone();
                some["Expression"] = expression.into();
                // It refuses a column whose name is a keyword, and a number's column that has a null.
                for await page in self.pages("GetPartitions", some, "Partitions", &["InvalidInputException", "InvalidStateException"]) {
                    is_answered = true;
                    yield page?;
                }
            }
            if !is_answered {
                for await page in self.pages("GetPartitions", all, "Partitions", &[]) {
                    yield page?;
                }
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
        for batch in partitions.chunks(BATCH) {
            let body =
                json!({"DatabaseName": database, "TableName": table, "PartitionInputList": batch});
            let answer = self
                .call("BatchCreatePartition", body, Effect::Repeatable, &[])
                .await?
                .unwrap_or_default();
            if let Some(failed) = answer["Errors"]
                .as_array()
                .into_iter()
                .flatten()
                .find(|failed| failed["ErrorDetail"]["ErrorCode"] != TAKEN)
            {
                return Err(Error::new(
                    ErrorKind::Io,
                    format!(
                        "Glue has not added the partition {} to {table} ({}).",
                        failed["PartitionValues"], failed["ErrorDetail"]["ErrorCode"]
                    ),
                ));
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
        let body = json!({"DatabaseName": database, "TableName": table, "PartitionValueList": partition.values, "PartitionInput": partition});
        self.call("UpdatePartition", body, Effect::Repeatable, &[])
            .await
            .map(drop)
    }

    async fn drop_partition(&self, database: &str, table: &str, values: &[String]) -> Result<()> {
        let body = json!({"DatabaseName": database, "TableName": table, "PartitionValues": values});
        self.call("DeletePartition", body, Effect::Repeatable, &[MISSING])
            .await
            .map(drop)
    }

    async fn swap(&self, database: &str, table: &str, swap: &Swap<'_>) -> Result<bool> {
        let Some(entry) = self.entry(database, table).await? else {
            return Ok(false);
        };
        // Without it, the update would have no condition.
        let version: String = self.field(entry.clone(), "VersionId")?;
        let Table {
            mut parameters,
            storage_descriptor,
            ..
        } = serde_json::from_value(entry.clone()).map_err(|_| self.http.nonsense())?;
        if !swap.apply(&mut parameters) {
            return Ok(false);
        }
        let mut input: Json = UPDATABLE
            .iter()
            .filter_map(|&field| Some((field, entry.get(field)?.clone())))
            .collect();
        input["Parameters"] = json!(parameters);
        let kept = entry["StorageDescriptor"]["Columns"]
            .as_array()
            .into_iter()
            .flatten()
            .zip(&storage_descriptor.columns);
        // One that is as it was keeps its comment.
        let column = |new: &Column| {
            kept.clone()
                .find(|(_, old)| *old == new)
                .map_or_else(|| json!(new), |(whole, _)| whole.clone())
        };
        input["StorageDescriptor"]["Columns"] = swap.columns.iter().map(column).collect();
        let body = json!({"DatabaseName": database, "TableInput": input, "VersionId": version, "SkipArchive": true});
        Ok(self
            .call(
                "UpdateTable",
                body,
                Effect::Once,
                &["ConcurrentModificationException", MISSING],
            )
            .await?
            .is_some())
    }
}
