//! A schema registry's HTTP interface. Every call blocks.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Duration;

use lakehead_connector::{Error, ErrorKind, Options, ReadContext, Result};
use percent_encoding::percent_decode_str;
use reqwest::{Certificate, Client, StatusCode};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use url::Url;

pub(crate) const URL: &str = "schema_registry";
pub(crate) const USERNAME: &str = "schema_registry.username";
pub(crate) const PASSWORD: &str = "schema_registry.password";
pub(crate) const TOKEN: &str = "schema_registry.token";
pub(crate) const CA: &str = "schema_registry.ca";

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REFERENCES: usize = 1000;
/// The registry's own codes for a subject, a version and a schema that it does not have.
const MISSING: [u64; 3] = [40401, 40402, 40403];

#[derive(Serialize, Deserialize)]
pub(crate) struct Registry {
    /// It has no login.
    url: String,
    authorities: Option<String>,
    /// Another process takes it from its context's credentials.
    #[serde(skip)]
    login: Option<Login>,
    #[serde(skip)]
    client: OnceLock<Client>,
}

#[derive(Clone)]
enum Login {
    Basic(String, Option<String>),
    Bearer(String),
}

impl Login {
    fn of(options: &Options) -> Option<Self> {
        let given = |name| options.get(name).map(str::to_owned);
        let in_url = || {
            let url = Url::parse(options.get(URL)?)
                .ok()
                .filter(|url| !url.username().is_empty())?;
            let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
            Some(Self::Basic(
                decoded(url.username()),
                url.password().map(decoded).or(given(PASSWORD)),
            ))
        };
        let basic = given(USERNAME).map(|user| Self::Basic(user, given(PASSWORD)));
        options
            .get(TOKEN)
            .map(|token| Self::Bearer(token.trim().to_owned()))
            .or(basic)
            .or_else(in_url)
    }
}

/// A schema as the registry has it.
#[derive(Deserialize)]
pub(crate) struct Registered {
    pub(crate) schema: String,
    /// Avro's is left out.
    #[serde(rename = "schemaType")]
    pub(crate) kind: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

impl Registry {
    /// The one that `options` name, if any.
    pub(crate) fn new(options: &Options) -> Result<Option<Self>> {
        let without_login = |text: &str| {
            let mut url = Url::parse(text)
                .ok()
                .filter(|url| ["http", "https"].contains(&url.scheme()))?;
            url.set_password(None).and(url.set_username("")).ok()?;
            (url.query().is_none() && url.fragment().is_none())
                .then(|| url.as_str().trim_end_matches('/').to_owned())
        };
        let url = options.parse(URL, "a URL such as https://HOST:8081", without_login)?;
        let registry = url.map(|url| Self {
            url,
            authorities: options.get(CA).map(str::to_owned),
            login: Login::of(options),
            client: OnceLock::new(),
        });
        registry.as_ref().map(Self::client).transpose()?;
        Ok(registry)
    }

    /// The schema with this `id`, and the name and text of all that it refers to, each after what that refers to.
    /// An error of the kind `NotFound` is the fault of whoever gave the id.
    pub(crate) fn schema(
        &self,
        id: u32,
        cx: &ReadContext,
    ) -> Result<(Registered, Vec<(String, String)>)> {
        let mut schema = self.get(&["schemas", "ids", &id.to_string()], cx)?;
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        // Each with the references that it still waits for. The last is fetched first.
        let mut open = vec![(None, schema.references.take().unwrap_or_default())];
        while let Some((file, waiting)) = open.last_mut() {
            match waiting.pop() {
                None => {
                    found.extend(file.take());
                    open.pop();
                }
                Some(_) if seen.len() > MAX_REFERENCES => {
                    return Err(Error::not_found(format!(
                        "its schema has over {MAX_REFERENCES} references"
                    )));
                }
                Some(Reference {
                    name,
                    subject,
                    version,
                }) if seen.insert(name.clone()) => {
                    let other = self.get(
                        &["subjects", &subject, "versions", &version.to_string()],
                        cx,
                    )?;
                    open.push((
                        Some((name, other.schema)),
                        other.references.unwrap_or_default(),
                    ));
                }
                Some(_) => {}
            }
        }
        Ok((schema, found))
    }

    fn get(&self, path: &[&str], cx: &ReadContext) -> Result<Registered> {
        let title = format!("the schema registry at {}", self.url);
        let mut url = Url::parse(&self.url).map_err(|error| Error::invalid(error.to_string()))?;
        url.path_segments_mut()
            .iter_mut()
            .for_each(|segments| _ = segments.pop_if_empty().extend(path));
        let request = self.client()?.get(url).header(
            "accept",
            "application/vnd.schemaregistry.v1+json, application/json",
        );
        let request = match self.login.clone().or_else(|| Login::of(cx.credentials())) {
            Some(Login::Basic(user, password)) => request.basic_auth(user, password),
            Some(Login::Bearer(token)) => request.bearer_auth(token),
            None => request,
        };
        let exchange = async {
            let answer = request.send().await?;
            Ok::<_, reqwest::Error>((answer.status(), answer.bytes().await?))
        };
        let down =
            |problem: String| Error::new(ErrorKind::Interrupted, format!("{title} {problem}."));
        let (status, body) = Handle::current().block_on(exchange).map_err(|error| {
            down(format!(
                "cannot be reached ({})",
                lakehead_store::cause(&error)
            ))
        })?;
        let code =
            serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default()["error_code"]
                .as_u64();
        match status {
            StatusCode::OK if let Ok(schema) = serde_json::from_slice(&body) => Ok(schema),
            StatusCode::NOT_FOUND if code.is_some_and(|code| MISSING.contains(&code)) => Err(
                Error::not_found(format!("{title} has no {}", path.join("/"))),
            ),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Error::invalid(format!(
                "{title} refuses the login ({status})."
            ))
            .with_hint(format!(
                "Set the options {USERNAME} and {PASSWORD}, or {TOKEN}."
            ))),
            _ if status.is_server_error() || [408, 429].contains(&status.as_u16()) => {
                Err(down(format!("has failed ({status})")))
            }
            _ => Err(Error::invalid(format!(
                "{title} does not answer as a registry does ({status})."
            ))
            .with_hint(format!("Check the option {URL}."))),
        }
    }

    fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        // A redirect would take the login to another host.
        let mut builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT);
        if let Some(path) = &self.authorities {
            let read = std::fs::read(path).map_err(|error| {
                Error::invalid(format!(
                    "cannot read {path}, which the option {CA} names: {error}"
                ))
            })?;
            let all = Certificate::from_pem_bundle(&read)
                .ok()
                .filter(|all| !all.is_empty());
            let all = all.ok_or_else(|| {
                Error::invalid(format!(
                    "{path}, which the option {CA} names, has no certificate in PEM"
                ))
            })?;
            builder = all
                .into_iter()
                .fold(builder, reqwest::ClientBuilder::add_root_certificate);
        }
        let client = builder.build().map_err(|error| {
            Error::invalid(format!(
                "cannot set a client up for {}: {}",
                self.url,
                lakehead_store::cause(&error)
            ))
        })?;
        Ok(self.client.get_or_init(|| client))
    }
}
