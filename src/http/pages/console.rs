//! The console's files, from `web/console/`.
//!
//! The page sends the admin token in a header and there is no cookie, so a request that another
//! site causes carries no authority.

use std::collections::BTreeMap;

use actix_web::HttpResponse;
use actix_web::http::header;
use actix_web::middleware::DefaultHeaders;
use actix_web::web::{Data, Path};
use iso_currency::Currency;
use payonce_core::Rejection;
use payonce_platform::config::{Config, MAX_SHARDS};
use serde_json::json;

use crate::http::admin::auth::Operator;
use crate::http::respond::{self, Response};

/// With trusted types and no policy, the browser itself refuses to turn text into markup.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

#[derive(rust_embed::Embed)]
#[folder = "web/console"]
struct Files;

pub fn headers() -> DefaultHeaders {
    DefaultHeaders::new()
        .add((header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY))
        .add((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .add((header::REFERRER_POLICY, "no-referrer"))
        .add((header::CROSS_ORIGIN_OPENER_POLICY, "same-origin"))
        .add((header::CACHE_CONTROL, "no-store"))
}

/// A browser's first request has no token. So the 401 carries the page too, which asks for one.
pub async fn page(operator: Option<Operator>) -> HttpResponse {
    let mut response = HttpResponse::Ok();
    if operator.is_none() {
        response = HttpResponse::Unauthorized();
        response.insert_header((header::WWW_AUTHENTICATE, "Bearer"));
    }
    response
        .insert_header(header::ContentType::html())
        .body(include_str!("../../../web/console/index.html"))
}

pub async fn file(wanted: Path<String>) -> Response {
    let media_type = match wanted.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("js") => super::JAVASCRIPT,
        _ => return Err(Rejection::NotFound("path").into()),
    };
    let file = Files::get(&wanted).ok_or(Rejection::NotFound("path"))?;
    Ok(HttpResponse::Ok().content_type(media_type).body(file.data))
}

/// What the console reads once, when it loads.
pub async fn about(config: Data<Config>, _: Operator) -> Response {
    // Browsers round some currencies as shops do, which differs from ISO 4217's minor units.
    let decimals = (0..1000)
        .filter_map(Currency::from_numeric)
        .filter_map(|currency| Some((currency.code(), currency.exponent()?)));
    Ok(respond::json(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "merchants": config.merchants.keys().collect::<Vec<_>>(),
        "maxShards": MAX_SHARDS,
        "currencyDecimals": decimals.collect::<BTreeMap<_, _>>(),
    })))
}
