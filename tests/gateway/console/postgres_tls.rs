//! Each `sslmode` against servers that are set up as people set them up.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection, SupportedProtocolVersion, version};

use crate::harness::{Finished, Process, World, order};
use crate::local_postgres::certify;

#[tokio::test]
async fn the_systems_authorities_are_refused_unless_the_name_is_checked_too() {
    let mut world = with_tls(&[]).await;
    certify(world.database.postgres().folder(), "data/server");
    world.database.postgres().restart().await.unwrap();
    for (query, cause) in [
        ("sslrootcert=system&sslmode=require", "expected sslmode=verify-full"),
        ("sslrootcert=system&sslmode=verify-ca", "expected sslmode=verify-full"),
        ("sslrootcert=system&sslmode=prefer", "expected sslmode=verify-full"),
        ("sslrootcert=system&sslmode=disable", "expected sslmode=verify-full"),
        ("sslmode=verify-ca", "expected database.ca_file or sslrootcert"),
        ("sslmode=verify-ca&sslrootcert=", "expected database.ca_file or sslrootcert"),
    ] {
        assert_refused(check(&world, query).await, cause);
    }
}

#[tokio::test]
async fn a_version_1_certificate_serves_prefer_and_require() {
    for protocol in ["TLSv1.3", "TLSv1.2"] {
        let world = with_tls(&[&format!("ssl_max_protocol_version = '{protocol}'")]).await;
        for query in ["", "sslmode=require", "sslmode=require&channel_binding=require"] {
            assert_eq!(pay(&world, query).await, protocol, "{query}");
        }
    }
}

#[tokio::test]
async fn a_server_that_lacks_its_certificates_key_is_refused() {
    let world = World::start().await;
    let folder = world.database.scratch.path();
    certify_as_version_1(folder, "server");
    certify_as_version_1(folder, "other");
    for protocol in [&version::TLS13, &version::TLS12] {
        let url = world.database.url_through(sign_with_the_other_key(folder, protocol));
        world.reconfigure(&format!("database.url = '{url}?sslmode=require'"));
        assert_refused(Process::run(&world.gateway.command(&["check"])).await, "BadSignature");
    }
}

#[tokio::test]
async fn only_prefer_goes_on_in_plain_text_when_the_handshake_fails() {
    // rustls has no cipher without forward secrecy.
    let no_common_cipher = ["ssl_max_protocol_version = 'TLSv1.2'", "ssl_ciphers = 'AES256-SHA'"];
    let mut world = with_tls(&no_common_cipher).await;
    assert_eq!(pay(&world, "").await, "plain");
    assert_refused(check(&world, "sslmode=require").await, "TLS handshake");

    let authority = certify(world.database.scratch.path(), "foreign");
    let with_authority = format!("sslmode=prefer&sslrootcert={}", authority.display());
    assert_refused(check(&world, &with_authority).await, "TLS handshake");

    admit_only(&mut world, "hostssl").await;
    assert_refused(check(&world, "").await, "TLS handshake");
}

#[tokio::test]
async fn only_prefer_goes_on_in_plain_text_when_the_server_admits_nothing_else() {
    let mut world = with_tls(&[]).await;
    admit_only(&mut world, "hostnossl").await;
    assert_eq!(pay(&world, "").await, "plain");
    assert_refused(check(&world, "sslmode=require").await, "pg_hba.conf");
}

#[tokio::test]
async fn a_host_given_only_by_its_address_is_reached_over_tls() {
    let world = with_tls(&[]).await;
    let url = url::Url::parse(&world.database.url).unwrap();
    let (port, password, name) = (url.port().unwrap(), url.password().unwrap(), &url.path()[1..]);
    world.reconfigure(&format!(
        "database.url = 'hostaddr=127.0.0.1 port={port} user=payonce password={password} \
         dbname={name} sslmode=require'"
    ));
    let checked = Process::run(&world.gateway.command(&["check"])).await;
    assert!(checked.status.success(), "{checked:?}");
}

/// A server with a version 1 certificate and these settings, and no gateway running.
async fn with_tls(settings: &[&str]) -> World {
    let mut world = World::setup().private_postgres().start().await;
    world.gateway.kill();
    certify_as_version_1(world.database.postgres().folder(), "data/server");
    for setting in settings.iter().chain(&["ssl = on"]) {
        world.database.execute(&format!("ALTER SYSTEM SET {setting}")).await;
    }
    world.database.postgres().restart().await.unwrap();
    world
}

/// The database `postgres` stays open, since the restart connects to it.
async fn admit_only(world: &mut World, connection_type: &str) {
    let login = "all 127.0.0.1/32 scram-sha-256";
    let rules = format!("host postgres {login}\n{connection_type} all {login}\n");
    std::fs::write(world.database.postgres().folder().join("data/pg_hba.conf"), rules).unwrap();
    world.database.postgres().restart().await.unwrap();
}

/// A request signed with no extensions, as in PostgreSQL's manual.
fn certify_as_version_1(folder: &Path, name: &str) {
    let script = r#"
        set -e
        # OpenSSL 3.2 and later make version 3 unless they are told otherwise.
        openssl req -help 2>&1 | grep -q x509v1 && sign="req -x509v1 -key" || sign="x509 -req -signkey"
        openssl req -new -nodes -subj /CN=localhost -keyout "$0.key" -out "$0.csr"
        openssl $sign "$0.key" -in "$0.csr" -out "$0.crt"
        openssl x509 -in "$0.crt" -noout -text | grep -q 'Version: 1'
        chown "$(ls -nd . | awk '{print $3}')" "$0.key" "$0.crt"
    "#;
    let made = Command::new("sh").args(["-c", script, name]).current_dir(folder).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
}

/// Listens as a PostgreSQL that shows `server.crt`, and signs its handshakes with `other.key`.
fn sign_with_the_other_key(
    folder: &Path,
    protocol: &'static SupportedProtocolVersion,
) -> SocketAddr {
    let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let certificate = CertificateDer::from_pem_file(folder.join("server.crt")).unwrap();
    let key = PrivateKeyDer::from_pem_file(folder.join("other.key")).unwrap();
    let pair =
        CertifiedKey::new(vec![certificate], crypto.key_provider.load_private_key(key).unwrap());
    let config = ServerConfig::builder_with_provider(crypto).with_protocol_versions(&[protocol]);
    let config = config.unwrap().with_no_client_auth();
    let config = Arc::new(config.with_cert_resolver(Arc::new(SingleCertAndKey::from(pair))));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut tls = ServerConnection::new(config.clone()).unwrap();
            let agreed = client.read_exact(&mut [0; 8]).and_then(|()| client.write_all(b"S"));
            let _ = agreed.and_then(|()| tls.complete_io(&mut client));
        }
    });
    address
}

async fn check(world: &World, query: &str) -> Finished {
    world.reconfigure(&format!("database.url = '{}?{query}'", world.database.url));
    Process::run(&world.gateway.command(&["check"])).await
}

/// Pays an order through a new gateway. Returns its connections' TLS version, or `plain`.
async fn pay(world: &World, query: &str) -> String {
    let id = uuid::Uuid::new_v4().to_string();
    let url = format!("{}?application_name={id}&{query}", world.database.url);
    world.reconfigure(&format!("database.url = '{url}'"));
    let gateway = world.another_gateway().await;
    gateway.checkout(&id, order(&id)).settled().await.expect(200);
    world.sandbox.assert_charged_once(&id).await;
    let versions = format!(
        "SELECT string_agg(DISTINCT coalesce(version, 'plain'), ' ') \
         FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '{id}'"
    );
    world.database.value(&versions).await
}

#[track_caller]
fn assert_refused(checked: Finished, cause: &str) {
    assert!(checked.status.code() == Some(2) && checked.stderr.contains(cause), "{checked:?}");
}
