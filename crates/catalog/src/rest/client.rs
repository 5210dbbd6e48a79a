//! Requests to a REST catalog: its configuration, its paths, its pages and its refusals.

use std::collections::{BTreeMap, HashSet};

use http::Method;
use lakehead_connector::{Error, Options, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use tokio::sync::OnceCell;

use super::auth::Auth;
use super::loaded::Properties;
use crate::http::{Answer, Http, plain_url, request};
use crate::remote::{Effect, quoted};

/// All but what is unreserved in a URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub(super) struct Client {
    pub(super) http: Http,
    auth: Auth,
    base: String,
    options: Options,
    secrets: Vec<String>,
    wants_credentials: bool,
    config: OnceCell<Config>,
}

struct Config {
    /// What every later path starts with.
    root: String,
    /// What parts the levels of a namespace.
    separator: String,
    /// Those that hold for every table, unless it has its own.
    properties: Properties,
}

impl Client {
    pub(super) fn new(url: &str, options: &Options, secrets: &[&str]) -> Result<Self> {
        let base = plain_url(url, "a REST catalog's URL")?
            .as_str()
            .trim_end_matches('/')
            .to_owned();
        let secrets = secrets
            .iter()
            .filter_map(|name| options.get(name))
            .filter_map(|secret| secret.rsplit(':').next());
        Ok(Self {
            http: Http::new(format!("the catalog at {base}"), options)?,
            auth: Auth::new(&base, options)?,
            secrets: secrets
                .filter(|secret| !secret.is_empty())
                .map(str::to_owned)
                .collect(),
            wants_credentials: options.flag("vended_credentials")?.unwrap_or(true),
            options: options.clone(),
            config: OnceCell::new(),
            base,
        })
    }

    pub(super) async fn connect(&self) -> Result<()> {
        self.config().await.map(drop)
    }

    async fn config(&self) -> Result<&Config> {
        #[derive(Deserialize)]
        struct Given {
            defaults: Option<BTreeMap<String, Json>>,
            overrides: Option<BTreeMap<String, Json>>,
        }
        let fetch = async || {
            let query = Vec::from_iter(
                self.options
                    .get("warehouse")
                    .map(|warehouse| ("warehouse", warehouse)),
            );
            let answer = self
                .send(
                    Method::GET,
                    &format!("{}/v1/config", self.base),
                    &query,
                    None,
                    Effect::Repeatable,
                )
                .await?;
            if !answer.status.is_success() {
                return Err(self.refusal(&answer).with_hint("Check its URL, which ends before /v1, and its options warehouse, token and credential."));
            }
            let Given {
                defaults,
                overrides,
            } = self.http.read(&answer.body)?;
            let given = |properties: &Option<BTreeMap<String, Json>>, name: &str| {
                Some(properties.as_ref()?.get(name)?.as_str()?.to_owned())
            };
            let property = |name| {
                given(&overrides, name)
                    .or(self.options.get(name).map(str::to_owned))
                    .or(given(&defaults, name))
            };
            // The secrets were given for this host alone, so it may name only another path.
            let origin = |url: &str| plain_url(url, "").ok().map(|url| url.origin());
            let base = given(&overrides, "uri")
                .filter(|url| origin(url) == origin(&self.base))
                .unwrap_or_else(|| self.base.clone());
            let prefix = property("prefix")
                .map(|prefix| prefix.trim_matches('/').to_owned())
                .filter(|prefix| !prefix.is_empty());
            let texts = [&defaults, &overrides].into_iter().flatten().flatten();
            Ok(Config {
                properties: texts
                    .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
                    .collect(),
                root: format!(
                    "{}/v1/{}",
                    base.trim_end_matches('/'),
                    prefix.map(|prefix| prefix + "/").unwrap_or_default()
                ),
                separator: percent_decode_str(
                    property("namespace-separator").as_deref().unwrap_or("%1F"),
                )
                .decode_utf8_lossy()
                .into_owned(),
            })
        };
        self.config.get_or_try_init(fetch).await
    }

    /// What the configuration says of every table, once it has come.
    pub(super) fn properties(&self) -> Option<&Properties> {
        self.config.get().map(|config| &config.properties)
    }

    /// The levels of a schema as one text.
    pub(super) async fn namespace(&self, schema: &str) -> Result<String> {
        Ok(schema.replace('.', &self.config().await?.separator))
    }

    /// The answer, or `None` if it has one of the statuses that are `expected`. Each part of `path` stays one segment.
    pub(super) async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&Json>,
        expected: &[u16],
    ) -> Result<Option<Answer>> {
        if path.iter().any(|part| part.trim_matches('.').is_empty()) {
            return Err(Error::invalid("a name has an empty part"));
        }
        let segments = Vec::from_iter(
            path.iter()
                .map(|part| utf8_percent_encode(part, ESCAPED).to_string()),
        );
        let effect = if method == Method::GET {
            Effect::Repeatable
        } else {
            Effect::Once
        };
        let answer = self
            .send(
                method,
                &(self.config().await?.root.clone() + &segments.join("/")),
                query,
                body,
                effect,
            )
            .await?;
        match answer.status.as_u16() {
            200..300 => Ok(Some(answer)),
            status if expected.contains(&status) => Ok(None),
            _ => Err(self.refusal(&answer)),
        }
    }

    /// All that is listed in the `field` of every page, or `None` if the first has a status that is `expected`.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        field: &str,
        mut expected: &[u16],
    ) -> Result<Option<Vec<T>>> {
        let (mut all, mut seen, mut token) = (Vec::new(), HashSet::new(), String::new());
        while seen.insert(token.clone()) {
            let query = [query, &[("pageToken", token.as_str())]].concat();
            let Some(answer) = self
                .call(
                    Method::GET,
                    path,
                    &query,
                    None,
                    std::mem::take(&mut expected),
                )
                .await?
            else {
                return Ok(None);
            };
            let mut page: serde_json::Map<_, _> = self.http.read(&answer.body)?;
            let items: Option<Vec<T>> =
                serde_json::from_value(page.remove(field).ok_or_else(|| self.http.nonsense())?)
                    .map_err(|_| self.http.nonsense())?;
            all.extend(items.into_iter().flatten());
            match page.get("next-page-token").and_then(Json::as_str) {
                None | Some("") => return Ok(Some(all)),
                Some(next) => token = next.to_owned(),
            }
        }
        Err(self.http.nonsense())
    }

    async fn send(
        &self,
        method: Method,
        url: &str,
        query: &[(&str, &str)],
        body: Option<&Json>,
        effect: Effect,
    ) -> Result<Answer> {
        const EXPIRED: [u16; 2] = [401, 419];
        let mut url = plain_url(url, "a REST catalog's URL with its prefix")?;
        let query = Vec::from_iter(
            query
                .iter()
                .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED))),
        );
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        let mut headers = vec![("content-type", "application/json")];
        headers.extend(
            self.wants_credentials
                .then_some(("x-iceberg-access-delegation", "vended-credentials")),
        );
        let mut may_renew = true;
        loop {
            let mut request = request(
                method.clone(),
                &url,
                &headers,
                body.map(Json::to_string).unwrap_or_default().into(),
            )?;
            self.auth.authorize(&mut request, &self.http).await?;
            let mut answer = self.http.send(&request, effect, |_| false).await?;
            if EXPIRED.contains(&answer.status.as_u16())
                && std::mem::take(&mut may_renew)
                && self.auth.renew().await
            {
                continue;
            }
            if !answer.status.is_success() {
                answer.body = self.without_secrets(&answer.body, &request).into();
            }
            return Ok(answer);
        }
    }

    /// A refusal may repeat the request.
    fn without_secrets(&self, body: &[u8], request: &object_store::client::HttpRequest) -> String {
        let sent = ["authorization", "x-amz-security-token"]
            .iter()
            .filter_map(|name| request.headers().get(*name)?.to_str().ok());
        let secrets = sent
            .map(|value| value.trim_start_matches("Bearer "))
            .chain(self.secrets.iter().map(String::as_str));
        let message = serde_json::from_slice::<Json>(body).unwrap_or_default()["error"]["message"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        secrets.fold(message, |message, secret| message.replace(secret, "…"))
    }

    fn refusal(&self, Answer { status, body }: &Answer) -> Error {
        let reason = Some(quoted(&String::from_utf8_lossy(body)))
            .filter(|reason| !reason.is_empty())
            .map(|reason| format!(": {reason}"));
        let error = Error::invalid(format!(
            "{} has refused the request ({status}){}.",
            self.http.title,
            reason.unwrap_or_default()
        ));
        match status.as_u16() {
            401 | 419 => error.with_hint("Check its option token or credential. No secret is stored, so each process needs it."),
            403 => error.with_hint("Check what the catalog allows this user."),
            _ => error,
        }
    }
}
