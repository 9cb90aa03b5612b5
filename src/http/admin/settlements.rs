use actix_web::HttpRequest;
use actix_web::web::Data;
use serde::{Deserialize, Serialize};

use super::auth::Operator;
use crate::books::{Books, Settlement};
use crate::error::invalid;
use crate::http::params;
use crate::http::respond::{self, Response};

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

pub async fn list(books: Data<Books>, _: Operator, request: HttpRequest) -> Response {
    let Filter { merchant, limit } = params::query(&request)?;
    let limit = if limit.is_empty() { Some(100_i64) } else { limit.parse().ok() };
    let limit = limit.filter(|limit| (1..=1000).contains(limit));
    let limit = limit.ok_or_else(|| invalid("limit must be from 1 to 1000"))?;
    if merchant.contains(char::is_control) {
        return Err(invalid("merchant must not contain control characters"));
    }
    let merchant = Some(merchant.as_str()).filter(|name| !name.is_empty());
    let item =
        |it: Settlement| Item { gross: it.gross(), fee: it.fee(), net: it.net(), settlement: it };
    let items = books.settlements(merchant, limit).await?.into_iter().map(item).collect();
    Ok(respond::json(&Page { items }))
}
