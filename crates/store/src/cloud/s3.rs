//! Sets a client up for S3, or for a server that speaks its protocol.

use std::sync::Arc;

use lakehead_connector::{Error, Result};
use object_store::aws::{AmazonS3, AmazonS3Builder};

use super::Aws;
use super::client::{RETRIES, client_options};
use crate::Access;

pub(super) async fn connect(bucket: &str, access: &Access) -> Result<AmazonS3> {
    // These sign in another way, and list keys in no order, where a flat listing needs them sorted.
    if bucket.ends_with("--x-s3") {
        return Err(Error::unsupported(format!(
            "{bucket} is a directory bucket (S3 Express), which is not supported. Use a general purpose bucket."
        )));
    }
    let aws = Aws::new(access, "S3").await?;
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(aws.region())
        .with_endpoint(aws.endpoint());
    builder = match aws.is_anonymous() {
        // The library asks the cloud's metadata service unless it is given some keys.
        true => builder
            .with_skip_signature(true)
            .with_access_key_id("")
            .with_secret_access_key(""),
        false => builder.with_credentials(Arc::new(aws)),
    };
    let built = builder
        .with_http_connector(super::http::Connector)
        .with_retry(RETRIES)
        .with_client_options(client_options())
        .build();
    built.map_err(|error| {
        Error::invalid(format!("cannot set S3 up for the bucket {bucket}: {error}"))
    })
}
