//! The shop over HTTP, with the routes that stock and audit it.

use std::collections::BTreeMap;

use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::web::{self, Bytes, Data, Path, Query};
use actix_web::{HttpRequest, HttpResponse};
use deadpool_postgres::PoolError;
use payonce_platform::signing;
use postgres_types::Json;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::services::Id;
use super::{Action, Outcome, Service, Shop, StepCall};
use crate::Sandbox;
use crate::faults::{Call, Fault, Target};
use crate::reply::{Problem, Reply, parse};

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .route("/sandbox/steps/ok", web::post().to(async |_: Bytes| HttpResponse::Ok().finish()))
        .route("/sandbox/steps/refuse", web::post().to(refuse_every_do))
        .route("/shop/{service}", web::post().to(step))
        .route("/sandbox/shop/stock", web::post().to(stock_up))
        .route("/sandbox/shop/audit", web::get().to(audit));
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Supplies {
    stock: BTreeMap<Id, u32>,
    coupons: BTreeMap<Id, u32>,
    points: BTreeMap<Id, u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AuditFilter {
    order_id: Option<Id>,
    prefix: Option<Id>,
}

async fn step(
    sandbox: Data<Sandbox>,
    service: Path<Service>,
    request: HttpRequest,
    body: Bytes,
) -> Reply {
    let (shop, service) = (shop(&sandbox)?.clone(), *service);
    signing::verify(&shop.keys, |name| request.headers().get(name)?.to_str().ok(), &body)
        .map_err(|cause| Problem::new(StatusCode::UNAUTHORIZED, "invalid_signature", cause))?;
    let call: StepCall = parse(&body)?;

    let order_id = Some(call.order_id.as_str().into());
    let on = Target::Step(service, call.action);
    let act = async move |fault| match fault {
        Some(Fault::Refuse) => Err(refused_on_purpose()),
        _ => match shop.handle(service, &call).await? {
            Outcome::Done => Ok(HttpResponse::Ok().json(json!({}))),
            Outcome::Refused { code, message } => {
                Err(Problem::new(StatusCode::CONFLICT, code, message))
            }
        },
    };
    sandbox.faults.serve(Call { on, order_id }, None, act).await
}

async fn refuse_every_do(body: Bytes) -> Reply {
    #[derive(Deserialize)]
    struct Asked {
        action: Action,
    }
    match parse::<Asked>(&body)?.action {
        Action::Do => Err(refused_on_purpose()),
        Action::Undo => Ok(HttpResponse::Ok().finish()),
    }
}

async fn stock_up(sandbox: Data<Sandbox>, body: Bytes) -> Reply {
    let supplies: Supplies = parse(&body)?;
    let db = shop(&sandbox)?.pool.get().await?;
    let sql = include_str!("../../sql/stock_up.sql");
    db.execute(sql, &[&Json(json!(supplies))]).await.map_err(PoolError::from)?;
    Ok(HttpResponse::Ok().json(json!({})))
}

async fn audit(sandbox: Data<Sandbox>, filter: Query<AuditFilter>) -> Reply {
    let db = shop(&sandbox)?.pool.get().await?;
    let sql = include_str!("../../sql/audit.sql");
    let row = db.query_one(sql, &[&filter.order_id, &filter.prefix]).await;
    let audit: String = row.and_then(|row| row.try_get(0)).map_err(PoolError::from)?;
    Ok(HttpResponse::Ok().content_type(ContentType::json()).body(audit))
}

fn shop(sandbox: &Sandbox) -> Result<&Shop, Problem> {
    let hint = "start the sandbox with --database-url and --step-secret";
    sandbox.shop.as_ref().ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "shop_is_off", hint))
}

fn refused_on_purpose() -> Problem {
    Problem::new(StatusCode::CONFLICT, "refused", "the sandbox was told to refuse this step")
}

/// A 503 asks the gateway to try again; only a refusal may fail its saga at once.
impl From<PoolError> for Problem {
    fn from(error: PoolError) -> Self {
        let cause = format!("{:#}", anyhow::Error::from(error));
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "database_unavailable", cause)
    }
}
