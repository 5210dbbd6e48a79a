//! Sets a client up for Google Cloud Storage.

use std::sync::Arc;

use lakehead_connector::{Error, Result};
use object_store::StaticCredentialProvider;
use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder};

use super::client::{RETRIES, client_options};
use super::options::{check_header, variable};
use crate::Access;
use crate::settings::check_endpoint;

pub(super) fn connect(bucket: &str, access: &Access) -> Result<GoogleCloudStorage> {
    let setting = |option, variables| {
        access
            .get(option)
            .map(str::to_owned)
            .or_else(|| variable(variables))
    };
    let mut builder = GoogleCloudStorageBuilder::new().with_bucket_name(bucket);
    if let Some(endpoint) = setting("gcs.endpoint", &["STORAGE_EMULATOR_HOST"]) {
        check_endpoint(&endpoint, "GCS")?;
        builder = builder.with_base_url(endpoint.trim_end_matches('/'));
    }
    let bearing = |bearer: &str| {
        Arc::new(StaticCredentialProvider::new(GcpCredential {
            bearer: bearer.to_owned(),
        }))
    };
    let token = access.get("gcs.token").map(str::to_owned).or_else(|| {
        variable(&["GOOGLE_OAUTH_ACCESS_TOKEN"]).filter(|_| access.get("gcs.credentials").is_none())
    });
    builder = match (
        token,
        setting("gcs.credentials", &["GOOGLE_APPLICATION_CREDENTIALS"]),
    ) {
        _ if access.says("gcs.anonymous") => builder
            .with_skip_signature(true)
            .with_credentials(bearing("")),
        (Some(token), _) => check_header(&token, "the GCS token")
            .map(|()| builder.with_credentials(bearing(&token)))?,
        (None, Some(path)) => builder.with_application_credentials(path),
        (None, None) => builder,
    };
    let built = builder
        .with_http_connector(super::http::Connector)
        .with_retry(RETRIES)
        .with_client_options(client_options())
        .build();
    // The library's own message may quote the file.
    built.map_err(|_| {
        Error::invalid(format!("cannot set GCS up for the bucket {bucket}: its credentials cannot be read."))
            .with_hint("GOOGLE_APPLICATION_CREDENTIALS, or the option gcs.credentials, must name the JSON file of a service account or a user.")
    })
}
