//! A prune beside live traffic.

use futures_util::future::join_all;

use super::*;

/// Two paid orders, one that was declined, and one that nothing will touch.
async fn old_orders(world: &World) -> String {
    let payment = pay(&world.gateway, "to-refund").await;
    pay(&world.gateway, "to-cancel").await;
    pay(&world.gateway, "idle").await;
    world.gateway.checkout("declined", card("to-pay", "tok_declined")).await.expect(402);
    close_day(world, DAY).await;
    payment
}

fn requests(gateway: &Gateway, payment: &str) -> [Call; 3] {
    [
        refund(gateway, payment, "refund", json!({})),
        cancel(gateway, "to-cancel"),
        gateway.checkout("again", order("to-pay")),
    ]
}

#[tokio::test]
async fn an_order_that_changes_after_it_was_judged_is_kept() {
    let world = world("").await;
    let payment = old_orders(&world).await;
    let gate = Gate::before(&world, "update on merchant_books", "true").await;
    let mut pruning = Process::spawn(&prune_command(&world));
    gate.is_reached().await;
    for request in requests(&world.gateway, &payment) {
        request.settled().await.expect(200);
    }
    gate.open().await;

    let printed = pruning.finished().await.stdout;
    assert_eq!(printed, "pruned 1 order\nkept 3 orders: in use during the prune\n");
    assert_eq!(world.gateway.get(&payment).await.expect(200)["status"], "REFUNDED");
    assert_eq!(world.gateway.get("/orders/to-pay").await["payments"].as_array().unwrap().len(), 2);
    world.sandbox.assert_money("to-cancel", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn a_request_that_meets_a_prune_in_progress_sees_the_pruned_order() {
    let world = world("").await;
    let payment = old_orders(&world).await;
    let gate = Gate::before(&world, "insert on prunings", "true").await;
    let mut pruning = Process::spawn(&prune_command(&world));
    gate.is_reached().await;
    let answers = join_all(requests(&world.gateway, &payment).map(Call::settled));
    let (answers, ()) = tokio::join!(answers, async {
        sessions_wait(&world, "wait_event = 'transactionid'").await;
        gate.open().await;
    });

    assert_eq!(pruning.finished().await.stdout, "pruned 4 orders\n");
    for (answer, status) in answers.into_iter().zip([410, 410, 200]) {
        answer.expect(status);
    }
    for id in ["to-refund", "to-cancel", "to-pay"] {
        world.sandbox.assert_charged_once(id).await;
    }
}

#[tokio::test]
async fn under_traffic_from_two_processes_money_moves_only_where_the_answer_says_so() {
    let world = world("").await;
    let gateways = [&world.gateway, &world.another_gateway().await];
    let paid = pay_many(gateways[0], "order", 300).await;
    close_day(&world, DAY).await;

    let gate = Gate::before(&world, "update on merchant_books", "true").await;
    let mut pruning = Process::spawn(&prune_command(&world));
    gate.is_reached().await;
    let race = async |(n, paid): (usize, &Answer)| {
        let (id, here, there) = (paid.string("orderId"), gateways[n % 2], gateways[1 - n % 2]);
        let undo =
            if n % 3 == 0 { cancel(here, id) } else { refund(here, &path_of(paid), id, json!({})) };
        let click = there.checkout(&format!("{id}-again"), order(id));
        let (undone, clicked) = tokio::join!(undo.settled(), click.settled());
        clicked.expect(409);
        assert!([200, 410].contains(&undone.status), "{undone:?}");
        world.sandbox.assert_money(id, AMOUNT, if undone.status == 200 { AMOUNT } else { 0 }).await;
        there.get(&path_of(paid)).await.expect(undone.status);
    };
    let traffic = stream::iter(paid.iter().enumerate()).for_each_concurrent(32, race);
    tokio::join!(traffic, gate.open());
    assert!(pruning.finished().await.status.success());
}
