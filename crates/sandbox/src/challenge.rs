//! The 3-D Secure page, on which the buyer passes or fails.

use actix_web::http::StatusCode;
use actix_web::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, ContentType, LOCATION};
use actix_web::web::{self, Data, Form, Path};
use actix_web::{HttpRequest, HttpResponse};
use askama::Template;
use payonce_core::major_units;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use url::Url;

use super::Sandbox;
use super::ledger::{Change, Ledger, Refusal, Status, Text};
use super::reply::{Problem, Reply};

pub fn routes(config: &mut web::ServiceConfig) {
    config.service(web::resource("/sandbox/challenge/{reference}").get(show).post(answer));
}

/// The page's address, under the name by which the caller reached the sandbox.
pub fn url(request: &HttpRequest, reference: &str) -> String {
    let reached = request.connection_info();
    let reference = utf8_percent_encode(reference, NON_ALPHANUMERIC);
    format!("{}://{}/sandbox/challenge/{reference}", reached.scheme(), reached.host())
}

#[derive(Template)]
#[template(path = "challenge.html")]
struct Page {
    order_id: Text,
    price: String,
    status: Status,
    return_url: Option<Url>,
}

#[derive(Deserialize)]
#[serde(tag = "result", rename_all = "lowercase")]
enum Choice {
    Pass,
    Fail,
}

async fn show(sandbox: Data<Sandbox>, reference: Path<Text>) -> Reply {
    sandbox.store.read(|ledger| Page::of(ledger, &reference))?.respond()
}

async fn answer(sandbox: Data<Sandbox>, reference: Path<Text>, choice: Form<Choice>) -> Reply {
    let page = || sandbox.store.read(|ledger| Page::of(ledger, &reference));
    // A second click, or one after the payment was voided, still leads back to the shop.
    if page()?.status == Status::RequiresAction {
        let change = Change::Decide { approved: matches!(*choice, Choice::Pass) };
        sandbox.change_out_of_band(&reference, change, true)?;
    }
    let page = page()?;
    match &page.return_url {
        Some(url) => Ok(HttpResponse::SeeOther().insert_header((LOCATION, url.as_str())).finish()),
        None => page.respond(),
    }
}

impl Page {
    fn of(ledger: &Ledger, reference: &str) -> Result<Self, Refusal> {
        let payment = ledger.payment(reference)?;
        let currency = payment.currency.as_ref().ok_or(Refusal::NotFound)?.as_str();
        let return_url = payment.return_url.as_deref().and_then(|url| Url::parse(url).ok());
        Ok(Self {
            order_id: ledger.order_id_of(reference).unwrap_or_default(),
            price: format!("{} {currency}", major_units(payment.amount.into(), currency)),
            status: payment.status,
            return_url: return_url.filter(|url| matches!(url.scheme(), "http" | "https")),
        })
    }

    fn respond(&self) -> Reply {
        let html = self.render().map_err(|error| {
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", error)
        })?;
        Ok(HttpResponse::Ok()
            .content_type(ContentType::html())
            .insert_header((CACHE_CONTROL, "no-store"))
            .insert_header((
                CONTENT_SECURITY_POLICY,
                "default-src 'none'; style-src 'unsafe-inline'",
            ))
            .body(html))
    }
}
