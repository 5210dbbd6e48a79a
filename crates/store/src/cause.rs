//! What a library's chain of errors comes down to.

/// The root of a chain of errors, which says the most.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&cause| cause.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
