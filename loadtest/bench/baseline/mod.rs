//! The textbook design on payonce's own stack: no actors, no cache, one commit for each step.
//!
//! It has every advantage that the design allows: single prepared statements, a pool on each
//! worker's own thread, no logs, and no recovery. It reads payonce's configuration file.

mod payments;

use std::path::Path;

use actix_web::http::StatusCode;
use actix_web::web::{self, Bytes, Data, Json};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use deadpool_postgres::Pool;
use payonce_platform::config::{Config, MerchantConfig};
use payonce_platform::database;
use subtle::ConstantTimeEq;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;
use uuid::Uuid;

use payments::{Checkout, Refund};

pub async fn serve(config_file: &Path, connections: usize) -> anyhow::Result<()> {
    let config = Config::load(config_file)?;
    let schema = include_str!("sql/schema.sql");
    database::pool(&config.database, 1, "")?.get().await?.batch_execute(schema).await?;

    let (listen, workers) = (config.server.listen, std::thread::available_parallelism()?.get());
    let server = HttpServer::new(move || {
        let pool = database::pool(&config.database, connections.div_ceil(workers), "");
        let worker =
            Worker { pool: pool.expect("it was built once above"), config: config.clone() };
        App::new()
            .app_data(Data::new(worker))
            .route("/payments/checkout", web::post().to(checkout))
            .route("/payments/{id}/refunds", web::post().to(refund))
    });
    let server = server.workers(workers).bind(listen)?;
    println!("gateway listening on http://{}", server.addrs()[0]);
    Ok(server.run().await?)
}

async fn checkout(
    worker: Data<Worker>,
    request: HttpRequest,
    body: Json<Checkout>,
) -> HttpResponse {
    worker.once(&request, &*body, async |caller| payments::checkout(caller, &body).await).await
}

async fn refund(
    worker: Data<Worker>,
    request: HttpRequest,
    payment: web::Path<Uuid>,
    body: Json<Refund>,
) -> HttpResponse {
    let input = (*payment, &*body);
    worker
        .once(&request, &input, async |caller| payments::refund(caller, *payment, &body).await)
        .await
}

struct Worker {
    pool: Pool,
    config: Config,
}

struct Caller<'a> {
    worker: &'a Worker,
    name: &'a str,
    merchant: &'a MerchantConfig,
}

type Answer = (StatusCode, Bytes);

impl Worker {
    /// Claims the key, does the work, and stores the answer.
    async fn once(
        &self,
        request: &HttpRequest,
        input: &impl serde::Serialize,
        work: impl AsyncFnOnce(&Caller) -> anyhow::Result<Answer>,
    ) -> HttpResponse {
        let header = |name| request.headers().get(name)?.to_str().ok();
        let answer = async {
            let Some(caller) = header("authorization").and_then(|it| self.authenticate(it)) else {
                return Ok(refusal(StatusCode::UNAUTHORIZED, "unauthorized"));
            };
            let Some(key) = header("idempotency-key") else {
                return Ok(refusal(StatusCode::BAD_REQUEST, "idempotency_key_missing"));
            };
            let fingerprint = blake3::hash(&serde_json::to_vec(input)?);
            let fingerprint = fingerprint.as_slice();

            let claim = include_str!("sql/claim_key.sql");
            let claim = self.row(claim, &[&caller.name, &key, &fingerprint]).await?;
            if !claim.as_ref().is_some_and(|row| row.get(0)) {
                return repeat(claim, fingerprint);
            }
            let (status, body) = work(&caller).await?;
            let (store, code) = (include_str!("sql/store_answer.sql"), status.as_u16() as i16);
            self.commit(store, &[&caller.name, &key, &code, &&body[..]]).await?;
            anyhow::Ok((status, body))
        };
        let (status, body) = answer.await.unwrap_or_else(|error| {
            eprintln!("{error:#}");
            refusal(StatusCode::INTERNAL_SERVER_ERROR, "internal")
        });
        HttpResponse::build(status).content_type("application/json").body(body)
    }

    fn authenticate(&self, authorization: &str) -> Option<Caller<'_>> {
        let given = authorization.strip_prefix("Bearer ")?.as_bytes();
        let (name, merchant) = self.config.merchants.iter().find(|(_, merchant)| {
            merchant.secret_keys.iter().any(|key| key.as_bytes().ct_eq(given).into())
        })?;
        Some(Caller { worker: self, name, merchant })
    }

    /// One statement in its own transaction. Says whether it changed anything.
    async fn commit(&self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> anyhow::Result<bool> {
        let client = self.pool.get().await?;
        Ok(client.execute(&client.prepare_cached(sql).await?, values).await? > 0)
    }

    async fn row(&self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> anyhow::Result<Option<Row>> {
        let client = self.pool.get().await?;
        Ok(client.query_opt(&client.prepare_cached(sql).await?, values).await?)
    }
}

/// The answer to a key that someone else has claimed.
fn repeat(claim: Option<Row>, fingerprint: &[u8]) -> anyhow::Result<Answer> {
    let in_progress = || refusal(StatusCode::CONFLICT, "request_in_progress");
    let Some(claim) = claim else { return Ok(in_progress()) };
    if claim.get::<_, &[u8]>(1) != fingerprint {
        return Ok(refusal(StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused"));
    }
    let Some(status) = claim.get::<_, Option<i16>>(2) else { return Ok(in_progress()) };
    Ok((StatusCode::from_u16(status as u16)?, claim.get::<_, Vec<u8>>(3).into()))
}

fn refusal(status: StatusCode, code: &str) -> Answer {
    (status, format!(r#"{{"status":{},"code":"{code}"}}"#, status.as_u16()).into())
}
