use actix_web::HttpRequest;
use actix_web::web::Data;
use payonce_core::{DisputeView, OrderId, OrderView, RefundView};
use serde::{Deserialize, Serialize};

use super::auth::Operator;
use crate::error::{invalid, named};
use crate::events::timeline;
use crate::http::params;
use crate::http::respond::{self, Response};
use crate::store::Store;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Query {
    /// For an id such as `..`, which a browser would remove from the path.
    order_id: Option<String>,
    /// Show the changes before this version.
    before: Option<i32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OrderDetails<'a> {
    merchant: &'a str,
    #[serde(flatten)]
    order: OrderView,
    /// `metadata` as text, because JavaScript rounds large integers when it parses them.
    metadata_text: Option<&'a str>,
    refunds: Vec<RefundView>,
    disputes: Vec<DisputeView>,
    /// The latest changes, oldest first.
    timeline: Vec<timeline::Entry>,
}

pub async fn get(store: Data<Store>, _: Operator, request: HttpRequest) -> Response {
    let merchant = named("merchant", OrderId::parse(request.match_info().query("merchant")))?;
    let merchant = merchant.as_str();
    let Query { order_id, before } = params::query(&request)?;
    let id = match (order_id, request.match_info().get("orderId")) {
        (Some(_), Some(_)) => return Err(invalid("orderId must be given once")),
        (Some(id), None) => named("orderId", OrderId::parse(&id))?,
        (None, _) => params::order_id(&request, 4)?,
    };

    let order = store.order(&merchant.into(), &id).await?;
    order.require_history()?;
    let before = before.unwrap_or(order.version + 1);
    let timeline = timeline::read(&store, merchant, &id.key(), before).await?;
    Ok(respond::json(&OrderDetails {
        merchant,
        order: order.view(),
        metadata_text: order.terms().map(|(terms, _)| terms.metadata.as_str()),
        refunds: order.refund_views(),
        disputes: order.dispute_views(),
        timeline,
    }))
}
