//! The requests on one table.

use http::Method;
use lakehead_connector::Result;
use lakehead_store::{from_hadoop, unique_id};
use serde_json::{Value as Json, json};

use super::loaded::Loaded;
use super::{MISSING, RestCatalog};
use crate::http::Answer;
use crate::remote::split;

impl RestCatalog {
    /// Calls the path of a table that is spelled as the catalog has it.
    pub(super) async fn on_table(
        &self,
        method: Method,
        name: &str,
        query: &[(&str, &str)],
        body: Option<&Json>,
        expected: &[u16],
    ) -> Result<Option<Answer>> {
        let (schema, table) = split(name);
        self.call_in(method, schema, &["tables", table], query, body, expected)
            .await
    }

    pub(super) async fn load(&self, name: &str) -> Result<Option<Loaded>> {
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

    pub(super) fn folder(&self, loaded: &Loaded) -> Result<String> {
        let location = loaded
            .location()
            .ok_or_else(|| self.client.http.nonsense())?;
        lakehead_store::folder(&from_hadoop(location))
    }

    /// Begins to make a table, and gives its folder.
    pub(super) async fn stage(&self, name: &str, location: Option<&str>) -> Result<String> {
        let ((schema, own), columns) = (
            split(name),
            json!([{"id": 1, "name": "staged", "required": false, "type": "int"}]),
        );
        let mut body = json!({"name": own, "schema": {"type": "struct", "schema-id": 0, "fields": columns}, "stage-create": true, "properties": {}});
        location.inspect(|location| body["location"] = location.trim_end_matches('/').into());
        let staged = self
            .call_in(Method::POST, schema, &["tables"], &[], Some(&body), &[])
            .await?;
        self.folder(&self.note(
            name,
            &staged.ok_or_else(|| self.client.http.nonsense())?.body,
        )?)
    }

    /// The same in a folder of its own. The files of a table that was dropped stay, and may be where the name alone leads.
    pub(super) async fn stage_anew(&self, name: &str) -> Result<String> {
        let usual = self.stage(name, None).await?;
        let Some(plain) = usual
            .strip_suffix('/')
            .filter(|folder| folder.ends_with(&format!("/{}", split(name).1)))
        else {
            return Ok(usual);
        };
        // Not every catalog lets a client choose.
        match self
            .stage(name, Some(&format!("{plain}-{:.8}", unique_id())))
            .await
        {
            Ok(unique) => Ok(unique),
            Err(_) => self.stage(name, None).await,
        }
    }
}
