//! What the catalog refuses to store.

use lakehead_connector::{Error, Options, Result};

pub(crate) fn check_options(options: &Options) -> Result<()> {
    match options.iter().find(|(_, value)| has_login(value)) {
        Some((name, _)) => Err(refusal(&format!("the option {name}"))),
        None => Ok(()),
    }
}

fn refusal(what: &str) -> Error {
    Error::invalid(format!(
        "{what} holds a login, and the catalog stores no secret."
    ))
    .with_hint("Give it with --options-file, or in the environment.")
}

/// A location as it is stored: absolute, and with no login.
pub(crate) fn storable(location: &str) -> Result<String> {
    let location = lakehead_store::absolute(location)?;
    // A cloud's location has passed that check, and Azure's has an `@` of its own.
    match has_login(&location) && !lakehead_store::is_in_a_store(&location) {
        true => Err(refusal("the location")),
        false => Ok(location),
    }
}

/// A password may hold a `/`, which leaves its `@` in what looks like the path.
fn has_login(text: &str) -> bool {
    let has_more = |(_, host): (&str, &str)| host.contains([':', '@']);
    text.contains('@') && lakehead_store::origin(text).is_some_and(has_more)
}
