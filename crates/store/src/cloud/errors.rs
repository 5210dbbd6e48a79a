//! What a cloud has answered, as a message with a hint.

use lakehead_connector::{Error, ErrorKind};
use object_store::Error as Failure;

use crate::location::Cloud;

/// The body of an answer can hold the key's id and the signed request, so only its code is shown.
pub(super) fn explain(path: &str, failure: &Failure) -> Error {
    let (text, cloud) = (
        failure.to_string(),
        Cloud::of(path).unwrap_or(Cloud::S3).title(),
    );
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    // A delete succeeds as a request, and the library words each key's refusal itself.
    let of_delete = text
        .contains("(code: AccessDenied)")
        .then_some("AccessDenied");
    let code = element("Code").or(of_delete).unwrap_or_default();
    let problem = match (code, failure) {
        ("NoSuchBucket", _) => {
            "its bucket does not exist. Check the name, and the endpoint.".to_owned()
        }
        ("ContainerNotFound", _) => {
            "its container does not exist. Check the name, and the account.".to_owned()
        }
        (
            "InvalidAccessKeyId"
            | "AuthenticationFailed"
            | "InvalidAuthenticationInfo"
            | "AuthenticationRequired"
            | "SignatureDoesNotMatch"
            | "InvalidToken"
            | "InvalidTokenId"
            | "ExpiredToken",
            _,
        ) => {
            format!(
                "{cloud} does not accept the credentials ({code}). Check the keys, or renew them."
            )
        }
        _ if [
            "AuthorizationHeaderMalformed",
            "PermanentRedirect",
            "IllegalLocationConstraintException",
        ]
        .contains(&code)
            || text.contains("redirect without LOCATION") =>
        {
            let right = element("Region")
                .map(|region| format!(" to {region}"))
                .unwrap_or_default();
            format!(
                "its bucket is in another region. Set AWS_REGION or the option s3.region{right}."
            )
        }
        ("RequestTimeTooSkewed", _) => {
            "this machine's clock is too far from S3's. Set it right.".to_owned()
        }
        ("InvalidObjectState" | "BlobArchived", _) => {
            "it is archived. Restore it, or filter out its partition.".to_owned()
        }
        // Only ranges within the listed size are asked for.
        ("InvalidRange", _) => return changed(path),
        ("AccessDenied" | "AuthorizationFailure" | "AuthorizationPermissionMismatch", _)
        | (_, Failure::PermissionDenied { .. } | Failure::Unauthenticated { .. }) => {
            "access is denied. Check the credentials, and what the bucket's policy allows them."
                .to_owned()
        }
        (_, Failure::NotFound { .. }) => return missing(path),
        (_, Failure::InvalidPath { source }) => {
            format!("a key is not a usable path ({source}). Rename it.")
        }
        _ => {
            let cause = crate::cause(failure);
            // A URL's query may hold a signature.
            let cause = format!(
                "{}{code}",
                cause.split(['<', '?']).next().unwrap_or_default()
            );
            let message = format!(
                "{path}: the request to {cloud} failed ({cause}). Check the endpoint, or try again."
            );
            return Error::new(ErrorKind::Io, message).about(path);
        }
    };
    Error::invalid(problem).in_file(path)
}

pub(super) fn missing(path: &str) -> Error {
    Error::not_found(format!("{path} does not exist. Check the path.")).about(path)
}

pub(super) fn changed(path: &str) -> Error {
    Error::conflict(format!(
        "{path} changed during the query. Run the query again."
    ))
    .about(path)
}
