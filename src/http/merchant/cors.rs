//! Lets pages on a merchant's `allowed_origins` call the API.

use std::sync::Arc;
use std::time::Duration;

use actix_cors::Cors;
use actix_web::body::BoxBody;
use actix_web::dev::{RequestHead, ServiceRequest, ServiceResponse};
use actix_web::guard::fn_guard;
use actix_web::http::Method;
use actix_web::http::header::{LOCATION, ORIGIN, RETRY_AFTER};
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, ServiceConfig};
use payonce_core::Rejection;

use super::auth::Principal;
use crate::http::parts::part;
use crate::http::respond::REPLAYED;
use crate::merchants::{Merchant, Merchants};

/// The longest that Chromium remembers a preflight.
const PREFLIGHT_LIFETIME: Duration = Duration::from_hours(2);

#[derive(PartialEq)]
enum Origin {
    Allowed,
    /// Only another merchant lists it. It passed the preflight, which carries no credential.
    AnotherMerchants,
    /// A browser gets this far only from the gateway's own origin, so the request is served.
    Unlisted,
}

/// Serves a copy of `routes` to requests with an `Origin`, so that other requests skip CORS.
pub fn serve(app: &mut ServiceConfig, merchants: Arc<Merchants>, routes: fn(&mut ServiceConfig)) {
    let cors = Cors::default()
        .allowed_origin_fn(move |_, head| Origin::of(head, &merchants) == Origin::Allowed)
        .allowed_methods([Method::GET, Method::POST, Method::PUT])
        .allow_any_header()
        .expose_headers([LOCATION, RETRY_AFTER, REPLAYED])
        .max_age(PREFLIGHT_LIFETIME.as_secs() as usize);
    app.service(
        web::scope("")
            .guard(fn_guard(|context| is_from_a_page(context.head())))
            .wrap(from_fn(refuse_another_merchants_page))
            .wrap(cors)
            .configure(routes),
    );
}

fn is_from_a_page(head: &RequestHead) -> bool {
    head.headers.contains_key(ORIGIN)
        && matches!(head.uri.path().split('/').nth(1), Some("payments" | "orders" | "refunds"))
}

/// Such a page may not read the answer, so it must not start a payment either.
async fn refuse_another_merchants_page(
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    if Origin::of(request.head(), part(request.request())?) == Origin::AnotherMerchants {
        let cause = "the page's origin is not in this merchant's allowed_origins";
        return Ok(request.error_response(crate::error::Error::from(Rejection::Forbidden(cause))));
    }
    next.call(request).await
}

impl Origin {
    /// Without a valid credential, any merchant's list counts, so that a page can read its 401.
    fn of(head: &RequestHead, merchants: &Merchants) -> Self {
        let Some(origin) = head.headers.get(ORIGIN) else { return Self::Unlisted };
        let lists = |it: &Arc<Merchant>| it.allowed_origins.iter().any(|listed| listed == origin);
        let caller = Principal::of(&head.headers, merchants).ok();
        match caller.as_ref().map(|caller| &caller.merchant) {
            Some(merchant) if lists(merchant) => Self::Allowed,
            _ if !merchants.iter().any(lists) => Self::Unlisted,
            Some(_) => Self::AnotherMerchants,
            None => Self::Allowed,
        }
    }
}
