//! A test's own database, on the PostgreSQL that all tests share or on one of its own.

use std::ops::Deref;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use payonce_testkit::postgres::LocalPostgres;
use payonce_testkit::rig;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use tokio_postgres::types::FromSqlOwned;
use tokio_postgres::{Client, Config, Row};

use super::Process;

/// Nobody crashes this one, so it need not wait for the disk.
const SHARED_SETTINGS: [&str; 2] = ["fsync=off", "max_connections=2000"];

static SHARED: OnceCell<LocalPostgres> = OnceCell::const_new();

pub struct Database(pub(super) rig::Database);

impl Database {
    pub async fn shared() -> Self {
        Self(rig::Database::on(SHARED.get_or_init(|| start(&SHARED_SETTINGS)).await).await.unwrap())
    }

    /// On a PostgreSQL that the test may stop, crash and restart.
    pub async fn private() -> Self {
        Self(rig::Database::owning(start(&[]).await).await.unwrap())
    }

    /// Restores its dump into a new cluster. Only the port differs, so a proxy can swap the two.
    pub async fn copy_to_new_cluster(&self) -> Self {
        let postgres = start(&["fsync=off"]).await;
        let mut copy = rig::Database::named(&postgres, self.name.clone()).await.unwrap();
        let verifier: String =
            self.value("SELECT rolpassword FROM pg_authid WHERE rolname = current_user").await;
        set_password(&copy.url, &verifier).await;

        (copy.url, copy.private) = (self.url_through(copy.address), Some(postgres));
        let dump = copy.scratch.path().join("dump");
        let programs: String =
            self.value("SELECT setting FROM pg_config WHERE name = 'BINDIR'").await;
        for (program, flags, url) in [
            ("pg_dump", ["--format=custom", "--file"], &self.url),
            ("pg_restore", ["--no-owner", "--exit-on-error"], &copy.url),
        ] {
            let mut command = Command::new(format!("{programs}/{program}"));
            let ran = Process::run(command.args(["--dbname", url]).args(flags).arg(&dump)).await;
            assert!(ran.status.success(), "{ran:?}");
        }
        Self(copy)
    }

    /// Uses up transaction ids, as a busy server does and a new one has not.
    pub async fn age(&self) {
        let sql = "DO $$ BEGIN FOR n IN 1..5000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$";
        self.execute(sql).await;
    }

    pub fn postgres(&mut self) -> &mut LocalPostgres {
        self.0.private.as_mut().expect("this test needs Setup::private_postgres")
    }

    /// A session of its own, for holding a lock or a transaction.
    pub async fn connect(&self) -> Client {
        connect(&self.url).await
    }

    pub async fn execute(&self, statements: &str) {
        self.connect().await.batch_execute(statements).await.unwrap();
    }

    pub async fn rows(&self, query: &str) -> Vec<Row> {
        self.connect().await.query(query, &[]).await.unwrap()
    }

    /// The one value that the query returns.
    pub async fn value<T: FromSqlOwned>(&self, query: &str) -> T {
        self.connect().await.query_one(query, &[]).await.unwrap().get(0)
    }

    /// `rows` is a table, with or without a `WHERE`.
    pub async fn count(&self, rows: &str) -> i64 {
        self.value(&format!("SELECT count(*) FROM {rows}")).await
    }

    /// Offers due work to every process again. Otherwise the one whose call is in flight may be the
    /// one that takes it each time, and finds nothing to do.
    pub async fn end_leases(&self) {
        self.execute(
            "UPDATE payment_attempts SET wake_at = now() WHERE due_at < now() AND wake_at > now()",
        )
        .await;
    }

    /// Also ends the open sessions, as a fail-over to or from a standby does.
    pub async fn set_read_only(&self, read_only: bool) {
        let name = &self.name;
        let server = connect(&self.server_url()).await;
        let alter =
            format!("ALTER DATABASE {name} SET default_transaction_read_only = {read_only}");
        server.batch_execute(&alter).await.unwrap();
        let end =
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = $1";
        server.execute(end, &[name]).await.unwrap();
    }
}

impl Deref for Database {
    type Target = rig::Database;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// Stores the random password with one round of SCRAM. In an unoptimized build the usual 4,096 cost
/// so much that, on a loaded machine, a gateway's connections time out.
async fn start(settings: &[&str]) -> LocalPostgres {
    let postgres = LocalPostgres::temporary(settings).await.unwrap();
    let url = postgres.url("postgres");
    let login: Config = url.parse().unwrap();
    let mac = |key: &[u8], message: &[u8]| {
        Hmac::<Sha256>::new_from_slice(key).unwrap().chain_update(message).finalize().into_bytes()
    };
    let salted = mac(login.get_password().unwrap(), b"salt\0\0\0\x01");
    let verifier = format!(
        "SCRAM-SHA-256$1:{}${}:{}",
        STANDARD.encode("salt"),
        STANDARD.encode(Sha256::digest(mac(&salted, b"Client Key"))),
        STANDARD.encode(mac(&salted, b"Server Key")),
    );
    set_password(&url, &verifier).await;
    postgres
}

async fn set_password(url: &str, verifier: &str) {
    let alter = format!("ALTER ROLE CURRENT_USER PASSWORD '{verifier}'");
    connect(url).await.batch_execute(&alter).await.unwrap();
}

async fn connect(url: &str) -> Client {
    payonce_testkit::postgres::connect(url).await.unwrap()
}
