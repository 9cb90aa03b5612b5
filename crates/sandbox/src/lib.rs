//! A mock provider with its own ledger, and an example shop. See `docs/sandbox.md`.

mod challenge;
mod control;
mod dashboard;
mod faults;
mod ledger;
mod provider;
mod reply;
mod shop;
pub mod statement;
mod store;
mod transactions;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use actix_web::dev::Server;
use actix_web::{App, HttpResponse, HttpServer, web};
use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use self::control::Webhook;
use self::faults::Faults;
use self::reply::Problem;
use self::shop::Shop;
use self::store::Store;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:8090";

/// A gateway may open a connection for each of thousands of payments at once.
const BACKLOG: u32 = 4096;
/// Long enough that the client is always the one to give up.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const BODY_LIMIT: usize = 256 << 10;

#[derive(clap::Args)]
#[group(id = "sandbox_args")]
pub struct Args {
    /// Address to listen on. The sandbox asks for no credentials, so keep it private
    #[arg(long, default_value = DEFAULT_LISTEN)]
    pub listen: SocketAddr,
    /// PostgreSQL for the example shop, which keeps its tables in the schema `shop`
    #[arg(long, env = "SANDBOX_DATABASE_URL", hide_env_values = true, requires = "step_secret")]
    pub database_url: Option<String>,
    /// The whsec_… secret with which the gateway signs its calls to the shop
    #[arg(long, env = "SANDBOX_STEP_SECRET", hide_env_values = true, requires = "database_url")]
    pub step_secret: Option<String>,
    /// Where to report a payment that changed by itself: the gateway's /providers/NAME/webhooks
    #[arg(long, requires = "webhook_secret")]
    pub webhook_url: Option<String>,
    /// The whsec_… secret that signs those reports
    #[arg(long, env = "SANDBOX_WEBHOOK_SECRET", hide_env_values = true, requires = "webhook_url")]
    pub webhook_secret: Option<String>,
    /// Keep the ledger in this file, so that it survives a restart
    #[arg(long)]
    pub state_file: Option<PathBuf>,
    #[command(flatten)]
    kafka: shop::KafkaArgs,
}

pub struct Options {
    pub listener: TcpListener,
    pub shop: Option<ShopOptions>,
    pub webhook: Option<WebhookOptions>,
    pub state_file: Option<PathBuf>,
}

pub struct ShopOptions {
    pub database_url: String,
    pub step_secret: String,
}

pub struct WebhookOptions {
    pub url: String,
    pub secret: String,
}

struct Sandbox {
    store: Store,
    faults: Faults,
    webhook: Option<Webhook>,
    shop: Option<Shop>,
}

/// Serves until Ctrl-C or SIGTERM.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;
    let listener = TcpListener::bind(args.listen)
        .with_context(|| format!("cannot listen on {}", args.listen))?;
    let address = listener.local_addr()?;
    let shop = (args.database_url.zip(args.step_secret))
        .map(|(database_url, step_secret)| ShopOptions { database_url, step_secret });
    args.kafka.serve(shop.as_ref()).await?;
    let webhook = args
        .webhook_url
        .zip(args.webhook_secret)
        .map(|(url, secret)| WebhookOptions { url, secret });
    let mut server =
        start(Options { listener, shop, webhook, state_file: args.state_file }).await?;
    println!("sandbox listening on http://{address}");

    tokio::select! {
        ended = &mut server => return Ok(ended?),
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    let stopped = server.handle().stop(false);
    Ok(tokio::join!(server, stopped).0?)
}

/// The server runs while it is awaited, and leaves signals to the caller.
pub async fn start(options: Options) -> anyhow::Result<Server> {
    let sandbox = web::Data::new(Sandbox {
        store: Store::open(options.state_file.as_deref())?,
        faults: Faults::default(),
        webhook: options.webhook.map(Webhook::new).transpose()?,
        shop: match options.shop {
            Some(shop) => Some(Shop::open(&shop).await?),
            None => None,
        },
    });
    let app = move || {
        App::new()
            .app_data(sandbox.clone())
            .app_data(web::PayloadConfig::new(BODY_LIMIT))
            .app_data(web::QueryConfig::default().error_handler(|e, _| Problem::invalid(e).into()))
            .configure(provider::routes)
            .configure(shop::routes)
            .configure(control::routes)
            .configure(dashboard::routes)
            .configure(challenge::routes)
            .route("/healthz", web::get().to(HttpResponse::Ok))
            .default_service(web::to(async || Err::<HttpResponse, _>(Problem::no_such_route())))
    };
    let server = HttpServer::new(app)
        .workers(1)
        .disable_signals()
        .tcp_nodelay(true)
        .keep_alive(IDLE_TIMEOUT)
        .client_request_timeout(IDLE_TIMEOUT)
        .shutdown_timeout(1);
    Ok(server.listen(with_backlog(options.listener)?)?.run())
}

/// The standard library listens with a backlog of 128, and a connection past it waits a second.
fn with_backlog(listener: TcpListener) -> std::io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    let socket = tokio::net::TcpSocket::from_std_stream(TcpStream::from(OwnedFd::from(listener)));
    socket.listen(BACKLOG)?.into_std()
}
