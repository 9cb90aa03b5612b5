//! What a simple payment takes on disk, with its indexes and its event, and what a prune leaves.

use anyhow::ensure;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::books;
use crate::stage::{Bench, Stage};
use crate::turn::Contender;

const TABLES: &str = "select relname::text, pg_table_size(relid), pg_indexes_size(relid)
    from pg_stat_user_tables order by relname";
/// Only a day that has ended can be settled, and only settled orders are pruned.
const MAKE_OLD: &str = "update order_journal set at = at - interval '3 days'";
/// A prune frees pages for new rows and does not shrink the files. The tables that it fills are
/// measured as it leaves them.
const DROP_FREE_PAGES: &str = "vacuum full order_journal, payment_attempts, settlement_lines";

/// A name, and the bytes of its rows and of its indexes.
type Table = (String, i64, i64);

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    println!("\n| Bytes a payment | Server | Table | Rows | Indexes | Both |");
    println!("|---|---|---|--:|--:|--:|");
    for who in bench.options.gateways() {
        let stage = bench.stage().await?;
        stage.configure("books.daily = false")?;
        let gateway = stage.gateway(who).await?;
        let empty = tables(&stage).await?;
        let mut paid = 0;
        while paid < bench.options.orders {
            stage.checkout_rate(&gateway)?;
            stage.await_rest().await?;
            paid = stage.ledger().await?.charged_orders;
        }
        drop(gateway);
        print_growth(&format!("stored | {who}"), &empty, &tables(&stage).await?, paid);

        if who == Contender::Payonce {
            let seconds = prune(&stage, paid).await?;
            print_growth(&format!("pruned | {who}"), &empty, &tables(&stage).await?, paid);
            println!("\nPruning {paid} orders took {seconds:.1} s.");
        }
    }
    Ok(())
}

/// Returns the seconds that `payonce prune` took.
async fn prune(stage: &Stage<'_>, orders: u64) -> anyhow::Result<f64> {
    let run = |arguments: &[&str]| {
        let mut command = stage.rig.payonce.command(arguments);
        books::time(command.arg("--config").arg(stage.rig.config_file()))
    };
    stage.database.batch_execute(MAKE_OLD).await?;
    run(&["settle", "--without-fees"])?;
    let soon = TimeZone::UTC.to_datetime(Timestamp::now()).date().saturating_add(2.days());
    let (seconds, _, printed) = run(&["prune", "--before", &soon.to_string()])?;
    ensure!(printed.contains(&format!("pruned {orders} orders")), "of {orders} orders:\n{printed}");
    stage.database.batch_execute(DROP_FREE_PAGES).await?;
    Ok(seconds)
}

async fn tables(stage: &Stage<'_>) -> anyhow::Result<Vec<Table>> {
    let rows = stage.database.query(TABLES, &[]).await?;
    Ok(rows.iter().map(|row| (row.get(0), row.get(1), row.get(2))).collect())
}

/// Leaves out the tables that take less than a byte a payment.
fn print_growth(first_cells: &str, before: &[Table], after: &[Table], payments: u64) {
    let print = |name: &str, rows: i64, indexes: i64| {
        let [rows, indexes, both] = [rows, indexes, rows + indexes].map(|it| it / payments as i64);
        if both > 0 {
            println!("| {first_cells} | {name} | {rows} | {indexes} | {both} |");
        }
    };
    let (mut all_rows, mut all_indexes) = (0, 0);
    for (before, after) in before.iter().zip(after) {
        let (rows, indexes) = (after.1 - before.1, after.2 - before.2);
        print(&after.0, rows, indexes);
        (all_rows, all_indexes) = (all_rows + rows, all_indexes + indexes);
    }
    print("all", all_rows, all_indexes);
}
