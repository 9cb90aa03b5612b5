//! Events out (webhooks, Kafka, the feed) and step results in. See `docs/events.md`.

mod deliveries;
mod endpoint;
mod feed;
mod inbox;
mod outbox;
mod relay;
mod reply_token;
mod retry_after;
mod reviews;
mod stranded;

use std::sync::Arc;
use std::time::Duration;

use actix_web::web::ServiceConfig;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

pub use self::deliveries::oldest_pending_seconds;
pub use self::reply_token::ReplyTokens;
pub use self::reviews::{act, cases, open_reviews};
use crate::api::respond::resource;
use crate::gateway::Gateway;

/// Enough to save progress and hand over. Past it, another process repeats a little.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(utoipa::OpenApi)]
#[openapi(paths(feed::get, inbox::post), components(schemas(payonce_core::Event)))]
pub struct Api;

pub fn routes(app: &mut ServiceConfig) {
    app.service(resource("/events").get(feed::get).post(inbox::post));
}

pub fn admin_routes(app: &mut ServiceConfig) {
    app.service(resource("/admin/deliveries").get(deliveries::get));
}

/// The relay and the reply topic's consumer, where the configuration needs them.
pub struct Running {
    stop: CancellationToken,
    parts: Vec<Ended>,
}

/// Resolves once its sender has been dropped.
type Ended = oneshot::Receiver<()>;

/// Await this before taking requests: a new endpoint hears of what commits from here on.
pub async fn start(gateway: &Arc<Gateway>) -> anyhow::Result<Running> {
    let stop = CancellationToken::new();
    let parts = [relay::start(gateway, &stop).await?, inbox::consume_replies(gateway, &stop)?];
    Ok(Running { stop, parts: parts.into_iter().flatten().collect() })
}

impl Running {
    pub async fn stop(self) {
        self.stop.cancel();
        let ended = futures_util::future::join_all(self.parts);
        if tokio::time::timeout(STOP_TIMEOUT, ended).await.is_err() {
            tracing::warn!("stopping before the progress of deliveries was saved");
        }
    }
}
