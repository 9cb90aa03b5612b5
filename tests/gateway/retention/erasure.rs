use super::*;
use crate::events::receiver::Receiver;
use crate::harness::payments::void;

/// In every text that must go.
const SECRET: &str = "hushhush";
/// Its key is in lower case.
const UPPER_CASE_ID: &str = "01940C5E-7C3A-4B1E-9F2D-3C4B5A697887";

fn personal(id: &str, customer: &str, more: Value) -> Value {
    let mut body = order_with(id, more);
    body["metadata"] = json!({"email": format!("{SECRET}@example.com")});
    body["description"] = format!("for {SECRET}").into();
    body["customerId"] = customer.into();
    body["returnUrl"] = format!("https://shop.example/{SECRET}").into();
    body
}

async fn assert_forgotten(world: &World) {
    let contents = world.database.contents().await;
    for secret in [SECRET.into(), hex::encode(SECRET)] {
        assert_eq!(contents.lines().find(|row| row.contains(&secret)), None);
    }
}

#[tokio::test]
async fn an_erasure_leaves_nothing_in_any_table_answer_or_event() {
    let receiver = Receiver::start();
    receiver.answer(|_| Some(500));
    let mut world = world(&receiver.config()).await;
    let id = UPPER_CASE_ID;
    let body =
        |token| personal(id, SECRET, json!({"capture": "manual", "paymentMethodToken": token}));
    let declined = world.gateway.checkout("declined", body("tok_declined")).await.expect(402);
    let challenged = world.gateway.checkout("challenged", body("tok_3ds")).await.expect(202);
    void(&world.gateway, &path_of(&challenged)).settled().await.expect(200);
    let payment = path_of(&world.gateway.checkout("held", body("tok_ok")).await.expect(200));
    let refund_body = json!({"amount": 100, "reason": SECRET, "metadata": {"iban": SECRET}});
    let replays = |gateway: &Gateway| {
        [
            gateway.checkout("declined", body("tok_declined")),
            gateway.checkout("held", body("tok_ok")),
            capture(gateway, &payment, "capture", json!({})),
            refund(gateway, &payment, "refund", refund_body.clone()),
            cancel(gateway, id).json(json!({"reason": SECRET})),
        ]
    };
    let other = world.another_gateway().await;
    let mut first_answers = Vec::new();
    for call in replays(&other) {
        first_answers.push(call.settled().await);
    }
    let refund_path = format!("/refunds/{}", first_answers[3].string("refundId"));
    let everything = |gateway: &Gateway| {
        let order = format!("/orders/{id}");
        let reads = [&*payment, &path_of(&declined), &refund_path, &order, "/payments", "/events"];
        let reads = reads.map(|path| gateway.get(path));
        Call::all(replays(gateway).into_iter().chain(reads).chain([timeline(gateway, id)]))
    };
    leave_notes(&world, id, SECRET).await;
    until("the feed is whole", async || other.get("/events").await.text().contains("compensated"))
        .await;
    let before = everything(&other).await;
    before.iter().for_each(|answer| assert!(answer.text().contains(SECRET), "{answer:?}"));

    let erased = erase(&world.gateway, &id.to_lowercase()).await.expect(200);
    let after = everything(&other).await;
    for (before, after) in before.iter().zip(&after) {
        assert!(after.status == before.status && !after.text().contains(SECRET), "{after:?}");
        assert_eq!(
            (&after["amount"], &after["paymentId"]),
            (&before["amount"], &before["paymentId"])
        );
    }
    assert_eq!(erased.bytes, other.get(&format!("/orders/{id}")).await.bytes);
    assert_forgotten(&world).await;

    // A try that was on its way may be the erased event's last.
    let tries = receiver.tries().len();
    until("it is tried again", async || receiver.tries().len() > tries + 1).await;
    receiver.answer(|_| Some(204));
    let feed = other.get("/events").await["items"].as_array().unwrap().clone();
    receiver.takes(id, feed.len()).await;
    assert_eq!(receiver.taken()[id], feed);

    world.gateway.restart().await;
    for (again, after) in everything(&world.gateway).await.iter().zip(&after) {
        assert_eq!(again.text(), after.text());
    }
    assert_eq!(erase(&world.gateway, id).await.bytes, erased.bytes);
    world.sandbox.assert_money(id, AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn only_its_merchant_erases_an_order_and_only_at_rest() {
    let world = world("").await;
    let gateway = &world.gateway;
    let secret = put(gateway, "open").await.expect(200).string("clientSecret").to_owned();
    gateway
        .checkout("held", personal("held", "kim", json!({"capture": "manual"})))
        .await
        .expect(200);
    leave_notes(&world, "held", "noted").await;

    erase(gateway, "open").bearer(&secret).await.expect_problem(403, "forbidden");
    erase(gateway, "open").bearer(OTHER_KEY).await.expect_problem(404, "not_found");
    erase(gateway, "open").json(json!({"all": true})).await.expect_problem(400, "invalid_request");
    erase(gateway, "none").await.expect_problem(404, "not_found");
    erase(gateway, "held").await.expect_problem(409, "invalid_state");
    let untouched = timeline(gateway, "held").await.text();
    assert!(untouched.contains(SECRET) && untouched.contains("noted"), "{untouched}");
}

#[tokio::test]
async fn the_command_erases_one_customer_of_one_merchant_and_names_what_is_left() {
    let world = world("").await;
    let gateway = &world.gateway;
    // More than a page of them. The API reads an integer as its digits.
    let terms = json!({"amount": 1, "currency": "KRW", "customerId": 42, "description": "first"});
    let put = |n| gateway.call("PUT", &format!("/orders/put-{n}")).json(terms.clone()).settled();
    stream::iter(0..510).map(put).buffered(32).for_each(async |it| drop(it.expect(200))).await;
    let checkout = |id, customer, more| gateway.checkout(id, personal(id, customer, more));
    checkout("paid", "42", json!({})).await.expect(200);
    let held = path_of(&checkout("held", "42", json!({"capture": "manual"})).await);
    let spared =
        [checkout("lee", "43", json!({})), checkout("paid", "42", json!({})).bearer(OTHER_KEY)];
    let answers = Call::all(spared.clone()).await;

    let erase = command(&world, "erase --merchant shop --customer 42");
    let printed = run(&erase, 1).await.stdout;
    assert_eq!(printed, "erased 511 orders\nnot erased: order held is not at rest\n");
    assert!(!checkout("paid", "42", json!({})).await.expect(200).text().contains(SECRET));
    capture(gateway, &held, "capture", json!({})).await.expect(200);
    assert_eq!(run(&erase, 0).await.stdout, "erased 1 order\n");

    assert_eq!(world.database.count("order_journal where details is not null").await, 2);
    for (again, first) in Call::all(spared).await.iter().zip(answers) {
        assert_eq!(again.text(), first.expect(200).text());
    }
}

#[tokio::test]
async fn a_killed_erasure_loses_no_note_even_of_a_merchant_that_has_left() {
    let mut world = world("").await;
    world.gateway.checkout("paid", personal("paid", "kim", json!({}))).await.expect(200);
    leave_notes(&world, "paid", SECRET).await;
    world.gateway.kill();
    let file = &world.gateway.config_file;
    let mut config: toml::Table = std::fs::read_to_string(file).unwrap().parse().unwrap();
    config["merchants"].as_table_mut().unwrap().remove("shop").unwrap();
    std::fs::write(file, config.to_string()).unwrap();

    let erase = command(&world, "erase --merchant shop --customer kim");
    let gate = Gate::before(&world, "update on skipped_events", "true").await;
    let mut killed = Process::spawn(&erase);
    gate.is_reached().await;
    killed.kill();
    gate.open().await;

    assert_eq!(run(&erase, 0).await.stdout, "erased 1 order\n");
    assert_forgotten(&world).await;
}

#[tokio::test]
async fn bad_arguments_are_named_and_change_nothing() {
    let world = world("").await;
    put(&world.gateway, "open").await.expect(200);
    for (line, complaint) in [
        ("erase --merchant shpo --customer kim", "expected one of: other, shop"),
        ("erase --merchant shop --customer kim\t", "control characters"),
        ("erase --merchant shop --customer=", "1 to 255 bytes"),
        ("erase --merchant shop", "--customer"),
        ("prune", "--before"),
        ("prune --before yesterday", "expected a day"),
        ("prune --before 2026-02-30", "expected a day"),
        ("prune --before 2926-03-01", "more than a week ahead"),
    ] {
        let ran = run(&command(&world, line), 2).await;
        assert!(ran.stderr.contains(complaint), "{line}: {ran:?}");
    }
    world.gateway.get("/orders/open").await.expect(200);
}

#[tokio::test]
async fn a_repeated_put_brings_nothing_back_to_a_paid_or_cancelled_order() {
    let world = world("").await;
    let gateway = &world.gateway;
    let terms = json!({"amount": AMOUNT, "currency": "KRW", "customerId": "kim"});
    let put = |id: &str| gateway.call("PUT", &format!("/orders/{id}")).json(terms.clone());
    put("agreed").await.expect(200);
    for id in ["agreed", "only-paid"] {
        gateway.checkout(id, order_with(id, json!({"customerId": "kim"}))).await.expect(200);
        erase(gateway, id).await.expect(200);
        assert_eq!(put(id).await.expect(200)["customerId"], Value::Null);
    }
    put("cancelled").await.expect(200);
    cancel(gateway, "cancelled").await.expect(200);
    erase(gateway, "cancelled").await.expect(200);
    put("cancelled").await.expect(200);
    assert_eq!(world.database.count("order_journal where details is not null").await, 0);
}
