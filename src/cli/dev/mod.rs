//! `payonce dev`: a private PostgreSQL, the sandbox and the gateway, with nothing to set up.

use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, ensure};
use payonce_platform::config::{Config, DEV_KEY, DEV_SHOP_KEY};
use payonce_platform::{logging, outbound};
use payonce_sandbox::{self as sandbox, ShopOptions, WebhookOptions};
use payonce_testkit::postgres::{LocalPostgres, random_secret, write_private};

use crate::app::{self, Server};
use crate::http::pages::demo;

const TEMPLATE: &str = include_str!("payonce.toml");
const TEMPLATE_START: &str = "# Written by payonce dev";
const CONFIG_FILE: &str = "payonce.toml";

/// `tok_late` must arrive just after the template's provider timeout.
const SANDBOX_FAULTS: &str = r#"{"late": "6s"}"#;

#[derive(clap::Args)]
#[group(id = "dev_args")]
pub struct Args {
    /// Where the database, the sandbox's ledger and the configuration are kept
    #[arg(long, default_value = ".payonce")]
    data_dir: PathBuf,
    /// Address of the merchant API
    #[arg(long, default_value = "127.0.0.1:8080")]
    pub listen: SocketAddr,
    /// Address of the admin API and the console
    #[arg(long, default_value = "127.0.0.1:8081")]
    pub admin_listen: SocketAddr,
    /// Address of the mock provider and the example shop
    #[arg(long, default_value = sandbox::DEFAULT_LISTEN)]
    pub sandbox_listen: SocketAddr,
}

/// Serves until Ctrl-C or SIGTERM.
pub async fn run(args: Args) -> anyhow::Result<()> {
    // Report a taken port by its option's name, before the slow start of PostgreSQL.
    listen(args.listen, "--listen")?;
    listen(args.admin_listen, "--admin-listen")?;
    let listener = listen(args.sandbox_listen, "--sandbox-listen")?;
    let sandbox_url = url_of(listener.local_addr()?);

    let postgres = LocalPostgres::open(&args.data_dir).await?;
    let admin_token = load_or_create_secret(&args.data_dir.join("admin-token"), "")?;
    let secret = load_or_create_secret(&args.data_dir.join("signing-secret"), "whsec_")?;
    let config = configure(&args, &postgres.database("payonce").await?, &sandbox_url)?;
    let shop =
        ShopOptions { database_url: postgres.database("shop").await?, step_secret: secret.clone() };

    let _logging = logging::init(&config.telemetry)?;
    let stop_signal = app::stop_signal()?;
    let demo = demo::Demo::new(OnceLock::new());
    let shared = demo.clone();
    let gateway = Server::start_with(config, move |app| demo::routes(app, &shared)).await?;
    let urls = demo.get_or_init(|| demo::Urls {
        gateway: url_of(gateway.address),
        admin: url_of(gateway.admin_address),
        sandbox: sandbox_url.clone(),
    });
    // The gateway's first calls wait in the listener's queue.
    let webhook_url = format!("{}/providers/main/webhooks", urls.gateway);
    let sandbox = sandbox::start(sandbox::Options {
        listener,
        shop: Some(shop),
        webhook: Some(WebhookOptions { url: webhook_url, secret }),
        state_file: Some(args.data_dir.join("sandbox-ledger")),
    })
    .await?;
    let sandbox_handle = sandbox.handle();
    actix::spawn(sandbox);
    let faults = http::Request::put(format!("{sandbox_url}/sandbox/faults"));
    outbound::send(faults.body(SANDBOX_FAULTS.into())?, Duration::from_secs(30)).await?;

    print!(
        include_str!("welcome.txt"),
        gateway = urls.gateway,
        admin = urls.admin,
        sandbox = sandbox_url,
        demo_key = DEV_KEY,
        shop_key = DEV_SHOP_KEY,
        admin_token = admin_token,
        config = args.data_dir.join(CONFIG_FILE).display(),
        postgres = postgres.folder().display(),
    );
    if [gateway.address, args.sandbox_listen].iter().any(|address| !address.ip().is_loopback()) {
        eprintln!("Warning: other machines can reach this, and its merchant keys are public.");
    }

    stop_signal.await;
    // Payments in flight need the sandbox and the database until they end.
    gateway.stop().await;
    sandbox_handle.stop(false).await;
    Ok(())
}

fn listen(address: SocketAddr, option: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).with_context(|| {
        format!("cannot listen on {address}; stop the other payonce dev, if any, or set {option}")
    })
}

/// Writes the configuration where other commands can read it too.
fn configure(args: &Args, database_url: &str, sandbox_url: &str) -> anyhow::Result<Config> {
    let file = args.data_dir.join(CONFIG_FILE);
    let is_foreign = fs::read(&file).is_ok_and(|text| !text.starts_with(TEMPLATE_START.as_bytes()));
    ensure!(!is_foreign, "{} would be overwritten; choose another --data-dir", file.display());
    let text = TEMPLATE
        .replace("{listen}", &args.listen.to_string())
        .replace("{admin_listen}", &args.admin_listen.to_string())
        .replace("{database}", database_url)
        .replace("{sandbox}", sandbox_url)
        .replace("{demo_key}", DEV_KEY)
        .replace("{shop_key}", DEV_SHOP_KEY);
    write_private(&file, &text)?;

    let config = Config::load_for_tool(&file)?;
    // A shell that was set up for production must not put mock payments there.
    let is_own = config.database.url.current() == database_url;
    ensure!(is_own, "payonce dev uses its own database; unset PAYONCE_DATABASE__URL");
    Ok(config)
}

fn load_or_create_secret(file: &Path, prefix: &str) -> anyhow::Result<String> {
    if !file.exists() {
        write_private(file, &format!("{prefix}{}\n", random_secret()))?;
    }
    let secret =
        fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(secret.trim().to_owned())
}

/// How this machine reaches a listener.
fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        let v4 = address.is_ipv4();
        address.set_ip(if v4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{address}")
}
