use payonce_platform::config::Secrets;
use serde_json::Value;

use crate::error::Error;
use crate::json;
use crate::providers::webhooks::{Headers, WRONG_SIGNATURE, is_signed};

const TOLERANCE_SECONDS: u64 = 300;

pub fn read(secrets: &Secrets, headers: Headers, body: &[u8]) -> Result<Option<String>, Error> {
    let signature = headers("stripe-signature").unwrap_or_default();
    if !verify(secrets, signature, body, payonce_platform::clock::timestamp().as_second()) {
        return Err(WRONG_SIGNATURE);
    }
    let event: Value = json::parse(body)?;
    // It only echoes our own request, and a look-up would spend the rate limit.
    if event["type"] == "payment_intent.created" {
        return Ok(None);
    }
    // A dispute, or a refund from the dashboard, has none of our metadata.
    let object = &event["data"]["object"];
    let marked = object["metadata"]["payonce_payment_id"].as_str();
    Ok(object["payment_intent"].as_str().or(marked).map(Into::into))
}

fn verify(secrets: &Secrets, signature: &str, body: &[u8], now: i64) -> bool {
    let items = |name| signature.split(',').filter_map(move |it| it.trim().strip_prefix(name));
    let is_recent = |at: &&str| at.parse().is_ok_and(|at| now.abs_diff(at) <= TOLERANCE_SECONDS);
    let tags: Vec<_> = items("v1=").filter_map(|tag| hex::decode(tag).ok()).collect();
    let sent_at = items("t=").next().filter(is_recent);
    sent_at.is_some_and(|at| is_signed(secrets, &[at.as_bytes(), b".", body], &tags))
}

#[cfg(test)]
mod tests {
    use super::verify;

    #[test]
    fn a_signature_made_by_stripes_sdk_holds_for_five_minutes() {
        let header =
            "t=1700000000,v1=74edc608579d3c4222ae14e910b76a882c2b9245a39d3c40a75152d97cad8a1b";
        let (secret, body) = ("whsec_example".into(), br#"{"id":"evt_1","object":"event"}"#);
        assert!(verify(&secret, header, body, 1_700_000_300));
        assert!(!verify(&secret, header, body, 1_700_000_301));
        assert!(!verify(&secret, header, b"{}", 1_700_000_000));
        assert!(!verify(&secret, &header.replace("v1", "v0"), body, 1_700_000_000));
    }
}
