//! Certificate checks for each of libpq's `sslmode` values.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;
use webpki::RawPublicKeyEntity;
use x509_cert::der::{Decode, Encode};

use super::connection_string::Verify;
use crate::outbound::{system_roots, tls_builder};

pub fn connector(verify: &Verify) -> anyhow::Result<MakeRustlsConnect> {
    let builder = tls_builder();
    let algorithms = builder.crypto_provider().signature_verification_algorithms;
    let any_name = |issuers| Arc::new(AnyHostName { issuers, algorithms });
    let builder = match verify {
        Verify::IssuerAndName(Some(file)) => builder.with_root_certificates(read_roots(file)?),
        Verify::IssuerAndName(None) => builder.with_root_certificates(system_roots()),
        Verify::Issuer(file) => {
            builder.dangerous().with_custom_certificate_verifier(any_name(Some(read_roots(file)?)))
        }
        Verify::Nothing => builder.dangerous().with_custom_certificate_verifier(any_name(None)),
    };
    let mut config = builder.with_no_client_auth();
    // Required by `sslnegotiation=direct`, and ignored by servers that predate it.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

pub fn read_roots(path: &Path) -> anyhow::Result<RootCertStore> {
    let read = || {
        let text = std::fs::read_to_string(path)?;
        let pem = text.trim_start_matches('\u{feff}').as_bytes();
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(pem) {
            roots.add(certificate?)?;
        }
        ensure!(!roots.is_empty(), "found none");
        Ok(roots)
    };
    read().with_context(|| format!("expected PEM certificates in {}", path.display()))
}

/// rustls parses only X.509 v3, and the recipe in PostgreSQL's manual makes v1.
fn public_key(certificate: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    match ParsedCertificate::try_from(certificate) {
        Ok(v3) => Ok(v3.subject_public_key_info()),
        Err(error) => x509_cert::Certificate::from_der(certificate)
            .and_then(|older| older.tbs_certificate.subject_public_key_info.to_der())
            .map(Into::into)
            .map_err(|_| error),
    }
}

/// For the modes below `verify-full`. Accepts any host name and, without `issuers`, any certificate.
#[derive(Debug)]
struct AnyHostName {
    issuers: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyHostName {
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
        // rustls has no TLS 1.2 check for a bare key. In 1.2, a scheme can mean several algorithms.
        let key = public_key(certificate)?;
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let schemes = self.algorithms.mapping.iter().filter(|(it, _)| *it == signature.scheme);
        let mut algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|it| key.verify_signature(*it, message, signature.signature()).is_ok()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
