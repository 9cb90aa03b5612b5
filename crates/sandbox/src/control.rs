//! The routes with which a person or a test steers the sandbox and reads its ledger.

use std::time::Duration;

use actix_web::web::{self, Bytes, Data, Query};
use actix_web::{HttpResponse, rt};
use anyhow::Context;
use payonce_platform::outbound;
use payonce_platform::signing::{SigningKey, signed_post};
use serde::Deserialize;
use serde_json::json;

use super::faults::Release;
use super::ledger::{Change, Text};
use super::reply::{Reply, parse};
use super::statement::Filter;
use super::{Sandbox, WebhookOptions};

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(5);
const WEBHOOK_PAUSES: [Duration; 3] =
    [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(5)];

pub fn routes(config: &mut web::ServiceConfig) {
    let faults = web::resource("/sandbox/faults").get(show_faults).put(set_faults).post(add_rule);
    config
        .service(faults)
        .service(web::resource("/sandbox/transactions").post(plant).delete(remove))
        .route("/sandbox/held", web::get().to(show_held))
        .route("/sandbox/release", web::post().to(release))
        .route("/sandbox/ledger", web::get().to(show_ledger))
        .route("/sandbox/ledger/summary", web::get().to(show_summary));
}

#[derive(Clone)]
pub struct Webhook {
    url: http::Uri,
    keys: [SigningKey; 1],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Removal {
    reference: Text,
    refund_reference: Option<Text>,
}

async fn show_faults(sandbox: Data<Sandbox>) -> HttpResponse {
    HttpResponse::Ok().json(sandbox.faults.settings())
}

async fn set_faults(sandbox: Data<Sandbox>, body: Bytes) -> Reply {
    sandbox.faults.replace(parse(&body)?)?;
    Ok(show_faults(sandbox).await)
}

async fn add_rule(sandbox: Data<Sandbox>, body: Bytes) -> Reply {
    sandbox.faults.add(parse(&body)?)?;
    Ok(show_faults(sandbox).await)
}

async fn show_held(sandbox: Data<Sandbox>) -> HttpResponse {
    HttpResponse::Ok().json(json!({"calls": sandbox.faults.held()}))
}

async fn release(sandbox: Data<Sandbox>, body: Bytes) -> Reply {
    let which = if body.is_empty() { Release::default() } else { parse(&body)? };
    Ok(HttpResponse::Ok().json(json!({"released": sandbox.faults.release(which).await})))
}

async fn show_ledger(sandbox: Data<Sandbox>, filter: Query<Filter>) -> HttpResponse {
    HttpResponse::Ok().json(sandbox.store.read(|ledger| filter.statement(ledger)))
}

async fn show_summary(sandbox: Data<Sandbox>, filter: Query<Filter>) -> HttpResponse {
    HttpResponse::Ok().json(sandbox.store.read(|ledger| filter.summary(ledger)))
}

async fn plant(sandbox: Data<Sandbox>, body: Bytes) -> Reply {
    sandbox.store.plant(parse(&body)?)?;
    Ok(HttpResponse::Ok().json(json!({})))
}

async fn remove(sandbox: Data<Sandbox>, Query(removal): Query<Removal>) -> Reply {
    sandbox.store.remove(removal.reference, removal.refund_reference)?;
    Ok(HttpResponse::Ok().json(json!({})))
}

impl Sandbox {
    /// Makes a change that the gateway did not ask for. It finds out only by webhook or look-up.
    pub(super) fn change_out_of_band(
        &self,
        reference: &Text,
        change: Change,
        notify: bool,
    ) -> Reply {
        let status = self.store.change(reference, change, |payment| payment.status)?;
        if let Some(webhook) = self.webhook.as_ref().filter(|_| notify) {
            rt::spawn(webhook.clone().deliver(reference.clone()));
        }
        Ok(HttpResponse::Ok().json(json!({"reference": reference, "status": status})))
    }
}

impl Webhook {
    pub fn new(options: WebhookOptions) -> anyhow::Result<Self> {
        let url = options.url.parse::<http::Uri>().ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        Ok(Self {
            url: url.context("the webhook URL must be an http:// or https:// address")?,
            keys: [options.secret.trim().parse().context("the webhook secret is invalid")?],
        })
    }

    async fn deliver(self, reference: Text) {
        let id = format!("msg_{}", uuid::Uuid::new_v4().simple());
        let body = Bytes::from(json!({"reference": reference}).to_string());
        for pause in WEBHOOK_PAUSES {
            tokio::time::sleep(pause).await;
            let Ok(request) = signed_post(self.url.clone(), &self.keys, &id, body.clone()) else {
                break;
            };
            let answer = outbound::send(request, WEBHOOK_TIMEOUT).await;
            if answer.is_ok_and(|answer| answer.status().is_success()) {
                return;
            }
        }
        tracing::warn!(?reference, "the sandbox could not deliver a webhook");
    }
}
