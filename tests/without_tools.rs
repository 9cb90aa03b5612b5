//! The gateway as `--no-default-features` builds it. `.ci/parts/install.sh` runs this.

use std::net::TcpListener;
use std::time::Duration;

use payonce_platform::outbound;
use payonce_testkit::postgres::LocalPostgres;
use payonce_testkit::rig::{Database, Payonce};
use serde_json::{Value, json};

const KEY: &str = "sk_test_shop_0123456789abcdef";

#[actix_web::test]
async fn a_gateway_without_the_tools_pays_an_order() -> anyhow::Result<()> {
    let payonce = Payonce(env!("CARGO_BIN_EXE_payonce").into());
    for tool in ["dev", "sandbox", "storm", "tune"] {
        assert!(!payonce.command(&[tool, "--help"]).output()?.status.success(), "it has {tool}");
    }

    // This binary has no sandbox for a rig to start, so the sandbox runs in the test's process.
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let sandbox = listener.local_addr()?;
    let options =
        payonce_sandbox::Options { listener, shop: None, webhook: None, state_file: None };
    actix_web::rt::spawn(payonce_sandbox::start(options).await?);
    let database = Database::owning(LocalPostgres::temporary(&[]).await?).await?;
    let config = format!(
        "server.listen = '127.0.0.1:0'
         admin = {{ listen = '127.0.0.1:0', token = '{KEY}-admin' }}
         database.url = '{}'
         providers.main = {{ kind = 'http', url = 'http://{sandbox}' }}
         merchants.shop = {{ secret_keys = ['{KEY}'], providers = ['main'] }}",
        database.url
    );
    let file = database.scratch.path().join("payonce.toml");
    std::fs::write(&file, config)?;
    let gateway = payonce.gateway(&file, &[]).await?;

    let order =
        json!({"orderId": "o", "amount": 100, "currency": "KRW", "paymentMethodToken": "tok_ok"});
    let checkout = http::Request::post(format!("{}/payments/checkout", gateway.url))
        .header("authorization", format!("Bearer {KEY}"))
        .header("content-type", "application/json")
        .header("idempotency-key", "k")
        .body(order.to_string().into())?;
    let answer = outbound::send(checkout, Duration::from_secs(60)).await?;
    let payment: Value = serde_json::from_slice(answer.body())?;
    assert_eq!(payment["status"], "CAPTURED", "{payment}");
    Ok(())
}
