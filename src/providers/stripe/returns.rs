//! The money that goes back to a buyer: an intent's refunds and disputes. Each has its own list.

use payonce_core::{
    DisputeSeen, DisputeStatus, Note, Observation, Outcome, ProviderCall, ProviderStatus, RefundId,
    RefundSeen, RefundStatus, Time,
};
use payonce_platform::outbound::Response;
use serde::Deserialize;
use serde_json::Value;

use super::amounts::from_stripe;
use super::answers::{self, List, Metadata};
use crate::providers::api::Api;
use crate::providers::connector::Exchange;
use crate::providers::translate::parse;

#[derive(Deserialize)]
pub struct Refund {
    id: String,
    status: Option<String>,
    amount: i64,
    currency: String,
    payment_intent: Option<String>,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Dispute {
    id: String,
    status: String,
    amount: i64,
    currency: String,
    reason: Option<String>,
    #[serde(default)]
    evidence_details: Value,
    #[serde(default)]
    balance_transactions: Vec<Value>,
}

#[derive(Clone, Copy)]
enum Kind {
    Refunds,
    Disputes,
}

/// A look-up that has read the intent, and has these lists left to read.
struct LookUp<'a> {
    api: &'a Api,
    call: &'a ProviderCall,
    seen: Observation,
    left: Vec<Kind>,
}

/// Follows a look-up's first answer. It skips a list only if the charge says that it is empty,
/// which keeps most look-ups to one request.
pub fn follow<'a>(
    api: &'a Api,
    call: &'a ProviderCall,
    intent: &Response,
) -> Result<Exchange<'a>, Note> {
    let seen = match answers::read(call, intent)? {
        Outcome::Seen(seen) if matches!(seen.status, ProviderStatus::Captured { .. }) => seen,
        outcome => return Ok(outcome.into()),
    };
    let (charge, tender) =
        (&parse::<Value>(intent, "an intent")?["latest_charge"], &call.attempt.tender);
    let has_disputes = charge["disputed"] != false || !tender.disputes.is_empty();
    let has_refunds = charge["amount_refunded"] != 0 || !tender.refunds.is_empty();
    let left = [has_disputes.then_some(Kind::Disputes), has_refunds.then_some(Kind::Refunds)];
    LookUp { api, call, seen, left: left.into_iter().flatten().collect() }.next_page(None)
}

impl<'a> LookUp<'a> {
    /// Reads every page, since a refund that is missing from the answer may be sent again.
    fn next_page(mut self, after: Option<&str>) -> Result<Exchange<'a>, Note> {
        let Some(&kind) = self.left.last() else { return Ok(Outcome::Seen(self.seen).into()) };
        let path = match kind {
            Kind::Refunds => "/v1/refunds",
            Kind::Disputes => "/v1/disputes",
        };
        let intent = self.seen.id.as_deref();
        let query = [("payment_intent", intent), ("limit", Some("100")), ("starting_after", after)];
        Ok(Exchange::send(self.api.get(path, &query)?, move |response| {
            if response.status() != 200 {
                return answers::read(self.call, response).map(Exchange::Done);
            }
            let page: List<Value> = parse(response, "a list")?;
            for item in &page.data {
                let added = match kind {
                    Kind::Refunds => self.add_refund(item),
                    Kind::Disputes => self.add_dispute(item),
                };
                self.seen.left_out.extend(added.err());
            }
            if page.has_more {
                let last = page.data.last().and_then(|item| item["id"].as_str());
                return self.next_page(Some(last.ok_or_else(|| Note::new("the list has no end"))?));
            }
            self.left.pop();
            self.next_page(None)
        }))
    }

    fn add_refund(&mut self, item: &Value) -> Result<(), Note> {
        let refund = Refund::deserialize(item).map_err(|_| unreadable("refund", item))?;
        self.seen.refunds.push(refund.seen(self.call)?);
        Ok(())
    }

    fn add_dispute(&mut self, item: &Value) -> Result<(), Note> {
        let dispute = Dispute::deserialize(item).map_err(|_| unreadable("dispute", item))?;
        // It takes no money, and a refund may avert the dispute. So it only needs a person.
        if ["warning_needs_response", "warning_under_review"].contains(&dispute.status.as_str()) {
            let inquiry = format!("inquiry {}, which may become a dispute", dispute.id);
            self.seen.unbookable.push(Note::new(inquiry));
            return Ok(());
        }
        let Some(status) = dispute.status()? else { return Ok(()) };
        let amount = from_stripe(dispute.amount, &dispute.currency);
        let due_by = dispute.evidence_details["due_by"].as_i64().filter(|second| *second > 0);
        let due_by = due_by.filter(|_| dispute.status == "needs_response");
        self.seen.disputes.push(DisputeSeen {
            reference: Note::new(dispute.id),
            amount: amount.ok_or_else(|| unreadable("dispute", item))?,
            currency: Some(dispute.currency),
            status,
            reason: dispute.reason.map(Note::new),
            respond_by: due_by.map(|second| Time(second.saturating_mul(1000))),
        });
        Ok(())
    }
}

impl Refund {
    pub fn seen(self, call: &ProviderCall) -> Result<RefundSeen, Note> {
        let (attempt, id) = (&call.attempt, self.id);
        let is_ours = self.payment_intent.as_deref() == attempt.tender.pg_payment_id.as_deref()
            && self.currency.eq_ignore_ascii_case(attempt.terms.currency.as_str());
        let amount = from_stripe(self.amount, &self.currency).filter(|_| is_ours);
        let other = || Note::new(format!("refund {id} of another payment or currency"));
        Ok(RefundSeen {
            amount: amount.ok_or_else(other)?,
            reference: Note::new(id),
            id: self.metadata.as_ref().and_then(Metadata::refund_id).map(RefundId),
            status: match self.status.as_deref() {
                Some("succeeded") => RefundStatus::Succeeded,
                Some("failed" | "canceled") => RefundStatus::Failed,
                // Stripe has it, whatever else it says, so we poll it and do not send it again.
                _ => RefundStatus::Pending,
            },
        })
    }
}

impl Dispute {
    /// `None` if it ended without moving money.
    fn status(&self) -> Result<Option<DisputeStatus>, Note> {
        let Self { id, balance_transactions: moved, .. } = self;
        let amounts = moved.iter().filter_map(|row| row["amount"].as_i64().map(i128::from));
        Ok(match self.status.as_str() {
            "needs_response" | "under_review" => Some(DisputeStatus::Open),
            "lost" => Some(DisputeStatus::Lost),
            "won" => Some(DisputeStatus::Won),
            "warning_closed" => None,
            "prevented" if moved.is_empty() => None,
            "prevented" if amounts.sum::<i128>() < 0 => Some(DisputeStatus::Lost),
            "prevented" => Some(DisputeStatus::Won),
            other => {
                return Err(Note::new(format!("dispute {id} with the unknown status {other}")));
            }
        })
    }
}

fn unreadable(what: &str, item: &Value) -> Note {
    Note::new(format!("{what} {}, which we cannot read", item["id"].as_str().unwrap_or_default()))
}
