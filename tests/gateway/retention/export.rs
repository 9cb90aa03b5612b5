use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::*;
use crate::harness::payments::each;

fn exporting(world: &World) -> (Command, PathBuf) {
    let (mut prune, file) = (prune_command(world), world.database.scratch.path().join("old.jsonl"));
    prune.arg("--out").arg(&file);
    (prune, file)
}

fn lines(file: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(file).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn order_ids(file: &Path) -> BTreeSet<String> {
    lines(file).iter().map(|line| line["orderId"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn a_line_has_all_that_could_be_read_of_its_order() {
    let world = world("").await;
    let gateway = &world.gateway;
    gateway.checkout("declined", card("rich", "tok_declined")).await.expect(402);
    let rich = order_with("rich", json!({"metadata": {"note": "두\n줄"}, "customerId": "kim"}));
    let payment = path_of(&gateway.checkout("paid", rich).await.expect(200));
    refund(gateway, &payment, "part", json!({"amount": 900, "reason": "torn"})).await.expect(200);
    cancel(gateway, "rich").json(json!({"reason": "moved"})).settled().await.expect(200);
    leave_notes(&world, "rich", "noted").await;
    pay(gateway, "damaged").await;
    close_day(&world, DAY).await;
    let shown = timeline(gateway, "rich").await.expect(200);
    // More than the timeline shows on one page.
    let rows = "insert into skipped_events (merchant, order_key, version, sequence, endpoint, operator, note)
        select 'shop', 'rich', 0, 1, 'hook', 'ann', '' from generate_series(1, 1000);
        update order_journal set events = '\\x01ff' where order_key = 'damaged' and events is not null";
    world.database.execute(rows).await;

    let (prune, file) = exporting(&world);
    assert_eq!(run(&prune, 0).await.stdout, "pruned 1 order\nkept 1 order: unreadable\n");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let [mut line] = lines(&file).try_into().unwrap();
    line["timeline"].as_array_mut().unwrap().drain(..1000);
    for (field, value) in shown.json.as_object().unwrap() {
        assert!(
            field == "metadataText" || line[field] == *value,
            "{field}: {line} against {shown:?}"
        );
    }
    assert_eq!(each(&line["movements"], "type"), ["CAPTURE", "REFUND", "REFUND"]);
    assert_eq!(each(&line["movements"], "amount"), [AMOUNT, 900, AMOUNT - 900]);
    assert_eq!(each(&line["differences"], "note"), ["noted"]);
}

#[tokio::test]
async fn a_killed_prune_has_exported_all_that_it_deleted_and_a_rerun_does_the_rest() {
    let world = world("").await;
    let paid = pay_many(&world.gateway, "order", 520).await;
    close_day(&world, DAY).await;
    let (prune, file) = exporting(&world);
    let gate = Gate::before(&world, "insert on prunings", "exists (select from prunings)").await;
    let mut killed = Process::spawn(&prune);
    gate.is_reached().await;
    killed.kill();
    assert_eq!(world.database.count("pruned_orders").await, 250);
    assert_eq!(order_ids(&file).len(), 500);
    let earlier = std::fs::read_to_string(&file).unwrap();
    gate.open().await;

    run(&prune, 0).await;
    assert!(std::fs::read_to_string(&file).unwrap().starts_with(&earlier));
    assert_eq!(order_ids(&file), paid.iter().map(|it| it.string("orderId").into()).collect());
    assert_eq!(world.database.count("pruned_orders").await, 520);
    for table in ["order_journal", "payment_attempts", "settlement_lines"] {
        assert_eq!(world.database.count(table).await, 0, "{table}");
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_written_stops_the_prune_and_spoils_no_later_run() {
    let world = world("").await;
    pay_many(&world.gateway, "order", 20).await;
    close_day(&world, DAY).await;
    let (prune, file) = exporting(&world);
    let folder = world.database.scratch.path();
    for unfit in [folder, &folder.join("none/old.jsonl")] {
        let ran = run(prune_command(&world).arg("--out").arg(unfit), 2).await;
        assert!(ran.stderr.contains("cannot write"), "{ran:?}");
    }
    let mut short_of_space = Command::new("sh");
    short_of_space.args(["-c", r#"trap '' XFSZ; ulimit -f 9; exec "$@""#, "sh"]);
    let ran = run(short_of_space.arg(prune.get_program()).args(prune.get_args()), 2).await;
    assert!(ran.stderr.contains("cannot write"), "{ran:?}");
    assert!(file.metadata().unwrap().len() > 0);
    assert_eq!(world.database.count("pruned_orders").await, 0);

    assert_eq!(run(&prune, 0).await.stdout, "pruned 20 orders\n");
    assert_eq!(order_ids(&file).len(), 20);
}
