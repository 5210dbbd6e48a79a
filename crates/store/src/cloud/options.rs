//! What a client is set up from: options, a catalog's grant, and variables.

use lakehead_connector::{Error, Options, Result};

use crate::Access;

impl Access {
    pub(super) fn get(&self, option: &str) -> Option<&str> {
        self.settings
            .get(option)
            .or(self.secrets.get(option))
            .map(String::as_str)
    }

    pub(super) fn says(&self, flag: &str) -> bool {
        self.get(flag)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A grant's secrets take the place of its own. Its endpoints count only with those, or the user's keys would go there.
    pub(super) fn with_grant(&self, granted: &Options) -> Result<Self> {
        let (mut access, grant) = (self.clone(), Self::new(granted)?);
        let cloud_of = |option: &str| option.split('.').next().map(str::to_owned);
        let is_granted = |option: &str| {
            grant
                .secrets
                .keys()
                .any(|secret| cloud_of(secret) == cloud_of(option))
        };
        access.secrets.retain(|option, _| !is_granted(option));
        access.secrets.extend(grant.secrets.clone());
        access
            .settings
            .retain(|option, _| !(is_granted(option) && option.ends_with(".anonymous")));
        for (option, value) in &grant.settings {
            if is_granted(option) || option == "s3.region" && self.get(option).is_none() {
                access.settings.insert(option.clone(), value.clone());
            }
        }
        Ok(access)
    }
}

/// The first of these variables that has a value.
pub(super) fn variable(names: &[&str]) -> Option<String> {
    names
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// The client panics on what cannot go into a header.
pub(super) fn check_header(value: &str, what: &str) -> Result<()> {
    match value.contains(char::is_control) {
        true => Err(Error::invalid(format!(
            "{what} holds a line break or another control character. Remove it."
        ))),
        false => Ok(()),
    }
}
