use actix_web::HttpRequest;
use actix_web::web::Data;
use payonce_core::{DisputeId, DisputeStatus, DisputeView, OrderId};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::auth::Operator;
use crate::error::named;
use crate::http::params;
use crate::http::respond::{self, Response};
use crate::store::{DisputeFilter, Store};

const PAGE: u16 = 50;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    merchant: Option<String>,
    status: Option<DisputeStatus>,
    cursor: Option<DisputeId>,
}

#[derive(Serialize)]
struct Item {
    merchant: String,
    #[serde(flatten)]
    dispute: DisputeView,
}

pub async fn list(store: Data<Store>, _: Operator, request: HttpRequest) -> Response {
    let Query { merchant, status, cursor: before } = params::query(&request)?;
    if let Some(name) = &merchant {
        named("merchant", OrderId::parse(name))?;
    }
    let merchant = merchant.as_deref();
    let filter = DisputeFilter { merchant, status, before, ..DisputeFilter::default() };
    let page = store.list_disputes(&filter, PAGE).await?;
    let items = page.disputes.into_iter().map(|(merchant, dispute)| Item { merchant, dispute });
    Ok(respond::json(&json!({"items": Vec::from_iter(items), "nextCursor": page.next})))
}
