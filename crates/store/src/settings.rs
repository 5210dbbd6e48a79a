//! Checks what goes into a request's address and headers. The client panics on what cannot, and
//! since any of it may be a secret, no error repeats it.

use lakehead_connector::{Error, Result};

/// Whether a text can be a bucket, a region or a host, and nothing more of a URL.
pub(crate) fn is_plain(name: &str) -> bool {
    name.chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
}

pub(crate) fn check_endpoint(endpoint: &str, service: &str) -> Result<()> {
    let rest = endpoint.strip_prefix("https://");
    let Some(rest) = rest.or(endpoint.strip_prefix("http://")) else {
        return Err(Error::invalid(format!(
            "the {service} endpoint must start with https:// or http://"
        )));
    };
    let (server, path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = match server.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => server,
    };
    let is_host = match host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => !host.is_empty() && is_plain(host),
    };
    match is_host && path.split('/').all(is_plain) {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "the {service} endpoint must be like https://HOST:PORT, with no login. Keys go in variables or options."
        ))),
    }
}
