//! TLS, with as much checking as `sslmode` asks for.

use std::path::Path;
use std::sync::Arc;

use lakehead_connector::{Error, Result};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    self, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use crate::error::lost;
use crate::settings::{Settings, SslMode};

pub(crate) async fn secure(socket: TcpStream, settings: &Settings) -> Result<TlsStream<TcpStream>> {
    #[expect(
        deprecated,
        reason = "ring is the cryptography that the build has already"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let trusted = match settings.file("sslrootcert", ".postgresql/root.crt") {
        // As in libpq, a file of authorities is heeded in any mode.
        Some(path) if path != Path::new("system") => Some(certificates(&path)?),
        None if settings.ssl_mode < SslMode::VerifyCa => None,
        _ => Some(rustls_native_certs::load_native_certs().certs),
    };
    let verifier = Verifier {
        trusted,
        checks_name: settings.ssl_mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!(
            "cannot set TLS up for {}: {cause}",
            settings.title()
        ))
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable(&error))?;
    let builder = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = match settings.file("sslcert", ".postgresql/postgresql.crt") {
        Some(own) => {
            let key = settings
                .file("sslkey", ".postgresql/postgresql.key")
                .ok_or_else(|| unusable(&"sslcert needs sslkey"))?;
            let key = PrivateKeyDer::from_pem_file(&key)
                .map_err(|error| unusable(&format_args!("{}: {error}", key.display())))?;
            builder
                .with_client_auth_cert(certificates(&own)?, key)
                .map_err(|error| unusable(&error))?
        }
        None => builder.with_no_client_auth(),
    };
    let name = ServerName::try_from(settings.host.clone()).map_err(|error| unusable(&error))?;
    let refused = |error: std::io::Error| {
        match error.kind() {
        std::io::ErrorKind::InvalidData => Error::invalid(format!("TLS with {} has failed: {error}.", settings.title()))
            .with_hint("Name the authority that signed its certificate with sslrootcert or PGSSLROOTCERT, and use a host that the certificate names."),
        _ => lost(&settings.title(), error),
    }
    };
    TlsConnector::from(Arc::new(config))
        .connect(name, socket)
        .await
        .map_err(refused)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match read {
        Ok(all) if !all.is_empty() => Ok(all),
        Ok(_) => Err(Error::invalid(format!(
            "{} has no certificate in PEM",
            path.display()
        ))),
        Err(error) => Err(Error::invalid(format!(
            "cannot read the certificates in {}: {error}",
            path.display()
        ))),
    }
}

#[derive(Debug)]
struct Verifier {
    /// With `None`, the connection is private and the server may be anyone.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else {
            return Ok(ServerCertVerified::assertion());
        };
        let (parsed, mut roots) = (ParsedCertificate::try_from(own)?, RootCertStore::empty());
        roots.add_parsable_certificates(trusted.iter().cloned());
        // A certificate that signs itself is its own authority, which the library allows no server to be.
        if !trusted.contains(own) {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        match self.checks_name.then(|| verify_server_name(&parsed, name)) {
            Some(Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForNameContext { presented, .. },
            ))) if presented.is_empty() && has_common_name(own, &name.to_str()) => {}
            outcome => outcome.unwrap_or(Ok(()))?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.trusted {
            Some(_) => crypto::verify_tls12_signature(message, own, signed, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.trusted {
            Some(_) => crypto::verify_tls13_signature(message, own, signed, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// libpq goes by the subject's common name where a certificate lists no other.
fn has_common_name(certificate: &CertificateDer<'_>, host: &str) -> bool {
    const COMMON_NAME: [u8; 5] = [6, 3, 0x55, 4, 3];
    let mut alone = RootCertStore::empty();
    let is_it = |part: &[u8]| {
        part.starts_with(&COMMON_NAME)
            && usize::from(part[6]) == host.len()
            && part[7..].eq_ignore_ascii_case(host.as_bytes())
    };
    alone.add(certificate.clone()).is_ok()
        && alone.roots[0].subject.windows(7 + host.len()).any(is_it)
}
