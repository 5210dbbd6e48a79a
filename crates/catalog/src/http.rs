//! Requests to a catalog over HTTP: bounded in time, retried where that is safe, and never redirected.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};
use lakehead_connector::{Error, ErrorKind, Options, Result};
use lakehead_store::cause;
use object_store::client::{HttpClient, HttpErrorKind, HttpRequest};
use serde::de::DeserializeOwned;
use url::Url;

use crate::remote::{Backoff, CONNECT_TIMEOUT, Effect, timeout};

pub(crate) struct Http {
    client: HttpClient,
    /// The catalog, as messages call it.
    pub(crate) title: String,
}

pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) body: Bytes,
}

impl Http {
    pub(crate) fn new(title: String, options: &Options) -> Result<Self> {
        // A redirect would take the secrets in a request to another host.
        let builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("lakehead/", env!("CARGO_PKG_VERSION")));
        let client = builder
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(timeout(options)?)
            .build();
        let client = client.map_err(|error| {
            Error::invalid(format!(
                "cannot set a client up for {title}: {}",
                cause(&error)
            ))
        })?;
        Ok(Self {
            client: HttpClient::new(client),
            title,
        })
    }

    /// The first answer that is neither throttling nor a server's error. Glue throttles with an ordinary refusal, which `is_throttled` knows.
    pub(crate) async fn send(
        &self,
        request: &HttpRequest,
        effect: Effect,
        is_throttled: fn(&Answer) -> bool,
    ) -> Result<Answer> {
        let mut backoff = Backoff::start();
        loop {
            let mut asked = Duration::ZERO;
            let exchange = async {
                let (head, body) = self.client.execute(request.clone()).await?.into_parts();
                let seconds = head
                    .headers
                    .get("retry-after")
                    .and_then(|value| value.to_str().ok()?.parse().ok());
                asked = Duration::from_secs(seconds.unwrap_or(0));
                body.bytes().await.map(|body| Answer {
                    status: head.status,
                    body,
                })
            };
            let (problem, hint, is_void) = match exchange.await {
                Ok(answer) if answer.status == 429 || is_throttled(&answer) => (
                    "is throttling requests".to_owned(),
                    "Try again later.",
                    true,
                ),
                Ok(Answer { status, .. }) if status.is_redirection() => {
                    return Err(Error::invalid(format!(
                        "{} redirects its requests ({status}).",
                        self.title
                    ))
                    .with_hint("Give the URL that it has moved to."));
                }
                Ok(Answer { status, .. }) if status.is_server_error() || status == 408 => (
                    format!("has failed ({status})"),
                    "Try again, or see its log.",
                    false,
                ),
                Ok(answer) => return Ok(answer),
                Err(error) if error.kind() == HttpErrorKind::Timeout => (
                    "has not answered in time".to_owned(),
                    "Try again, or raise its option timeout.",
                    false,
                ),
                Err(error) => (
                    format!("cannot be reached ({})", cause(&error)),
                    "Check its address, and that it runs.",
                    error.kind() == HttpErrorKind::Connect,
                ),
            };
            tracing::debug!(catalog = self.title, problem, "a request has failed");
            let error =
                Error::new(ErrorKind::Io, format!("{} {problem}.", self.title)).with_hint(hint);
            if effect == Effect::Once && !is_void {
                return Err(error.with_unknown_outcome());
            }
            if !backoff.wait(asked).await {
                return Err(error);
            }
        }
    }

    /// The JSON of an answer. The parser's own message may quote a secret.
    pub(crate) fn read<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|_| self.nonsense())
    }

    pub(crate) fn nonsense(&self) -> Error {
        Error::new(
            ErrorKind::Io,
            format!(
                "{} has sent an answer that its protocol does not allow.",
                self.title
            ),
        )
        .with_hint("Check its URL.")
    }
}

pub(crate) fn request(
    method: Method,
    url: &Url,
    headers: &[(&str, &str)],
    body: Vec<u8>,
) -> Result<HttpRequest> {
    let builder = headers.iter().fold(
        http::Request::builder().method(method).uri(url.as_str()),
        |builder, (name, value)| builder.header(*name, *value),
    );
    builder.body(body.into()).map_err(|_| Error::invalid("a name is too long for a request, or a token holds a line break or another control character"))
}

/// A URL that can be stored and shown.
pub(crate) fn plain_url(text: &str, what: &str) -> Result<Url> {
    let is_plain =
        |url: &Url| ["http", "https"].contains(&url.scheme()) && !text.contains(['@', '?', '#']);
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        Error::invalid(format!(
            "{what} must be like https://HOST:PORT/PATH, with no login and no query."
        ))
        .with_hint("Secrets go in options.")
    })
}
