use actix_web::HttpRequest;
use actix_web::web::{Data, Payload};
use payonce_core::{Resolution, ReviewOutcome};
use serde::Deserialize;
use serde_json::json;

use super::auth::Operator;
use crate::case::Action;
use crate::error::invalid;
use crate::http::respond::{self, Response};
use crate::http::{body, params};
use crate::json::{Field, Label, Text, optional};
use crate::reviews::Reviews;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResolveBody {
    #[serde(deserialize_with = "crate::json::word")]
    outcome: ReviewOutcome,
    step: Option<Field<Label>>,
    operator: Field<Label>,
    note: Field<Text>,
}

pub async fn list(reviews: Data<Reviews>, _: Operator) -> Response {
    Ok(respond::json(&json!({"items": reviews.list().await?})))
}

pub async fn retry(reviews: Data<Reviews>, _: Operator, request: HttpRequest) -> Response {
    act(&reviews, &request, Action::Retry).await
}

pub async fn resolve(
    reviews: Data<Reviews>,
    _: Operator,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let ResolveBody { outcome, step, operator: Field(Label(operator)), note: Field(Text(note)) } =
        body::json(payload).await?;
    if note.trim().is_empty() {
        return Err(invalid("note must say why"));
    }
    let step = optional(step).map(|Label(name)| (*name).into());
    if step.is_some() && outcome != ReviewOutcome::Undone {
        return Err(invalid("step goes only with the outcome undone"));
    }
    act(&reviews, &request, Action::Resolve(Resolution { outcome, step, operator, note })).await
}

async fn act(reviews: &Reviews, request: &HttpRequest, action: Action) -> Response {
    let id = params::id(request, "review")?;
    let remaining = reviews.act(id, &action).await?;
    Ok(respond::json(&json!({"reviewId": id, "remaining": remaining})))
}
