//! What browsers load: the JavaScript module, the API's reference, the console and the demo.

pub mod console;
#[cfg(feature = "tools")]
pub mod demo;

use std::sync::LazyLock;

use actix_web::HttpResponse;
use actix_web::http::header;
use actix_web::web::{self, ServiceConfig};
use payonce_core::Json;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::http::openapi;
use crate::http::respond::resource;

const JAVASCRIPT: &str = "text/javascript; charset=utf-8";
const TYPESCRIPT: &str = "application/typescript; charset=utf-8";

static OPENAPI: LazyLock<Json> = LazyLock::new(|| Json::of(&openapi::document()));

pub fn routes(app: &mut ServiceConfig) {
    for (path, kind, text) in [
        ("/payonce.js", JAVASCRIPT, include_str!("../../../web/payonce.js")),
        ("/payonce.d.ts", TYPESCRIPT, include_str!("../../../web/payonce.d.ts")),
        ("/openapi.json", "application/json", OPENAPI.as_str()),
    ] {
        app.service(resource(path).get(move || async move { public(kind, text) }));
    }
    // Swagger UI would otherwise send the document's address to an online validator.
    let config = Config::from("../openapi.json").use_base_layout().validator_url("none");
    app.service(web::redirect("/docs", "docs/"))
        .service(SwaggerUi::new("/docs/{_:.*}").config(config));
}

/// Any origin may read it, since browsers fetch modules under CORS.
fn public(kind: &'static str, text: &'static str) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(kind)
        .insert_header((header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((header::CACHE_CONTROL, "max-age=300"))
        .body(text)
}
