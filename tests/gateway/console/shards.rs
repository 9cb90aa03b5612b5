use serde_json::{Value, json};

use super::{during_a_storm, more_is_paid};
use crate::harness::{Process, World, order, payonce, until};

#[tokio::test]
async fn the_count_changes_under_a_storm_with_no_failed_request() {
    let World { gateway, sandbox, database: _database, .. } = &World::start().await;
    let retries = during_a_storm(gateway.address, sandbox, async {
        for count in [8, 1, 5, 2, 16, 1] {
            let answer = gateway.admin("PUT", "/admin/shards").json(json!({"count": count})).await;
            assert_eq!(answer.expect(200)["count"], count);
            more_is_paid(sandbox).await;
        }
    });
    assert_eq!(retries.await, [].into());
}

#[tokio::test]
async fn a_shard_that_is_taken_away_finishes_its_orders_first() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let resize = |count| gateway.admin("PUT", "/admin/shards").json(json!({"count": count}));
    let loads = async || {
        let answer = gateway.admin("GET", "/admin/shards").await;
        let load = |it: &Value| (it["accepting"] == true, it["actors"].as_u64().unwrap());
        answer["shards"].as_array().unwrap().iter().map(load).collect::<Vec<_>>()
    };
    resize(3).await.expect(200);
    sandbox.add_rule(json!({"on": "authorize", "fault": "hang"})).await;
    let clicks = ["a", "b", "c"].map(|id| gateway.checkout(id, order(id)).spawn());
    sandbox.holds(3).await;

    resize(1).await.expect(200);
    assert_eq!(loads().await, [(true, 1), (false, 1), (false, 1)]);
    sandbox.release().await;
    for click in clicks {
        click.await.unwrap().unwrap().expect(200);
    }
    until("only the first shard is left", async || loads().await == [(true, 0)]).await;
}

#[tokio::test]
async fn a_count_outside_the_range_changes_nothing() {
    let World { gateway, .. } = &World::start().await;
    for count in [json!(0), json!(257), json!(-1), json!(2.5), json!("4"), json!(null), json!(1e30)]
    {
        let answer = gateway.admin("PUT", "/admin/shards").json(json!({"count": count})).await;
        let refusal = answer.expect_problem(400, "invalid_request");
        assert!(refusal.string("detail").contains("count"), "{refusal:?}");
    }
    assert_eq!(gateway.admin("GET", "/admin/shards").await["count"], 2);
}

#[tokio::test]
async fn tune_measures_each_count_on_a_database_of_its_own() {
    let mut tune = payonce(&["tune", "--shards=3,1", "--rounds=3", "--orders=200"]);
    let tuned = Process::run(tune.env("PAYONCE_DATABASE__URL", "not a URL")).await;
    assert!(tuned.status.success(), "{tuned:?}");

    let (table, advice) = tuned.stdout.split_once("\n\n").unwrap();
    let rows: Vec<Vec<_>> =
        table.lines().skip(1).map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows.iter().map(|row| row[0]).collect::<Vec<_>>(), ["1", "3"]);
    assert!(rows.iter().all(|row| row[5].parse::<f64>().unwrap() > 0.0), "{table}");
    assert!(advice.contains("noise") || advice.contains("Recommended"), "{advice}");

    if cfg!(target_os = "linux") {
        assert!(advice.contains("the rate is limited by"), "{advice}");
        let percent = |cell: &str| cell.strip_suffix('%')?.parse::<u32>().ok();
        let shares = advice.lines().map(|row| row.split_whitespace().filter_map(percent).collect());
        let shares: Vec<Vec<u32>> = shares.filter(|row: &Vec<_>| row.len() == 8).collect();
        assert_eq!(shares.len(), 2, "{advice}");
        // Each part is found: the HTTP workers, the shards, PostgreSQL, the load and the provider.
        for part in [0, 1, 3, 4, 5] {
            assert!(shares.iter().any(|row| row[part] > 0), "{advice}");
        }
    }
}

#[tokio::test]
async fn tune_refuses_what_it_cannot_compare() {
    for (option, complaint) in
        [("--shards=0,2", "1..=256"), ("--shards=2,2", "two different"), ("--rounds=1", "3..=100")]
    {
        let refused = Process::run(&payonce(&["tune", option])).await;
        assert!(
            refused.status.code() == Some(2) && refused.stderr.contains(complaint),
            "{refused:?}"
        );
    }
}
