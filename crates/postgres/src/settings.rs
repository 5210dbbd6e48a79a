//! How to reach the server: what the URL says, else the options, else libpq's variables and its file of passwords.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use lakehead_connector::{Error, Result, TableDefinition};
use percent_encoding::percent_decode_str;

/// What the name of a setting has before it as an option.
pub(crate) const PREFIX: &str = "postgres.";
/// Each setting, and its variable.
const SETTINGS: [(&str, &str); 15] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("application_name", "PGAPPNAME"),
    ("table", ""),
    ("slot", ""),
    ("publication", ""),
];
const FORM: &str = "postgres://USER@HOST:PORT/DATABASE?table=SCHEMA.TABLE";

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub(crate) struct Settings {
    /// A name, an address, or the folder of a socket.
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) database: String,
    pub(crate) user: String,
    pub(crate) table: String,
    pub(crate) ssl_mode: SslMode,
    pub(crate) timeout: Duration,
    given: BTreeMap<String, String>,
}

impl Settings {
    /// No error repeats the URL, which may have a password.
    pub(crate) fn new(source: &TableDefinition) -> Result<Self> {
        let variable = |(name, variable): (&str, &str)| {
            Some((
                name.to_owned(),
                std::env::var(Some(variable).filter(|own| !own.is_empty())?).ok()?,
            ))
        };
        let options = source.options.iter().filter_map(|(name, value)| {
            Some((name.strip_prefix(PREFIX)?.to_owned(), value.to_owned()))
        });
        let in_url = in_url(&source.location).ok_or_else(|| {
            Error::invalid(format!("a PostgreSQL source is {FORM}."))
                .with_hint("In a name or a password, write @ as %40, / as %2F and ? as %3F.")
        })?;
        let all = SETTINGS
            .into_iter()
            .filter_map(variable)
            .chain(options)
            .chain(in_url);
        let given: BTreeMap<_, _> = all.filter(|(_, value)| !value.is_empty()).collect();
        let known = SETTINGS.map(|(name, _)| name);
        if let Some(unknown) = given.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(Error::invalid(format!(
                "a PostgreSQL source has no setting '{unknown:.40}'. These are known: {}.",
                known.join(", ")
            )));
        }
        if std::env::var("PGCHANNELBINDING").is_ok_and(|value| value == "require") {
            return Err(Error::unsupported(
                "PGCHANNELBINDING asks for channel binding, which Lakehead does not do.",
            )
            .with_hint("Unset it, and use sslmode=verify-full."));
        }
        let text = |name: &str| given.get(name).cloned();
        let wrong = |name: &str, expected: &str| {
            Error::invalid(format!("the PostgreSQL setting {name} must be {expected}"))
        };
        let number = |name: &str, default: u16| {
            text(name).map_or(Ok(default), |text| {
                text.parse().map_err(|_| wrong(name, "a number"))
            })
        };
        let user = text("user").or_else(|| std::env::var("USER").ok());
        let user = user.ok_or_else(|| {
            Error::invalid(format!("no user is named, as in {FORM} or in PGUSER"))
        })?;
        let default_mode = if text("sslrootcert").is_some_and(|roots| roots == "system") {
            "verify-full"
        } else {
            "prefer"
        };
        Ok(Self {
            host: text("host").unwrap_or_else(|| "localhost".to_owned()),
            port: number("port", 5432)?,
            database: text("dbname").unwrap_or_else(|| user.clone()),
            table: text("table")
                .ok_or_else(|| Error::invalid(format!("no table is named, as in {FORM}")))?,
            ssl_mode: match text("sslmode").as_deref().unwrap_or(default_mode) {
                "disable" => SslMode::Disable,
                "allow" | "prefer" => SslMode::Prefer,
                "require" => SslMode::Require,
                "verify-ca" => SslMode::VerifyCa,
                "verify-full" => SslMode::VerifyFull,
                _ => {
                    return Err(wrong(
                        "sslmode",
                        "disable, allow, prefer, require, verify-ca or verify-full",
                    ));
                }
            },
            timeout: Some(number("connect_timeout", 15)?)
                .filter(|&seconds| seconds > 0)
                .map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into())),
            user,
            given,
        })
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.given.get(name).map(String::as_str)
    }

    /// The server, as messages call it.
    pub(crate) fn title(&self) -> String {
        format!("PostgreSQL at {}:{}", self.host, self.port)
    }

    /// The file that a setting names, or else libpq's `usual` one in the home folder if that is there.
    pub(crate) fn file(&self, name: &str, usual: &str) -> Option<PathBuf> {
        let at_home = || Some(std::env::home_dir()?.join(usual)).filter(|path| path.exists());
        self.get(name).map(PathBuf::from).or_else(at_home)
    }

    pub(crate) fn password(&self) -> Option<String> {
        let listed = || {
            let host = if self.host.starts_with('/') {
                "localhost"
            } else {
                &self.host
            };
            let own = [host, &self.port.to_string(), &self.database, &self.user];
            let lines = std::fs::read_to_string(self.file("passfile", ".pgpass")?).ok()?;
            let is_ours = |fields: &Vec<String>| {
                fields.len() > 4
                    && fields
                        .iter()
                        .zip(own)
                        .all(|(field, own)| field == "*" || field == own)
            };
            Some(lines.lines().map(fields).find(is_ours)?.swap_remove(4))
        };
        self.get("password").map(str::to_owned).or_else(listed)
    }
}

/// Those of a line of the file of passwords.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut letters) = (Vec::new(), String::new(), line.chars());
    while let Some(letter) = letters.next() {
        match letter {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(letters.next()),
            _ => field.push(letter),
        }
    }
    fields.push(field);
    fields
}

/// The settings in a URL of libpq's, in which any part may be left out.
fn in_url(url: &str) -> Option<Vec<(String, String)>> {
    let (rest, query) = url
        .split_once("://")
        .map(|(_, rest)| rest.split_once('?').unwrap_or((rest, "")))?;
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (host, port) = address
        .rsplit_once(':')
        .filter(|_| !address.ends_with(']'))
        .unwrap_or((address, ""));
    // A password with a slash in it would otherwise be shown as a port, or as a database.
    if database.contains('@')
        || host.contains(',')
        || !port.bytes().all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    let parts = [
        ("user", user),
        ("password", password),
        ("host", host.trim_matches(['[', ']'])),
        ("port", port),
        ("dbname", database),
    ];
    let pairs = query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').filter(|(name, _)| !name.contains('@')));
    let decoded = |(name, value): (&str, &str)| {
        Some((
            name.to_owned(),
            percent_decode_str(value).decode_utf8().ok()?.into_owned(),
        ))
    };
    parts
        .into_iter()
        .map(Some)
        .chain(pairs)
        .map(|pair| decoded(pair?))
        .collect()
}
