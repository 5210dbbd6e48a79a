//! Finds the connector for a catalog's URL.

use std::sync::Arc;

use lakehead_connector::{Catalog, Error, OpenCatalog, Options, Result};

use crate::Connectors;

/// What starts the name of a default option that is meant for a catalog.
pub(super) const CATALOG_OPTIONS: &str = "catalog.";

type Open = fn(&str, &Options) -> Result<Arc<dyn Catalog>>;

#[derive(Clone)]
pub(super) struct CatalogConnector {
    schemes: &'static [&'static str],
    options: &'static [&'static str],
    pub(super) secrets: &'static [&'static str],
    open: Open,
}

impl Connectors {
    /// Adds a kind of catalog, which `ATTACH` then knows.
    #[must_use]
    pub fn with_catalog<C: OpenCatalog>(mut self) -> Self {
        let open: Open = |url, options| Ok(Arc::new(C::open(url, options)?));
        self.catalogs.insert(
            0,
            CatalogConnector {
                schemes: C::SCHEMES,
                options: C::OPTIONS,
                secrets: C::SECRETS,
                open,
            },
        );
        self
    }

    /// The catalog at `url`, which goes by a `name` unless it is a session's own. What `options` leave open comes from
    /// the default `catalog.NAME.OPTION`, or else from the variable `LAKEHEAD_CATALOG_NAME_OPTION`.
    #[doc(hidden)]
    pub fn catalog(
        &self,
        name: Option<&str>,
        url: &str,
        options: &Options,
    ) -> Result<Arc<dyn Catalog>> {
        let connector = self.catalog_connector(url)?;
        options.check(connector.options)?;
        let prefix = name.map_or(CATALOG_OPTIONS.to_owned(), |name| {
            format!("{CATALOG_OPTIONS}{}.", name.to_lowercase())
        });
        let variable = |option: &&'static str| {
            let name = format!("LAKEHEAD_{prefix}{option}")
                .to_uppercase()
                .replace(['.', '-'], "_");
            Some((
                *option,
                std::env::var(name).ok().filter(|value| !value.is_empty())?,
            ))
        };
        let mut all: Options = connector.options.iter().filter_map(variable).collect();
        let defaults = self
            .defaults
            .iter()
            .filter_map(|(option, value)| Some((option.strip_prefix(&prefix)?, value)));
        all.extend(
            defaults
                .filter(|(option, _)| !option.contains('.'))
                .chain(options.iter()),
        );
        all.check(connector.options)?;
        (connector.open)(url, &all)
    }

    /// Those of `options` that are no secrets to the catalog at `url`.
    #[doc(hidden)]
    pub fn without_secrets(&self, url: &str, options: &Options) -> Result<Options> {
        let secrets = self.catalog_connector(url)?.secrets;
        Ok(options
            .clone()
            .only(|option| !Options::is_among(option, secrets)))
    }

    fn catalog_connector(&self, url: &str) -> Result<&CatalogConnector> {
        let scheme = url
            .split_once("://")
            .map(|(scheme, _)| scheme.to_lowercase())
            .unwrap_or_default();
        self.catalogs
            .iter()
            .find(|connector| connector.schemes.contains(&&*scheme))
            .ok_or_else(|| {
                let known = Vec::from_iter(
                    self.catalogs
                        .iter()
                        .rev()
                        .flat_map(|connector| connector.schemes)
                        .map(|scheme| format!("{scheme}://")),
                );
                match known.is_empty() {
                    true => {
                        Error::unsupported("this Lakehead was built without catalogs to attach.")
                            .with_hint("Turn the cargo feature catalogs on.")
                    }
                    false => Error::unsupported(format!(
                        "a catalog's URL starts with one of these: {}.",
                        known.join(", ")
                    )),
                }
            })
    }
}
