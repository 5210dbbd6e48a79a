//! Who a request to a REST catalog is from.

use std::time::{Duration, Instant};

use futures::{FutureExt, TryFutureExt};
use http::Method;
use lakehead_connector::{Error, Options, Result};
use lakehead_store::{Access, Aws};
use object_store::client::HttpRequest;
use serde::Deserialize;
use tokio::sync::{Mutex, OnceCell};
use url::Url;

use crate::http::{Http, plain_url, request};
use crate::remote::{Effect, aws_access};

pub(super) enum Auth {
    Nobody,
    Token(String),
    Client(Box<OAuth>),
    SigV4 {
        access: Box<Access>,
        name: String,
        aws: OnceCell<Box<Aws>>,
    },
}

pub(super) struct OAuth {
    /// Only the user names it. One that the catalog named would be sent the secret.
    server: Url,
    form: String,
    /// The last token, and when to get another.
    current: Mutex<Option<(String, Option<Instant>)>>,
}

impl Auth {
    pub(super) fn new(base: &str, options: &Options) -> Result<Self> {
        Ok(
            match (
                options.get("token"),
                options.get("credential"),
                options.flag("sigv4")? == Some(true),
            ) {
                (None, None, false) => Self::Nobody,
                (Some(token), None, false) => Self::Token(token.to_owned()),
                (None, Some(credential), false) => {
                    let (id, secret) = credential
                        .split_once(':')
                        .map_or((None, credential), |(id, secret)| (Some(id), secret));
                    let fields = [
                        ("grant_type", "client_credentials"),
                        ("client_secret", secret),
                        ("scope", options.get("scope").unwrap_or("catalog")),
                    ];
                    let form = url::form_urlencoded::Serializer::new(String::new())
                        .extend_pairs(fields)
                        .extend_pairs(id.map(|id| ("client_id", id)))
                        .finish();
                    let server = plain_url(
                        options
                            .get("oauth2_server_uri")
                            .unwrap_or(&format!("{base}/v1/oauth/tokens")),
                        "the option oauth2_server_uri",
                    )?;
                    Self::Client(Box::new(OAuth {
                        server,
                        form,
                        current: Mutex::default(),
                    }))
                }
                (None, None, true) => {
                    let name =
                        options.parse("signing_name", "a service, such as glue", |name| {
                            name.bytes()
                                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
                                .then(|| name.to_owned())
                        })?;
                    Self::SigV4 {
                        access: aws_access(options)?.into(),
                        name: name.unwrap_or_else(|| "execute-api".to_owned()),
                        aws: OnceCell::new(),
                    }
                }
                _ => {
                    return Err(Error::invalid(
                        "give only one of the options token, credential and sigv4",
                    ));
                }
            },
        )
    }

    pub(super) async fn authorize(&self, request: &mut HttpRequest, http: &Http) -> Result<()> {
        let token = match self {
            Self::Nobody => return Ok(()),
            Self::SigV4 { access, name, aws } => {
                return aws
                    .get_or_try_init(|| Aws::new(access, "AWS").map_ok(Box::new).boxed())
                    .await?
                    .sign(request, name)
                    .await;
            }
            Self::Token(token) => token.clone(),
            Self::Client(oauth) => oauth.token(http).await?,
        };
        let header = format!("Bearer {token}").try_into().map_err(|_| {
            Error::invalid("the token holds a line break or another control character. Remove it.")
        })?;
        request
            .headers_mut()
            .insert(http::header::AUTHORIZATION, header);
        Ok(())
    }

    /// Forgets a token that was refused, and returns whether there can be another.
    pub(super) async fn renew(&self) -> bool {
        let Self::Client(oauth) = self else {
            return false;
        };
        *oauth.current.lock().await = None;
        true
    }
}

impl OAuth {
    async fn token(&self, http: &Http) -> Result<String> {
        #[derive(Deserialize)]
        struct Issued {
            access_token: String,
            expires_in: Option<u32>,
        }
        let mut current = self.current.lock().await;
        if let Some((token, _)) = current
            .as_ref()
            .filter(|(_, renew_at)| renew_at.is_none_or(|time| time > Instant::now()))
        {
            return Ok(token.clone());
        }
        let request = request(
            Method::POST,
            &self.server,
            &[("content-type", "application/x-www-form-urlencoded")],
            self.form.clone().into(),
        )?;
        let answer = http
            .send(&request, Effect::Repeatable, |_| false)
            .await
            .map_err(|error| error.at(format_args!("getting a token from {}", self.server)))?;
        if !answer.status.is_success() {
            return Err(Error::invalid(format!(
                "{} gives no token ({}).",
                self.server, answer.status
            ))
            .with_hint("Check the options credential, scope and oauth2_server_uri."));
        }
        let Issued {
            access_token,
            expires_in,
        } = http.read(&answer.body)?;
        *current = Some((
            access_token.clone(),
            expires_in
                .map(|seconds| Instant::now() + Duration::from_secs(seconds.into()).mul_f32(0.8)),
        ));
        Ok(access_token)
    }
}
