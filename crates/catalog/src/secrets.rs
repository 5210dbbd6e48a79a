//! What the catalog refuses to store.

use lakehead_connector::{Error, Options, Result};

pub(crate) fn check_options(options: &Options) -> Result<()> {
    let mut options = options.iter();
    match options.find(|(name, value)| Options::is_secret(name) || has_login(value)) {
        Some((name, _)) => Err(Error::invalid(format!(
            "the option {name} is a secret, and the catalog stores none. Give it with \
             --options-file, or in the environment."
        ))),
        None => Ok(()),
    }
}

/// A location as it is stored: absolute, and with no login.
pub(crate) fn storable(location: &str) -> Result<String> {
    let location = lakehead_store::absolute(location)?;
    match has_login(&location) {
        true => Err(Error::invalid(
            "the location holds a login, and the catalog stores no secret. Give it with \
             --options-file, or in the environment.",
        )),
        false => Ok(location),
    }
}

/// A password may hold a `/`, which leaves its `@` in what looks like the path.
fn has_login(text: &str) -> bool {
    let has_more = |(_, host): (&str, &str)| host.contains([':', '@']);
    text.contains('@') && lakehead_store::origin(text).is_some_and(has_more)
}
