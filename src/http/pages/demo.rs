//! The demo checkout's server. It plays the merchant, and so reaches payonce only over HTTP.

use std::convert::Infallible;
use std::sync::OnceLock;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY};
use actix_web::web::{Bytes, Data, Path, Payload, ServiceConfig};
use futures_util::{StreamExt, stream};
use http::Method;
use payonce_platform::config::{Config, DEV_SHOP_KEY};
use payonce_platform::outbound;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::JAVASCRIPT;
use crate::error::Error;
use crate::http::body;
use crate::http::respond::{self, Response, resource};

const PRICE: u64 = 19_900;
const TIMEOUT: Duration = Duration::from_secs(30);
const WATCH_EVERY: Duration = Duration::from_millis(250);

/// Empty until every listener has its port.
pub type Demo = Data<OnceLock<Urls>>;

pub struct Urls {
    pub gateway: String,
    pub admin: String,
    pub sandbox: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewOrder {
    basket: Basket,
}

/// The example shop's demo data has an item or a customer for each.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Basket {
    InStock,
    SoldOut,
    TooFewPoints,
}

pub fn routes(app: &mut ServiceConfig, demo: &Demo) {
    for (path, kind, text) in [
        ("/demo", "text/html; charset=utf-8", include_str!("../../../web/demo/index.html")),
        ("/demo/demo.css", "text/css; charset=utf-8", include_str!("../../../web/demo/demo.css")),
        ("/demo/demo.js", JAVASCRIPT, include_str!("../../../web/demo/demo.js")),
        ("/demo/panels.js", JAVASCRIPT, include_str!("../../../web/demo/panels.js")),
    ] {
        app.service(resource(path).get(move || async move {
            HttpResponse::Ok()
                .content_type(kind)
                .insert_header((CONTENT_SECURITY_POLICY, "default-src 'self'; img-src data:"))
                .body(text)
        }));
    }
    app.app_data(demo.clone())
        .service(resource("/demo/orders").post(new_order))
        .service(resource("/demo/orders/{id}").get(watch));
}

/// The server sets the price, and the page gets only the order's client secret.
async fn new_order(demo: Demo, payload: Payload) -> Response {
    let NewOrder { basket } = body::json(payload).await?;
    let metadata = match basket {
        Basket::InStock => json!({"sku": "tshirt"}),
        Basket::SoldOut => json!({"sku": "poster"}),
        Basket::TooFewPoints => json!({"sku": "tshirt", "customer": "poor", "points": 5000}),
    };
    let terms = json!({"amount": PRICE, "currency": "KRW", "metadata": metadata});
    let url = format!("{}/orders/{}", urls(&demo)?.gateway, Uuid::new_v4());
    Ok(respond::json(&call(Method::PUT, url, DEV_SHOP_KEY, terms.to_string()).await?))
}

/// Server-sent events, because twenty waiting clicks leave a browser no connection to poll on.
async fn watch(
    demo: Demo,
    config: Data<Config>,
    stopping: Data<CancellationToken>,
    id: Path<Uuid>,
) -> HttpResponse {
    let (id, stopping) = (*id, stopping.get_ref().clone().cancelled_owned());
    let events = stream::repeat((demo, config)).then(move |(demo, config)| async move {
        tokio::time::sleep(WATCH_EVERY).await;
        let event = match snapshot(&demo, &config, id).await {
            Ok(snapshot) => format!("data: {snapshot}\n\n"),
            // Send a comment: the write fails if the page has gone.
            Err(_) => ":\n\n".into(),
        };
        Ok::<_, Infallible>(Bytes::from(event))
    });
    HttpResponse::Ok()
        .content_type("text/event-stream")
        .insert_header((CACHE_CONTROL, "no-store"))
        .streaming(events.take_until(stopping))
}

async fn snapshot(demo: &Demo, config: &Config, id: Uuid) -> Result<Value, Error> {
    let Urls { admin, sandbox, .. } = urls(demo)?;
    let get = |url, credential| call(Method::GET, url, credential, String::new());
    let token = config.admin.token.current();
    let order = get(format!("{admin}/admin/orders/shop/{id}"), token).await?;
    let ledger = get(format!("{sandbox}/sandbox/ledger?orderId={id}"), "").await?;
    Ok(json!({"order": order, "ledger": ledger["orders"][0]}))
}

fn urls(demo: &Demo) -> Result<&Urls, Error> {
    demo.get_ref().get().ok_or(Error::Overloaded("payonce dev is still starting"))
}

async fn call(method: Method, url: String, key: &str, body: String) -> Result<Value, Error> {
    let exchange = async {
        let request = http::Request::builder().method(method).uri(&url);
        let request = request.header("authorization", format!("Bearer {key}")).body(body.into())?;
        let answer = outbound::send(request, TIMEOUT).await?;
        anyhow::ensure!(answer.status().is_success(), "it answered {}", answer.status());
        Ok(serde_json::from_slice(answer.body())?)
    };
    exchange.await.map_err(|error: anyhow::Error| {
        tracing::warn!("the demo's call to {url} failed: {error}");
        Error::Internal
    })
}
