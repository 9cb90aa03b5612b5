//! The gateway on PostgreSQL as it is rented: over TLS, behind PgBouncer, with changing passwords.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use url::Url;

use super::{during_a_storm, more_is_paid};
use crate::harness::{Process, World, eventually, order};
use crate::local_postgres::certify;

#[tokio::test]
async fn it_pays_over_verify_full_and_does_not_start_on_a_wrong_certificate() {
    let mut world = World::setup().private_postgres().start().await;
    world.gateway.kill();
    let folder = world.database.postgres().folder().to_owned();
    let (ours, foreign) = (certify(&folder, "data/server"), certify(&folder, "foreign"));
    world.database.execute("ALTER SYSTEM SET ssl = on").await;
    world.database.postgres().restart().await.unwrap();
    let point_at = |host, authority: &std::path::Path| {
        let url = world.database.url.replace("127.0.0.1", host);
        let ca_file = authority.display();
        world.reconfigure(&format!(
            "database = {{ url = '{url}?sslmode=verify-full', ca_file = '{ca_file}' }}"
        ));
    };

    for (host, authority, cause) in
        [("127.0.0.1", &ours, "not valid for name"), ("localhost", &foreign, "UnknownIssuer")]
    {
        point_at(host, authority);
        assert_refused(&world, cause).await;
    }
    point_at("localhost", &ours);
    let gateway = world.another_gateway().await;
    during_a_storm(gateway.address, &world.sandbox, async {}).await;
    let all_encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) \
        WHERE application_name = 'payonce'";
    assert!(world.database.value::<bool>(all_encrypted).await);
}

#[tokio::test]
async fn the_database_password_changes_under_a_storm() {
    let mut world = World::setup().private_postgres().start().await;
    let mut next = Url::parse(&world.database.url).unwrap();
    next.set_password(Some("the-next-password")).unwrap();
    world.reconfigure(&format!("database.url = ['{next}', '{}']", world.database.url));
    world.gateway.restart().await;

    let session = world.database.connect().await;
    let change = "ALTER ROLE CURRENT_USER PASSWORD 'the-next-password'";
    let log_out =
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'payonce'";
    during_a_storm(world.gateway.address, &world.sandbox, async {
        session.batch_execute(change).await.unwrap();
        more_is_paid(&world.sandbox).await;
        assert!(session.execute(log_out, &[]).await.unwrap() > 0);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs pgbouncer"]
async fn pgbouncer_works_in_session_mode() {
    let mut world = World::start().await;
    world.gateway.kill();
    world.database.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
    let _pgbouncer = put_pgbouncer_in_front(&world, "pool_mode = session").await;

    // Both migrate at once, and later inherit sessions that the other has used.
    let (mut first, second) = tokio::join!(world.another_gateway(), world.another_gateway());
    let paid = first.checkout("key-1", order("order-1")).await.expect(200);
    let retries = during_a_storm(second.address, &world.sandbox, first.restart()).await;
    assert_eq!(retries, [].into());
    assert_eq!(first.checkout("key-1", order("order-1")).await.bytes, paid.bytes);
    first.checkout("key-2", order("order-2")).await.expect(200);
    world.sandbox.assert_charged_once("order-1").await;
}

#[tokio::test]
#[ignore = "needs pgbouncer"]
async fn pgbouncer_in_another_mode_is_refused_by_name_before_anything_is_written() {
    let mut world = World::start().await;
    world.gateway.kill();
    world.database.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
    for settings in [
        "pool_mode = transaction",
        "pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 4",
        "pool_mode = statement",
    ] {
        let _pgbouncer = put_pgbouncer_in_front(&world, settings).await;
        assert_refused(&world, "pool_mode = session").await;
    }
    assert_eq!(world.database.count("pg_tables WHERE schemaname = 'public'").await, 0);
}

#[tokio::test]
async fn a_database_that_is_not_utf8_is_refused() {
    let world = World::setup().private_postgres().start().await;
    world.database.execute("CREATE DATABASE bytes ENCODING 'SQL_ASCII' TEMPLATE template0").await;
    let mut url = Url::parse(&world.database.url).unwrap();
    url.set_path("bytes");
    world.reconfigure(&format!("database.url = '{url}'"));
    assert_refused(&world, "encoding is SQL_ASCII").await;
}

async fn assert_refused(world: &World, cause: &str) {
    for command in ["check", "serve"] {
        let refused = Process::run(&world.gateway.command(&[command])).await;
        assert!(refused.status.code() == Some(2) && refused.stderr.contains(cause), "{refused:?}");
    }
}

/// For gateways that start from now on.
async fn put_pgbouncer_in_front(world: &World, settings: &str) -> Process {
    let (database, folder) = (&world.database, world.database.scratch.path());
    let url = Url::parse(&database.url).unwrap();
    let users = format!("{:?} {:?}\n", url.username(), url.password().unwrap());
    std::fs::write(folder.join("users"), users).unwrap();
    std::fs::set_permissions(folder, PermissionsExt::from_mode(0o755)).unwrap();

    // It cannot be given port 0, so a port that another took in the meantime means another try.
    eventually("PgBouncer listens", async || {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let (upstream, port) = (database.address.port(), address.port());
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={upstream}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             so_reuseport = 0\nauth_type = scram-sha-256\nauth_file = users\n\
             default_pool_size = 40\n{settings}\n"
        );
        std::fs::write(folder.join("pgbouncer.ini"), config).unwrap();
        let mut command = Command::new("pgbouncer");
        command.args(nix::unistd::geteuid().is_root().then_some("--user=nobody"));
        let mut process = Process::spawn(command.arg("pgbouncer.ini").current_dir(folder));
        let is_up = eventually("PgBouncer starts or ends", async || match process.exit_status() {
            Some(_) => Some(false),
            None => process.stderr().contains("process up").then_some(true),
        });
        if !is_up.await {
            let ended = process.finished().await;
            assert!(ended.stderr.contains("in use"), "{ended:?}");
            return None;
        }
        world.reconfigure(&format!("database.url = '{}'", database.url_through(address)));
        Some(process)
    })
    .await
}
