//! The real binary, the sandbox and a real PostgreSQL, fresh for each test.
//!
//! ```ignore
//! let mut world = World::start().await;
//! let paid = world.gateway.checkout("key-1", order("order-1")).await.expect(200);
//! world.gateway.restart().await;
//! assert_eq!(world.gateway.checkout("key-1", order("order-1")).await.bytes, paid.bytes);
//! world.sandbox.assert_charged_once("order-1").await;
//! ```

mod database;
mod front;
mod gateway;
mod http;
pub mod payments;
mod process;
mod proxy;
pub mod records;
mod sandbox;
pub mod scripted;
pub mod shop;
mod world;

use std::time::{Duration, Instant};

pub use payonce_testkit::process::OPEN_FILES;
use serde_json::{Value, json};

pub use self::http::{Answer, Call};
pub use database::Database;
pub use front::Front;
pub use gateway::Gateway;
pub use process::{Finished, Process, payonce};
pub use proxy::{Proxy, Toward};
pub use sandbox::Sandbox;
pub use world::{Setup, World, fill_secrets};

/// Of the merchant `shop`.
pub const KEY: &str = "sk_test_shop_0123456789abcdef";
/// Of the merchant `other`.
pub const OTHER_KEY: &str = "sk_test_other_0123456789abcdef";
pub const ADMIN_TOKEN: &str = "admin_test_0123456789abcdef";
pub const SIGNING_SECRET: &str = "whsec_dGVzdHMgc2lnbiB3aXRoIHRoZXNlIGJ5dGVzIG9ubHk=";
pub const AMOUNT: u64 = 19_900;

/// Only a failing test waits this long, so it can be ample for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A checkout of [`AMOUNT`] won that the sandbox approves.
pub fn order(id: &str) -> Value {
    order_with(id, json!({}))
}

/// [`order`], with these fields added or replaced.
pub fn order_with(id: &str, fields: Value) -> Value {
    let mut body =
        json!({"orderId": id, "amount": AMOUNT, "currency": "KRW", "paymentMethodToken": "tok_ok"});
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    body
}

/// Polls `ask` until it returns a value.
pub async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = ask().await {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Polls `holds` until it returns true.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}
