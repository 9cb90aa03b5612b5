use std::collections::BTreeSet;
use std::process::Command;

use serde_json::json;

use super::{assert_succeeded, run_long};
use crate::browser::{Browser, on_path};
use crate::harness::{AMOUNT, Answer, Gateway, KEY, World, order, order_with};

#[tokio::test]
async fn every_documented_operation_is_served_and_asks_for_the_credential_it_names() {
    let World { gateway, .. } = &World::start().await;
    let document = gateway.get("/openapi.json").without("authorization").await.expect(200);
    assert_eq!(document["openapi"], "3.1.0");
    let secret = super::client_secret(gateway, "o", json!({})).await;
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let path = filled_in(path);
            let call = gateway.call(&method.to_uppercase(), &path);
            let security = operation["security"].to_string();
            let anonymous = call.clone().without("authorization").await;
            let is_open = security == "null" && !path.ends_with("/webhooks");
            assert_eq!(anonymous.status, if is_open { 200 } else { 401 }, "{path}");
            let is_for_servers = security != "null" && !security.contains("clientSecret");
            assert_eq!(call.bearer(&secret).await.status == 403, is_for_servers, "{method} {path}");
        }
    }
    for reference in document.text().split("\"#/components/schemas/").skip(1) {
        let name = reference.split_once('"').unwrap().0;
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not defined");
    }
}

#[tokio::test]
async fn another_method_gets_a_405_that_allows_the_documented_ones() {
    let World { gateway, .. } = &World::start().await;
    let document = gateway.get("/openapi.json").await.expect(200);
    assert!(document["paths"]["/providers/{name}/webhooks"]["post"].is_object());
    for (path, operations) in document["paths"].as_object().unwrap() {
        let answer = gateway.call("DELETE", &filled_in(path)).await;
        let answer = answer.expect_problem(405, "method_not_allowed");
        assert_eq!(answer.header("content-type"), Some("application/problem+json"));
        let allowed = answer.header("allow").unwrap().to_lowercase();
        let documented = operations.as_object().unwrap().keys().map(String::as_str);
        assert_eq!(BTreeSet::from_iter(allowed.split(", ")), documented.collect(), "{path}");
    }
}

fn filled_in(path: &str) -> String {
    path.replace("{orderId}", "o").replace("{name}", "main").replace(['{', '}'], "")
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn the_reference_page_needs_no_network() {
    let (World { gateway, .. }, browser) = (&World::start().await, Browser::start().await);
    browser.open(&format!("{}/docs", gateway.url())).await;
    browser.shows("#operations-payments-checkout", "Pay an order").await;
    browser.snap("docs").await;
    browser.click("#operations-payments-checkout button").await;
    browser.shows("#operations-payments-checkout", "order_already_paid").await;
    browser.snap("docs-checkout").await;
    let elsewhere = "return performance.getEntriesByType('resource').map(it => it.name)
        .filter(name => !name.startsWith(location.origin))";
    assert_eq!(browser.run(elsewhere, &[]).await, json!([]));
}

#[tokio::test]
#[ignore = "needs openapi-python-client"]
async fn a_generated_client_pays_an_order() {
    let World { gateway, sandbox, database, .. } = &World::start().await;
    let folder = database.scratch.path();
    std::fs::write(folder.join("plain.yaml"), "post_hooks: []").unwrap();
    let generator = on_path("openapi-python-client").canonicalize().unwrap();
    let mut generate = Command::new(&generator);
    generate.args("generate --meta none --output-path client --config plain.yaml".split(' '));
    generate.args(["--fail-on-warning", "--url", &format!("{}/openapi.json", gateway.url())]);
    assert_succeeded(&run_long(generate.current_dir(folder)).await);

    // The generator's own Python has what its clients import.
    let mut pay = Command::new(generator.with_file_name("python3"));
    pay.args(["-c", include_str!("pay_with_client.py"), &gateway.url(), KEY]);
    assert_succeeded(&run_long(pay.current_dir(folder)).await);
    sandbox.assert_money("generated", AMOUNT, 900).await;
}

#[tokio::test]
#[ignore = "needs schemathesis"]
async fn schemathesis_finds_no_server_error_and_no_undocumented_answer() {
    const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
        response_headers_conformance,response_schema_conformance";
    let World { gateway, sandbox, database, .. } = &World::start().await;
    std::fs::write(database.scratch.path().join("schemathesis.toml"), real_ids(gateway).await)
        .unwrap();
    let mut fuzz = Command::new("schemathesis");
    fuzz.args(["run", &format!("{}/openapi.json", gateway.url()), "--checks", CHECKS]);
    fuzz.args(["--header", &format!("Authorization: Bearer {KEY}"), "--max-redirects", "0"]);
    fuzz.args("--seed 1 --max-examples 50 --request-timeout 60 --no-color".split(' '));
    fuzz.args(["--suppress-health-check", "all"]);
    assert_succeeded(&run_long(fuzz.current_dir(database.scratch.path())).await);
    let ledger = sandbox.summary().await;
    assert!(
        ledger.calls.void > 0 && ledger.calls.capture > 0 && ledger.double_charged_orders == 0,
        "{ledger:?}"
    );
}

/// Settings that take schemathesis past the 404, for operations on an existing payment or refund.
async fn real_ids(gateway: &Gateway) -> String {
    let hold = |id| gateway.checkout(id, order_with(id, json!({"capture": "manual"})));
    let paid = gateway.checkout("paid", order("paid")).await;
    let refunds = format!("/payments/{}/refunds", paid.string("paymentId"));
    let refund = gateway.post(&refunds).key("real").json(json!({"amount": 1})).await;
    let settings = [
        ("capturePayment", "paymentId", hold("to-capture").await),
        ("voidPayment", "paymentId", hold("to-void").await),
        ("refundPayment", "paymentId", paid),
        ("getRefund", "refundId", refund),
    ];
    let table = |(operation, name, answer): (&str, &str, Answer)| {
        let id = answer.string(name);
        format!(
            "[[operations]]\ninclude-operation-id = '{operation}'\nparameters.'path.{name}' = '{id}'\n"
        )
    };
    settings.map(table).concat()
}
