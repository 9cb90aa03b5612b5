use actix_web::HttpRequest;
use actix_web::web::{Data, Payload};
use payonce_core::{Resolution, ReviewOutcome};
use serde::Deserialize;
use serde_json::json;

use super::auth::Operator;
use crate::api::body::{self, Field, Label, Text};
use crate::api::respond::{self, Response};
use crate::gateway::Gateway;
use crate::reviews::{self, Action};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResolveBody {
    #[serde(deserialize_with = "body::word")]
    outcome: ReviewOutcome,
    step: Option<Field<Label>>,
    operator: Field<Label>,
    note: Field<Text>,
}

pub async fn list(gateway: Data<Gateway>, _: Operator) -> Response {
    Ok(respond::json(&json!({"items": reviews::list(&gateway).await?})))
}

pub async fn retry(gateway: Data<Gateway>, _: Operator, request: HttpRequest) -> Response {
    act(&gateway, &request, Action::Retry).await
}

pub async fn resolve(
    gateway: Data<Gateway>,
    _: Operator,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let ResolveBody { outcome, step, operator: Field(Label(operator)), note: Field(Text(note)) } =
        body::json(payload).await?;
    if note.trim().is_empty() {
        return Err(body::invalid("note must say why"));
    }
    let step = body::optional(step).map(|Label(name)| (*name).into());
    if step.is_some() && outcome != ReviewOutcome::Undone {
        return Err(body::invalid("step goes only with the outcome undone"));
    }
    act(&gateway, &request, Action::Resolve(Resolution { outcome, step, operator, note })).await
}

async fn act(gateway: &Gateway, request: &HttpRequest, action: Action) -> Response {
    let id = body::id(request, "review")?;
    let remaining = reviews::act(gateway, id, &action).await?;
    Ok(respond::json(&json!({"reviewId": id, "remaining": remaining})))
}
