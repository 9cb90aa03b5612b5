//! The example shop as the steps of the merchant `shop`.

use serde_json::{Value, json};

use super::{AMOUNT, Sandbox, Setup, World, order_with};

const POINTS: u64 = 10;
const STEPS: [(&str, &str); 4] = [
    ("order", "before_authorize"),
    ("inventory", "before_capture"),
    ("coupon", "before_capture"),
    ("points", "after_capture"),
];

/// A world with all four steps, each with this timeout for one call.
pub fn setup(step_timeout: &str) -> Setup {
    let step = |(name, phase)| {
        format!(
            "[[merchants.shop.steps]]\nname = '{name}'\nphase = '{phase}'\n\
             url = '{{sandbox}}/shop/{name}'\nsecret = '{{signing_secret}}'\n\
             timeout = '{step_timeout}'\n"
        )
    };
    World::setup().shop().config(&STEPS.map(step).concat())
}

/// A checkout that takes something from every service.
pub fn basket(id: &str) -> Value {
    basket_with(id, "tshirt", "rich")
}

pub fn basket_with(id: &str, sku: &str, customer: &str) -> Value {
    let points = if customer == "poor" { 101 } else { POINTS };
    let metadata = json!({"sku": sku, "coupon": "WELCOME", "customer": customer, "points": points});
    order_with(id, json!({"metadata": metadata}))
}

/// What the shop's tables hold for each payment of the order, oldest first.
pub async fn audit(sandbox: &Sandbox, id: &str) -> Vec<Value> {
    let audit = sandbox.call("GET", &format!("/sandbox/shop/audit?orderId={id}")).await.expect(200);
    audit["payments"].as_array().unwrap().clone()
}

/// The buyer paid once, and has one [`basket`].
pub async fn assert_wholly_done(sandbox: &Sandbox, id: &str) {
    assert_eq!(kept(sandbox, id).await, (AMOUNT, vec![json!([true, 1, 1, POINTS])]), "{id}");
}

pub async fn assert_wholly_undone(sandbox: &Sandbox, id: &str) {
    assert_eq!(kept(sandbox, id).await, (0, Vec::new()), "{id}");
}

/// The money that was captured and not refunded, and what each payment still holds in the shop.
async fn kept(sandbox: &Sandbox, id: &str) -> (u64, Vec<Value>) {
    let line = sandbox.ledger(id).await;
    assert!(line.held == 0 && !line.double_charged, "{line:#?}");
    let taken = audit(sandbox, id).await.into_iter().map(|payment| {
        json!([payment["placed"], payment["quantity"], payment["coupons"], payment["points"]])
    });
    (line.captured - line.refunded, taken.filter(|it| *it != json!([false, 0, 0, 0])).collect())
}
