//! The bytes in which splits, writer factories and commit messages pass between processes: a
//! version and the connector's name, then the connector's own value, all as CBOR.

use lakehead_connector::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// These bytes are never stored, so only the current version is read.
const VERSION: u32 = 1;

pub(crate) fn encode(connector: &str, value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ciborium::into_writer(&(VERSION, connector), &mut bytes)
        .and_then(|()| ciborium::into_writer(value, &mut bytes))
        .map_err(|error| {
            Error::invalid(format!(
                "the {connector} connector cannot serialize: {error}"
            ))
        })?;
    Ok(bytes)
}

/// The connector's name, and the bytes of its value.
pub(crate) fn open(mut bytes: &[u8]) -> Result<(String, &[u8])> {
    match decode(&mut bytes)? {
        (VERSION, connector) => Ok((connector, bytes)),
        (version, _) => Err(Error::unsupported(format!(
            "another process sent version {version}, and this one reads {VERSION}. \
             Run the same Lakehead in every process."
        ))),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: impl std::io::Read) -> Result<T> {
    ciborium::from_reader(bytes).map_err(|error| {
        Error::damaged(format!(
            "the bytes from another process are damaged: {error}"
        ))
    })
}
