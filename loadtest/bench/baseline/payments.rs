//! The baseline's checkout and refund: each call to another service, then its commit.

use std::time::Duration;

use actix_web::http::StatusCode;
use anyhow::{bail, ensure};
use bytes::Bytes;
use payonce_core::StepPhase;
use payonce_platform::config::{StepConfig, StepTarget};
use payonce_platform::{outbound, signing};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Answer, Caller, refusal};

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Checkout {
    order_id: String,
    amount: i64,
    currency: String,
    payment_method_token: String,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Refund {
    amount: i64,
}

pub async fn checkout(caller: &Caller<'_>, order: &Checkout) -> anyhow::Result<Answer> {
    let (id, claim) = (Uuid::now_v7(), include_str!("sql/claim_order.sql"));
    let Checkout { order_id, amount, currency, .. } = order;
    if !caller.worker.commit(claim, &[&id, &caller.name, order_id, amount, currency]).await? {
        return Ok(refusal(StatusCode::CONFLICT, "order_already_paid"));
    }

    let mut saga = Saga { caller, order, id, money: None, done: Vec::new(), unsaved: None };
    let (status, state, event) = if saga.go_forward().await? {
        (StatusCode::OK, "COMPLETED", "payment.completed")
    } else {
        saga.compensate().await?;
        (StatusCode::PAYMENT_REQUIRED, "COMPENSATED", "payment.compensated")
    };

    let (pg_payment_id, money) = saga.money.map(|money| (money.id, money.status)).unzip();
    let payment = serde_json::to_vec(&Payment {
        payment_id: id,
        order_id,
        status: money.as_deref().unwrap_or("FAILED"),
        saga_state: state,
        amount: *amount,
        currency,
        pg_payment_id: pg_payment_id.as_deref(),
        created_at: jiff::Timestamp::now(),
    })?;
    let record = include_str!("sql/record_result.sql");
    caller.worker.commit(record, &[&id, &state, &pg_payment_id, &event, &payment]).await?;
    Ok((status, payment.into()))
}

pub async fn refund(caller: &Caller<'_>, payment: Uuid, refund: &Refund) -> anyhow::Result<Answer> {
    let (id, amount) = (Uuid::now_v7(), refund.amount);
    let reserve = include_str!("sql/reserve_refund.sql");
    if !caller.worker.commit(reserve, &[&id, &payment, &caller.name, &amount]).await? {
        return Ok(refusal(StatusCode::UNPROCESSABLE_ENTITY, "refund_exceeds_balance"));
    }
    provider(caller, &format!("/{payment}/refunds"), &Move { reference: id, amount }).await?;
    let body = format!(
        r#"{{"refundId":"{id}","paymentId":"{payment}","amount":{amount},"status":"SUCCEEDED"}}"#
    );
    caller.worker.commit(include_str!("sql/record_refund.sql"), &[&id, &body.as_bytes()]).await?;
    Ok((StatusCode::OK, body.into()))
}

struct Saga<'a> {
    caller: &'a Caller<'a>,
    order: &'a Checkout,
    id: Uuid,
    money: Option<ProviderPayment>,
    done: Vec<&'a StepConfig>,
    /// The state to commit before the next call. The last state is committed with the outcome.
    unsaved: Option<&'a str>,
}

impl<'a> Saga<'a> {
    /// False when a step refuses.
    async fn go_forward(&mut self) -> anyhow::Result<bool> {
        let (reference, order, steps) = (self.id, self.order, &self.caller.merchant.steps);
        let capture = steps.iter().all(|step| step.phase != StepPhase::BeforeCapture);
        if !self.run_steps(StepPhase::BeforeAuthorize).await? {
            return Ok(false);
        }
        self.move_money("", &Authorize { reference, capture, order }, "AUTHORIZED").await?;
        if !self.run_steps(StepPhase::BeforeCapture).await? {
            return Ok(false);
        }
        if !capture {
            let all = Move { reference, amount: order.amount };
            self.move_money(&format!("/{reference}/capture"), &all, "CAPTURED").await?;
        }
        self.run_steps(StepPhase::AfterCapture).await
    }

    async fn compensate(&mut self) -> anyhow::Result<()> {
        self.unsaved = Some("COMPENSATING");
        if let Some(money) = &self.money {
            let action = if money.status == "CAPTURED" { "refunds" } else { "void" };
            let all = Move { reference: Uuid::now_v7(), amount: self.order.amount };
            self.move_money(&format!("/{}/{action}", self.id), &all, "RETURNED").await?;
        }
        while let Some(step) = self.done.pop() {
            ensure!(self.call_step(step, "undo").await?, "{} refused its undo", step.name);
        }
        Ok(())
    }

    async fn run_steps(&mut self, phase: StepPhase) -> anyhow::Result<bool> {
        for step in self.caller.merchant.steps.iter().filter(|step| step.phase == phase) {
            if !self.call_step(step, "do").await? {
                return Ok(false);
            }
            self.done.push(step);
        }
        Ok(true)
    }

    async fn call_step(&mut self, step: &'a StepConfig, action: &str) -> anyhow::Result<bool> {
        self.save_and_enter(&step.name).await?;
        let StepTarget::Http { url, keys } = &step.target else { bail!("no Kafka here") };
        let Checkout { order_id, amount, currency, .. } = self.order;
        let step_id = &format!("{}.{}", self.id, step.name);
        let (step, payment_id) = (&step.name, self.id);
        let call =
            StepCall { action, step, step_id, payment_id, order_id, amount: *amount, currency };
        let request = signing::signed_post(url.clone(), keys, step_id, json(&call)?)?;
        match outbound::send(request, TIMEOUT).await?.status().as_u16() {
            200 => Ok(true),
            409 => Ok(false),
            other => bail!("{step} answered {other}"),
        }
    }

    async fn move_money(
        &mut self,
        path: &str,
        body: &impl Serialize,
        state: &'a str,
    ) -> anyhow::Result<()> {
        self.save_and_enter(state).await?;
        self.money = Some(provider(self.caller, path, body).await?);
        Ok(())
    }

    async fn save_and_enter(&mut self, next_state: &'a str) -> anyhow::Result<()> {
        if let Some(state) = self.unsaved.replace(next_state) {
            let record = include_str!("sql/record_step.sql");
            self.caller.worker.commit(record, &[&self.id, &state]).await?;
        }
        Ok(())
    }
}

async fn provider(
    caller: &Caller<'_>,
    path: &str,
    body: &impl Serialize,
) -> anyhow::Result<ProviderPayment> {
    let base = &caller.worker.config.providers[&caller.merchant.providers[0]].url;
    let request = http::Request::post(format!("{base}payments{path}"))
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(json(body)?)?;
    let answer = outbound::send(request, TIMEOUT).await?;
    ensure!(answer.status().is_success(), "the provider answered {}", answer.status());
    let payment: ProviderPayment = serde_json::from_slice(answer.body())?;
    ensure!(payment.status != "DECLINED", "the benchmark's cards are never declined");
    Ok(payment)
}

fn json(value: &impl Serialize) -> anyhow::Result<Bytes> {
    Ok(serde_json::to_vec(value)?.into())
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Payment<'a> {
    payment_id: Uuid,
    order_id: &'a str,
    status: &'a str,
    saga_state: &'a str,
    amount: i64,
    currency: &'a str,
    pg_payment_id: Option<&'a str>,
    created_at: jiff::Timestamp,
}

#[derive(Serialize)]
struct Authorize<'a> {
    reference: Uuid,
    capture: bool,
    #[serde(flatten)]
    order: &'a Checkout,
}

#[derive(Serialize)]
struct Move {
    reference: Uuid,
    amount: i64,
}

#[derive(Deserialize)]
struct ProviderPayment {
    id: String,
    status: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StepCall<'a> {
    action: &'a str,
    step: &'a str,
    step_id: &'a str,
    payment_id: Uuid,
    order_id: &'a str,
    amount: i64,
    currency: &'a str,
}
