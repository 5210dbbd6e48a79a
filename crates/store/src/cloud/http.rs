//! What the library lacks, added between it and its HTTP client.

use async_trait::async_trait;
use bytes::Bytes;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

/// How often a request is sent that takes too long. The library gives up on any that has.
const TRIES: usize = 3;

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Service(
            ReqwestConnector::default().connect(options)?,
        )))
    }
}

#[derive(Debug)]
struct Service(HttpClient);

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // An upload with no condition does the same however often it arrives.
        let may_repeat = request.method() == "PUT"
            && !["if-none-match", "x-goog-if-generation-match"]
                .iter()
                .any(|condition| request.headers().contains_key(*condition));
        for _ in 1..TRIES {
            match self.send(request.clone()).await {
                // With this code, S3 has stored nothing.
                Ok((_, Some(error))) if error.contains("<Code>RequestTimeout</Code>") => {}
                Err(error)
                    if may_repeat
                        && matches!(
                            error.kind(),
                            HttpErrorKind::Timeout | HttpErrorKind::Interrupted
                        ) => {}
                outcome => return outcome.map(|(response, _)| response),
            }
        }
        Ok(self.send(request).await?.0)
    }
}

impl Service {
    /// Also gives the body of a refusal with the status 400.
    async fn send(
        &self,
        request: HttpRequest,
    ) -> Result<(HttpResponse, Option<String>), HttpError> {
        let is_listing = request
            .uri()
            .query()
            .is_some_and(|query| query.contains("list-type=") || query.contains("comp=list"));
        let is_copy = request.headers().contains_key("x-ms-copy-source");
        let response = self.0.execute(request).await?;
        // The library would take it for done, and a move would then delete the only whole copy.
        if response
            .headers()
            .get("x-ms-copy-status")
            .is_some_and(|status| status == "pending")
            && is_copy
        {
            return Err(HttpError::new(
                HttpErrorKind::Unknown,
                std::io::Error::other("Azure has yet to finish a copy"),
            ));
        }
        let is_refusal = response.status() == 400;
        if !is_listing && !is_refusal {
            return Ok((response, None));
        }
        let (head, body) = response.into_parts();
        let text = String::from_utf8_lossy(&body.bytes().await?).into_owned();
        // The XML parser would take these for line ends, and so change a key that has one.
        let body = text
            .replace('\u{85}', "&#x85;")
            .replace('\u{2028}', "&#x2028;");
        Ok((
            HttpResponse::from_parts(head, Bytes::from(body).into()),
            is_refusal.then_some(text),
        ))
    }
}
