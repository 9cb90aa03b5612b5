//! Certificate checks for each of libpq's `sslmode` values.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection_string::Verify;
use crate::outbound::{system_roots, tls_builder};

pub fn connector(verify: Verify, ca_file: Option<&Path>) -> anyhow::Result<MakeRustlsConnect> {
    let roots = || match ca_file {
        Some(path) => read_roots(path).with_context(|| {
            format!("database.ca_file: expected PEM certificates in {}", path.display())
        }),
        None => Ok(system_roots()),
    };
    let builder = tls_builder();
    let builder = if verify == Verify::IssuerAndName {
        builder.with_root_certificates(roots()?)
    } else {
        let verifier = AnyName {
            issuers: (verify == Verify::Issuer).then(roots).transpose()?,
            algorithms: builder.crypto_provider().signature_verification_algorithms,
        };
        builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
    };
    let mut config = builder.with_no_client_auth();
    // Required by `sslnegotiation=direct`, and ignored by servers that predate it.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn read_roots(path: &Path) -> anyhow::Result<RootCertStore> {
    let text = std::fs::read_to_string(path)?;
    let mut roots = RootCertStore::empty();
    for certificate in
        CertificateDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes())
    {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "found none");
    Ok(roots)
}

/// The modes below `verify-full`: any host name and, without `issuers`, any certificate.
#[derive(Debug)]
struct AnyName {
    issuers: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(issuers) = &self.issuers {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let all = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, issuers, intermediates, now, all)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
