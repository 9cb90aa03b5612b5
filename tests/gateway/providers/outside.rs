//! The Stripe connector, checked by programs that others wrote. `.ci/parts/providers.sh` installs them.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use payonce_testkit::fakes::Fault;
use payonce_testkit::fakes::server::{Reply, Request, Server};
use serde_json::{Value, json};

use super::rig::{Kind, Rig, failure, new_key, path, provider};
use crate::harness::{Answer, Call, Process, World, order_with};

const KEY: &str = "sk_test_local";
/// Its own command would listen on every interface, and keep its data in a file.
const LOCALSTRIPE: &str = "
import socket, aiohttp.web, localstripe.resources as resources
resources.Store.dump_to_disk = lambda _: None
from localstripe.server import app
listener = socket.create_server(('127.0.0.1', 0))
print('localstripe listening on http://%s:%d' % listener.getsockname(), flush=True)
aiohttp.web.run_app(app, sock=listener, print=None)
";
/// Stripe takes these, and localstripe does not know them.
const TOO_NEW: [&str; 3] =
    ["allowed_payment_method_types[0]", "error_on_requires_action", "expand[0]"];

fn tool(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "target/tools/providers", path].iter().collect()
}

/// Leaves out what localstripe refuses, and adds the fields that it lacks.
async fn bridge(to: SocketAddr, request: &Request) -> Reply {
    let mut form = request.form();
    form.retain(|name, _| !TOO_NEW.contains(&name.as_str()));
    let form = serde_urlencoded::to_string(form).unwrap();
    let call = match request.is_post {
        true => Call::new("POST", to, &request.path).body(form),
        false => Call::new("GET", to, &format!("{}?{form}", request.path)),
    };
    let call = call.header("content-type", "application/x-www-form-urlencoded");
    let Answer { status, mut json, .. } =
        call.header("authorization", request.header("authorization").unwrap()).await;
    if json["object"] == "payment_intent" && json["status"] == "succeeded" {
        // It books the rest of a partial capture as a refund.
        let released = json["latest_charge"]["amount_refunded"].as_u64().unwrap();
        json["amount_received"] = (json["amount"].as_u64().unwrap() - released).into();
        json["latest_charge"]["disputed"] = false.into();
    }
    // Stripe makes no such refund at our API version.
    if let Some(Value::Array(refunds)) =
        json.get_mut("data").filter(|_| request.path == "/v1/refunds")
    {
        refunds.retain(|refund| refund["metadata"]["payonce_refund_id"].is_string());
    }
    Reply::new(status, &json)
}

/// localstripe ignores idempotency keys, so with answers dropped only reading first keeps us right.
async fn pay_through_localstripe(drops_answers: bool) {
    let localstripe =
        Process::spawn(Command::new(tool("venv/bin/python")).args(["-c", LOCALSTRIPE]));
    let address = localstripe.listening("localstripe").await;
    let answered = Arc::new(Mutex::new(BTreeSet::new()));
    let proxy = Server::start(move |request: Request| {
        // The first answer to every change is lost. A repeated create has the same input.
        let is_first =
            answered.lock().unwrap().insert((request.path.clone(), request.input.clone()));
        async move {
            let reply = bridge(address, &request).await;
            (!(drops_answers && request.is_post && is_first)).then_some(reply)
        }
    });
    let world = World::with(&provider("stripe", &format!("http://{}", proxy.address), KEY)).await;
    let gateway = &world.gateway;
    let hook = json!({"url": format!("{}/providers/main/webhooks", gateway.url()), "secret": crate::harness::SIGNING_SECRET});
    Call::new("POST", address, "/_config/webhooks/payonce").json(hook).await.expect(200);

    let pay = |order, token, capture| {
        let fields = json!({"paymentMethodToken": token, "capture": capture});
        gateway.checkout(&new_key(), order_with(order, fields)).settled()
    };
    let act = async |payment: &Answer, action, body| {
        let call = gateway.post(&format!("{}/{action}", path(payment))).key(&new_key());
        call.json(body).settled().await.expect(200)
    };
    failure(pay("a", "pm_card_chargeCustomerFail", "automatic").await, "provider", "declined");
    let paid = pay("a", "pm_card_visa", "automatic").await.expect(200);
    for _ in 0..2 {
        act(&paid, "refunds", json!({"amount": 3000})).await;
    }
    act(&pay("b", "pm_card_visa", "manual").await.expect(200), "capture", json!({"amount": 5000}))
        .await;
    act(&pay("c", "pm_card_visa", "manual").await.expect(200), "void", json!({})).await;

    let intents = Call::new("GET", address, "/v1/payment_intents?limit=100").bearer(KEY).await;
    let mut ledger: Vec<_> = (intents["data"].as_array().unwrap().iter())
        .filter(|it| it["status"] != "requires_confirmation")
        .map(|it| {
            json!([
                it["metadata"]["order_id"],
                it["status"],
                it["latest_charge"]["amount_refunded"]
            ])
            .to_string()
        })
        .collect();
    ledger.sort();
    let expected = [
        r#"["a","canceled",0]"#,
        r#"["a","succeeded",6000]"#,
        r#"["b","succeeded",14900]"#,
        r#"["c","canceled",0]"#,
    ];
    assert_eq!(ledger, expected);
    let prompts = "order_journal where cause = 'prompt'";
    crate::harness::until("its signed webhook is taken", async || {
        world.database.count(prompts).await > 0
    })
    .await;
}

#[tokio::test]
#[ignore = "needs localstripe"]
async fn localstripe_agrees() {
    pay_through_localstripe(false).await;
}

#[tokio::test]
#[ignore = "needs localstripe"]
async fn localstripe_is_charged_once_when_answers_are_dropped() {
    pay_through_localstripe(true).await;
}

#[tokio::test]
#[ignore = "needs Stripe's SDK and TypeScript"]
async fn every_request_fits_the_types_in_stripes_sdk() {
    let rig = Rig::start(Kind::Stripe).await;
    rig.fail_once("authorize", Fault::ActThenDrop).await;
    let saved = json!({"customerId": "cus_1", "offSession": true, "description": "A mug", "capture": "manual"});
    let held = rig.checkout("a", saved).await.expect(200);
    rig.act(&held, "capture", json!({"amount": 5000})).await.expect(200);
    rig.fail_once("refund", Fault::ActThenDrop).await;
    rig.act(&held, "refunds", json!({"amount": 1000})).await.expect(200);
    rig.dispute(&held, 100).await;
    rig.notify(&held).await;
    rig.gateway().reaches(&path(&held), "disputedAmount", 100).await;
    rig.fail_once("authorize", Fault::Refuse).await;
    let in_a_browser =
        json!({"paymentMethodToken": "ctoken_1", "returnUrl": "https://shop.example/"});
    rig.checkout("b", in_a_browser).await.expect(402);
    rig.transactions(-1, 1).await;

    let mut source = String::from("import Stripe from 'stripe';\n");
    let mut types = BTreeSet::new();
    for (operation, request) in rig.fake().state().requests.iter().flatten() {
        let name = match (*operation, request.segments()[0]) {
            ("prepare", _) => "PaymentIntentCreate",
            ("authorize", _) => "PaymentIntentConfirm",
            ("capture", _) => "PaymentIntentCapture",
            ("void", _) => "PaymentIntentCancel",
            ("refund", _) => "RefundCreate",
            ("transactions", _) => "BalanceTransactionList",
            (_, "refunds") => "RefundList",
            (_, "disputes") => "DisputeList",
            _ => "PaymentIntentRetrieve",
        };
        let version = request.header("stripe-version").unwrap();
        source += &format!("({}) satisfies Stripe.{name}Params;\n", parameters(request));
        source += &format!("new Stripe('', {{apiVersion: '{version}'}});\n");
        types.insert(name);
    }
    assert_eq!(types.len(), 9, "{types:?}");
    // This shows that the check can fail.
    source += "// @ts-expect-error\n({amount: 1, currency: 'usd', amuont: 1}) satisfies Stripe.PaymentIntentCreateParams;\n";

    let file =
        tempfile::Builder::new().prefix("requests").suffix(".ts").tempfile_in(tool("")).unwrap();
    std::fs::write(&file, &source).unwrap();
    let mut tsc = Command::new(tool("node_modules/.bin/tsc"));
    tsc.args(["--ignoreConfig", "--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext"]);
    let checked = Process::run(tsc.arg(file.path())).await;
    assert!(checked.status.success(), "{checked:?}\n{source}");
}

/// The object that the SDK would turn into this form.
fn parameters(request: &Request) -> Value {
    let mut object = json!({});
    for (name, text) in request.form() {
        let value = serde_json::from_str(&text).unwrap_or(Value::String(text));
        match name.trim_end_matches(']').split_once('[') {
            Some((list, "0")) => object[list] = json!([value]),
            Some((map, key)) => object[map][key] = value,
            None => object[name] = value,
        }
    }
    object
}
