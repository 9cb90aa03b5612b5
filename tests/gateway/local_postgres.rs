//! The private PostgreSQL, and the pool's connections to it.

use std::fs::{self, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use deadpool_postgres::Pool;
use payonce_platform::config::DatabaseConfig;
use payonce_platform::database::{describe, describe_pool_error, pool};
use payonce_testkit::postgres::LocalPostgres;

use crate::harness::{Database, Process, Proxy, Toward, eventually, until};

/// Makes a copy of the test binary play the owner that is killed: a folder, or empty for none.
const OWNER: &str = "TEST_POSTGRES_OWNER";

#[tokio::test]
async fn commits_survive_a_crash_and_a_stop_on_the_same_port() {
    let mut database = Database::private().await;
    database.execute("CREATE TABLE notes AS SELECT '결제' AS text").await;

    database.postgres().crash().await;
    assert!(TcpStream::connect(database.address).is_err());
    database.postgres().restart().await.unwrap();
    let log = fs::read_to_string(database.postgres().folder().join("log")).unwrap();
    assert!(log.contains("automatic recovery"), "{log}");
    database.postgres().restart().await.unwrap();

    assert_eq!(database.value::<i32>("SELECT length(text) FROM notes").await, 2);
    for (setting, value) in
        [("fsync", "on"), ("synchronous_commit", "on"), ("listen_addresses", "127.0.0.1")]
    {
        assert_eq!(database.value::<String>(&format!("SHOW {setting}")).await, value);
    }
    let folder = database.postgres().folder().to_owned();
    drop(database);
    assert!(!folder.exists());
}

#[tokio::test]
async fn a_killed_owner_leaves_no_server_and_no_temporary_folder() {
    let (port, folder) = kill_an_owner(Path::new("")).await;
    until("the folder is gone", async || !folder.exists()).await;
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[tokio::test]
async fn a_folder_in_a_closed_home_survives_its_killed_owner_and_admits_no_second() {
    let home = tempfile::tempdir().unwrap();
    fs::set_permissions(home.path(), Permissions::from_mode(0o700)).unwrap();
    let data = home.path().join("my 결제 data");
    let (_, folder) = kill_an_owner(&data).await;

    let postgres = LocalPostgres::open(&data).await.unwrap();
    assert!(ask(&connect(&postgres.url("kept"), None), "SELECT 'here'").await.is_ok());

    let refusal = LocalPostgres::open(&data).await.err().unwrap().to_string();
    assert!(refusal.contains("another payonce dev is using"), "{refusal}");
    drop(postgres);
    fs::remove_dir_all(folder).unwrap();
}

async fn kill_an_owner(data: &Path) -> (u16, PathBuf) {
    if let Some(data) = std::env::var_os(OWNER) {
        let postgres = match data.is_empty() {
            true => LocalPostgres::temporary(&[]).await.unwrap(),
            false => LocalPostgres::open(data.as_ref()).await.unwrap(),
        };
        postgres.database("kept").await.unwrap();
        println!("owning {} {}", postgres.port(), postgres.folder().display());
        return std::future::pending().await;
    }
    let this_test = std::thread::current().name().unwrap().to_owned();
    let mut again = Command::new(std::env::current_exe().unwrap());
    let mut owner =
        Process::spawn(again.args([&this_test, "--exact", "--nocapture"]).env(OWNER, data));
    let printed = owner.printed("owning ").await;
    let (port, folder) = printed.split_once(' ').unwrap();
    assert!(Path::new(folder).join("data/postmaster.pid").exists());
    owner.kill();
    (port.parse().unwrap(), folder.into())
}

#[tokio::test]
async fn a_wrong_password_is_refused_unless_another_url_has_the_right_one() {
    let database = Database::shared().await;
    let wrong = database.url.replace("payonce:", "payonce:hunter2");
    let refusal = ask(&connect(&wrong, None), "SELECT ''").await.unwrap_err();
    assert!(refusal.contains("password authentication failed") && !refusal.contains("hunter2"));

    let rotating = toml::from_str(&format!("url = ['{wrong}', '{}']", database.url)).unwrap();
    let pool = pool(&rotating, 1, "SET lock_timeout = '7s'").unwrap();
    assert_eq!(ask(&pool, "SHOW lock_timeout").await.unwrap(), "7s");
    assert_eq!(ask(&pool, "SHOW application_name").await.unwrap(), "payonce");
}

#[tokio::test]
async fn an_error_is_described_without_the_rows_values() {
    let database = Database::shared().await;
    let twice = "CREATE TABLE t (token text UNIQUE); INSERT INTO t VALUES ('tok_1'), ('tok_1')";
    let described = describe(&database.connect().await.batch_execute(twice).await.unwrap_err());
    assert!(described.contains("t_token_key") && !described.contains("tok_1"), "{described}");
}

#[tokio::test]
async fn a_connection_outlives_the_thread_that_opened_it() {
    let database = Database::shared().await;
    let pool = connect(&database.url, None);
    let (shared, backend) = (pool.clone(), "SELECT pg_backend_pid()::text");
    let elsewhere = move || actix::System::new().block_on(ask(&shared, backend));
    let first = tokio::task::spawn_blocking(elsewhere).await.unwrap().unwrap();
    assert_eq!(ask(&pool, backend).await.unwrap(), first);
}

#[tokio::test]
async fn the_pool_gives_up_on_a_silent_server_and_recovers() {
    let database = Database::shared().await;
    let proxy = Proxy::to(database.address).await;
    let pool = connect(&database.url_through(proxy.address), None);

    proxy.hold(Toward::Client);
    assert!(
        pool.get().await.is_err_and(|e| describe_pool_error(&e).contains("no database connection"))
    );
    proxy.release();

    proxy.hold_from(Toward::Client, "CREATE TABLE");
    let client = eventually("it connects", async || pool.get().await.ok()).await;
    let lose_the_reply = async {
        proxy.caught().await;
        proxy.cut();
    };
    let (unanswered, ()) = tokio::join!(client.batch_execute("CREATE TABLE t ()"), lose_the_reply);
    assert!(unanswered.is_err());
    drop(client);
    assert_eq!(ask(&pool, "SELECT count(*)::text FROM t").await.unwrap(), "0");
}

#[tokio::test]
async fn each_sslmode_checks_what_libpq_checks() {
    let mut database = Database::private().await;
    let plain_only = connect(&format!("{}?sslmode=require", database.url), None);
    assert!(ask(&plain_only, "SELECT ''").await.unwrap_err().contains("does not support TLS"));

    let folder = database.postgres().folder().to_owned();
    let (ours, foreign) = (certify(&folder, "data/server"), certify(&folder, "foreign"));
    database.execute("ALTER SYSTEM SET ssl = on").await;
    database.postgres().restart().await.unwrap();

    for (host, query, ca_file, expected) in [
        ("127.0.0.1", "sslmode=disable", None, "false"),
        ("127.0.0.1", "", None, "true"),
        ("127.0.0.1", "sslmode=require", None, "true"),
        ("127.0.0.1", "sslmode=require", Some(&foreign), "UnknownIssuer"),
        ("127.0.0.1", "sslmode=verify-ca", Some(&ours), "true"),
        ("localhost", "sslmode=verify-full", None, "UnknownIssuer"),
        ("127.0.0.1", "sslmode=verify-full", Some(&ours), "not valid for name"),
        ("127.0.0.1", "", Some(&ours), "not valid for name"),
        ("localhost", "sslmode=verify-full", Some(&ours), "true"),
        ("localhost", "sslmode=verify-full", Some(&foreign), "UnknownIssuer"),
        ("localhost", &format!("sslmode=verify-full&sslrootcert={}", ours.display()), None, "true"),
    ] {
        let url = format!("{}?{query}", database.url.replace("127.0.0.1", host));
        let encrypted = "SELECT ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        let (Ok(outcome) | Err(outcome)) = ask(&connect(&url, ca_file.cloned()), encrypted).await;
        assert!(outcome.contains(expected), "{host} {query} {ca_file:?}: {outcome}");
    }
}

/// Writes a key and a certificate for `localhost`, and returns its new authority's certificate.
pub fn certify(folder: &Path, name: &str) -> PathBuf {
    let script = r#"
        set -e
        new() { openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 "$@"; }
        new -subj "/CN=$(basename "$0")" -keyout "$0-ca.key" -out "$0-ca.crt"
        new -subj /CN=localhost -keyout "$0.key" -out "$0.crt" -CA "$0-ca.crt" -CAkey "$0-ca.key" \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
        chown "$(ls -nd . | awk '{print $3}')" "$0.key" "$0.crt"
    "#;
    let made = Command::new("sh").args(["-c", script, name]).current_dir(folder).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    folder.join(format!("{name}-ca.crt"))
}

fn connect(url: &str, ca_file: Option<PathBuf>) -> Pool {
    pool(&DatabaseConfig { url: url.into(), ca_file, pool_size: 1, max_writers: 1 }, 1, "").unwrap()
}

/// Tries again after the pool's timeout, which a loaded machine can exceed.
async fn ask(pool: &Pool, query: &str) -> Result<String, String> {
    let in_time =
        |got: &Result<_, _>| !matches!(got, Err(deadpool_postgres::PoolError::Timeout(_)));
    let client = eventually("the server answers", async || Some(pool.get().await).filter(in_time));
    let client = client.await.map_err(|error| describe_pool_error(&error))?;
    Ok(client.query_one(query, &[]).await.map_err(|error| describe(&error))?.get(0))
}
