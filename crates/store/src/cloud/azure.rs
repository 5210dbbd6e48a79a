//! Sets a client up for Azure's Blob Storage, which is also what lies under Data Lake Storage.

use lakehead_connector::{Error, Options, Result};
use object_store::azure::{AzureConfigKey as Key, MicrosoftAzure, MicrosoftAzureBuilder};

use super::client::{RETRIES, client_options};
use super::options::{check_header, variable};
use crate::Access;
use crate::location::azure_account;
use crate::settings::{check_endpoint, is_plain};

/// The variables of an identity in Entra ID, which is good for any account.
const IDENTITY: [(Key, &str); 7] = [
    (Key::AuthorityId, "AZURE_TENANT_ID"),
    (Key::ClientId, "AZURE_CLIENT_ID"),
    (Key::ClientSecret, "AZURE_CLIENT_SECRET"),
    (Key::FederatedTokenFile, "AZURE_FEDERATED_TOKEN_FILE"),
    (Key::AuthorityHost, "AZURE_AUTHORITY_HOST"),
    (Key::MsiEndpoint, "IDENTITY_ENDPOINT"),
    (Key::UseAzureCli, "AZURE_USE_AZURE_CLI"),
];

/// What the options, or the environment, say of one storage account.
struct Account {
    name: Option<String>,
    endpoint: Option<String>,
    key: Option<String>,
    sas_token: Option<String>,
}

/// `bucket` is a container, perhaps with an `@` and its account's host.
pub(super) fn connect(bucket: &str, access: &Access) -> Result<MicrosoftAzure> {
    let (container, named) = bucket
        .split_once('@')
        .map_or((bucket, None), |(container, host)| {
            (container, azure_account(host))
        });
    let option = |name| access.get(name).map(str::to_owned);
    let given = Account {
        name: option("azure.account"),
        endpoint: option("azure.endpoint"),
        key: option("azure.account_key"),
        sas_token: option("azure.sas_token"),
    };
    let mut sources = vec![given, Account::of_environment()];
    let Some(name) = named
        .map(str::to_owned)
        .or_else(|| sources.iter().find_map(|source| source.name.clone()))
        .filter(|name| is_plain(name))
    else {
        return Err(Error::invalid(format!(
            "the container {container} needs the name of its storage account."
        ))
        .with_hint("Set AZURE_STORAGE_ACCOUNT, or the option azure.account."));
    };
    // One account's secrets must not go to another's host.
    sources.retain(|source| source.name.as_ref().is_none_or(|own| *own == name));

    let mut builder = MicrosoftAzureBuilder::new()
        .with_account(&name)
        .with_container_name(container);
    if let Some(endpoint) = sources.iter().find_map(|source| source.endpoint.as_deref()) {
        check_endpoint(endpoint, "Azure")?;
        builder = builder.with_endpoint(endpoint.trim_end_matches('/').to_owned());
    }
    builder = match sources.iter().find_map(Account::secret) {
        _ if access.says("azure.anonymous") => builder.with_skip_signature(true),
        Some((key, secret)) => check_header(secret, "the Azure key or token")
            .map(|()| builder.with_config(key, secret))?,
        None => IDENTITY
            .iter()
            .filter_map(|&(key, name)| Some((key, variable(&[name])?)))
            .fold(builder, |builder, (key, value)| {
                builder.with_config(key, value)
            }),
    };
    let built = builder
        .with_http_connector(super::http::Connector)
        .with_retry(RETRIES)
        .with_client_options(client_options())
        .build();
    // The library's own message may quote the secret.
    built.map_err(|_| Error::invalid(format!("cannot set Azure up for the account {name}. Check that its key is Base64, or that its SAS token is whole.")))
}

impl Account {
    fn of_environment() -> Self {
        let text = variable(&["AZURE_STORAGE_CONNECTION_STRING"]).unwrap_or_default();
        let parts: Options = text
            .split(';')
            .filter_map(|part| part.trim().split_once('='))
            .collect();
        let find = |part, variables| match text.is_empty() {
            true => variable(variables),
            false => parts.get(part).map(str::to_owned),
        };
        let name = find(
            "AccountName",
            &["AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"],
        );
        let in_domain = name
            .as_ref()
            .zip(parts.get("EndpointSuffix"))
            .map(|(name, suffix)| format!("https://{name}.blob.{suffix}"));
        Self {
            endpoint: find(
                "BlobEndpoint",
                &["AZURE_STORAGE_SERVICE_ENDPOINT", "AZURE_STORAGE_ENDPOINT"],
            )
            .or(in_domain),
            key: find(
                "AccountKey",
                &["AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"],
            ),
            sas_token: find("SharedAccessSignature", &["AZURE_STORAGE_SAS_TOKEN"]),
            name,
        }
    }

    fn secret(&self) -> Option<(Key, &str)> {
        let key = self.key.as_deref().map(|key| (Key::AccessKey, key));
        key.or(self.sas_token.as_deref().map(|token| (Key::SasKey, token)))
    }
}
