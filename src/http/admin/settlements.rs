use actix_web::HttpRequest;
use actix_web::web::{Data, ServiceConfig};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::sql;
use super::totals::Settlement;
use crate::admin::auth::Operator;
use crate::api::body;
use crate::api::respond::{self, Response, resource};
use crate::error::Error;
use crate::gateway::Gateway;

pub fn admin_routes(app: &mut ServiceConfig) {
    app.service(resource("/admin/settlements").get(list));
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Filter {
    #[serde(default)]
    merchant: String,
    #[serde(default)]
    limit: String,
}

#[derive(Serialize)]
struct Page {
    items: Vec<Item>,
}

#[derive(Serialize)]
struct Item {
    #[serde(flatten)]
    settlement: Settlement,
    gross: i128,
    fee: Option<i128>,
    net: Option<i128>,
}

async fn list(gateway: Data<Gateway>, _: Operator, request: HttpRequest) -> Response {
    let Filter { merchant, limit } = body::query(&request)?;
    let limit = if limit.is_empty() { Some(100_i64) } else { limit.parse().ok() };
    let limit = limit.filter(|limit| (1..=1000).contains(limit));
    let limit = limit.ok_or_else(|| body::invalid("limit must be from 1 to 1000"))?;
    if merchant.contains(char::is_control) {
        return Err(body::invalid("merchant must not contain control characters"));
    }
    let (merchant, any_day) = (Some(merchant).filter(|name| !name.is_empty()), None::<Date>);
    let rows =
        gateway.store.query(sql!("settlements"), &[&merchant, &any_day, &any_day, &limit]).await?;
    let items = rows.iter().map(|row| {
        let it = Settlement::from_row(row).map_err(|_| Error::Internal)?;
        Ok(Item { gross: it.gross(), fee: it.fee(), net: it.net(), settlement: it })
    });
    Ok(respond::json(&Page { items: items.collect::<Result<_, Error>>()? }))
}
