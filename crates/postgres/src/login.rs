//! Opens a connection, and logs in.

use bytes::BytesMut;
use lakehead_connector::{Error, Result};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};

use crate::connection::{Connection, Socket, take};
use crate::error::{Failure, NO_RIGHT, lost, nonsense};
use crate::settings::{Settings, SslMode};
use crate::tls;

/// Values are spelled one way whatever the server's defaults are, no policy hides a row, and a copy may take its time.
const SESSION: [(&str, &str); 12] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("TimeZone", "UTC"),
    ("IntervalStyle", "postgres"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("lc_monetary", "C"),
    ("standard_conforming_strings", "on"),
    ("row_security", "off"),
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
];

/// What a connection is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Queries,
    /// Queries, and the commands of replication.
    Replication,
}

pub(crate) async fn connect(settings: &Settings, purpose: Purpose) -> Result<Connection> {
    let open = async {
        let mut connection = Connection::new(socket(settings).await?, settings.title());
        log_in(&mut connection, settings, purpose)
            .await
            .map(|()| connection)
    };
    let outcome = tokio::time::timeout(settings.timeout, open).await;
    outcome
        .map_err(|_| lost(&settings.title(), "it has not answered in time"))?
        .map_err(|failure| match failure.code.as_str() {
            "28P01" => failure.error.with_hint(
                "Give the password in PGPASSWORD, in ~/.pgpass or in the option postgres.password.",
            ),
            "53300" if purpose == Purpose::Replication => failure
                .error
                .with_hint("Raise max_wal_senders with ALTER SYSTEM, and restart it."),
            NO_RIGHT if purpose == Purpose::Replication => failure
                .error
                .with_hint(format!("Run: ALTER ROLE {} REPLICATION;", role(settings))),
            _ => failure.hinting(
                NO_RIGHT,
                format!(
                    "Run: GRANT CONNECT ON DATABASE {} TO {};",
                    quoted(&settings.database),
                    role(settings)
                ),
            ),
        })
}

/// The user, as a statement names it.
pub(crate) fn role(settings: &Settings) -> String {
    quoted(&settings.user)
}

/// A name for a statement that is shown. It is in quotes unless it is plainly a word.
pub(crate) fn quoted(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if is_plain && name != "user" {
        name.to_owned()
    } else {
        escape_identifier(name)
    }
}

async fn socket(settings: &Settings) -> Result<Box<dyn Socket>> {
    let failed = |error: std::io::Error| lost(&settings.title(), error);
    if settings.host.starts_with('/') {
        return Ok(Box::new(
            UnixStream::connect(format!("{}/.s.PGSQL.{}", settings.host, settings.port))
                .await
                .map_err(failed)?,
        ));
    }
    let mut socket = TcpStream::connect((settings.host.as_str(), settings.port))
        .await
        .map_err(failed)?;
    socket.set_nodelay(true).map_err(failed)?;
    if settings.ssl_mode == SslMode::Disable {
        return Ok(Box::new(socket));
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request).await.map_err(failed)?;
    match socket.read_u8().await.map_err(failed)? {
        b'S' => Ok(Box::new(tls::secure(socket, settings).await?)),
        b'N' if settings.ssl_mode == SslMode::Prefer => Ok(Box::new(socket)),
        b'N' => Err(Error::invalid(format!(
            "{} does not offer TLS, which sslmode asks for.",
            settings.title()
        ))
        .with_hint("Turn its setting ssl on.")),
        _ => Err(nonsense()),
    }
}

async fn log_in(
    connection: &mut Connection,
    settings: &Settings,
    purpose: Purpose,
) -> Result<(), Failure> {
    let Connection { input, output } = connection;
    let name = settings.get("application_name").unwrap_or("lakehead");
    let own = [
        ("user", settings.user.as_str()),
        ("database", &settings.database),
        ("application_name", name),
    ];
    let parameters = own
        .into_iter()
        .chain(SESSION)
        .chain((purpose == Purpose::Replication).then_some(("replication", "database")));
    output
        .send(|out| frontend::startup_message(parameters, out))
        .await?;
    let password = || {
        let missing = || {
            Error::invalid(format!(
                "{} asks for the password of {}.",
                settings.title(),
                settings.user
            ))
        };
        settings.password().ok_or_else(|| {
            missing().with_hint(
                "Give it in PGPASSWORD, in ~/.pgpass or in the option postgres.password.",
            )
        })
    };
    let unproven = |error: std::io::Error| {
        Error::invalid(format!(
            "{} has not shown that it knows the password: {error}",
            settings.title()
        ))
    };
    let mut scram = None::<ScramSha256>;
    loop {
        let (request, body) = match input.next().await? {
            (b'R', mut body) => (
                u32::from_be_bytes(take(&mut body).ok_or_else(nonsense)?),
                body,
            ),
            (b'Z', _) if scram.is_none() => return Ok(()),
            _ => continue,
        };
        match (request, &mut scram) {
            (0, None) => {}
            (3, None) => {
                let password = password()?;
                output
                    .send(|out| frontend::password_message(password.as_bytes(), out))
                    .await?;
            }
            (5, None) => {
                let hash = md5_hash(
                    settings.user.as_bytes(),
                    password()?.as_bytes(),
                    body.try_into().map_err(|_| nonsense())?,
                );
                output
                    .send(|out| frontend::password_message(hash.as_bytes(), out))
                    .await?;
            }
            (10, None)
                if body
                    .split(|&byte| byte == 0)
                    .any(|name| name == SCRAM_SHA_256.as_bytes()) =>
            {
                let scram = scram.insert(ScramSha256::new(
                    password()?.as_bytes(),
                    ChannelBinding::unsupported(),
                ));
                output
                    .send(|out| {
                        frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)
                    })
                    .await?;
            }
            (11, Some(scram)) => {
                scram.update(body).map_err(unproven)?;
                output
                    .send(|out| frontend::sasl_response(scram.message(), out))
                    .await?;
            }
            (12, Some(proof)) => scram = proof.finish(body).map(|()| None).map_err(unproven)?,
            (_, Some(_)) => return Err(nonsense().into()),
            (_, None) => {
                return Err(Error::unsupported(format!(
                    "{} asks for a kind of login that Lakehead does not have, such as GSSAPI.",
                    settings.title()
                ))
                .with_hint("Allow scram-sha-256 for this user in pg_hba.conf.")
                .into());
            }
        }
    }
}
