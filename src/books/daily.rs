//! Settles and reconciles each merchant's day once it is over. Every process tries, and the
//! database remembers what is done.

use std::collections::HashMap;
use std::sync::Arc;

use actix::Arbiter;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use tokio_util::sync::CancellationToken;

use super::calendar::Period;
use super::differences::Reconciler;
use super::progress::Progress;
use super::session::Session;
use super::settlement::Settler;
use super::{Books, digest};

/// After a long pause, catch up this many days at a time, so that a failure loses only those.
const DAYS_AT_ONCE: i32 = 7;
/// Each try to close a day that awaits fees fetches the provider's lists again.
const WAIT_FOR_FEES: SignedDuration = SignedDuration::from_hours(3);

/// When to try again, for each merchant with a day that awaits fees.
type NextTries = HashMap<String, Timestamp>;

/// Runs on its own thread, so that reading a long list delays no checkout.
pub fn start(books: &Arc<Books>, stopping: &CancellationToken) {
    if !books.config.books.daily {
        return;
    }
    let (books, stopping) = (books.clone(), stopping.clone());
    Arbiter::builder().name(|_, _| "books".into()).build().spawn_fn(|| {
        actix::spawn(async move { stopping.run_until_cancelled(run_when_due(&books)).await });
    });
}

async fn run_when_due(books: &Books) {
    let mut next_tries = NextTries::new();
    loop {
        tokio::time::sleep(books.config.books.check_every).await;
        match Session::try_begin(books, &Progress::in_log()).await {
            Ok(Some(session)) => reconcile_and_settle(&session, &mut next_tries).await,
            Ok(None) => {}
            Err(error) => tracing::warn!("the books could not be opened: {error:#}"),
        }
    }
}

async fn reconcile_and_settle(session: &Session<'_>, next_tries: &mut NextTries) {
    for (merchant, config) in &session.books.config.merchants {
        let zone = &config.timezone;
        let day = session.last_listed_day(zone);
        if let Err(error) = reconcile_through(session, merchant, zone, day).await {
            tracing::warn!(merchant, "reconciliation will be tried again: {error:#}");
        }
        if next_tries.get(merchant).is_some_and(|at| session.started < *at) {
            continue;
        }
        let settler = Settler { session, merchant, zone, asks_providers: true };
        match settler.close_through(day).await {
            Ok(true) => {}
            Ok(false) => _ = next_tries.insert(merchant.clone(), session.started + WAIT_FOR_FEES),
            Err(error) => tracing::warn!(merchant, "settlement will be tried again: {error:#}"),
        }
    }
}

/// Progress is stored for each provider, so one that fails holds up no other.
async fn reconcile_through(
    session: &Session<'_>,
    merchant: &str,
    zone: &TimeZone,
    day: Date,
) -> anyhow::Result<()> {
    // Record the starting day first, so that tomorrow's run does not skip it if today's all fail.
    let day_before = day.yesterday()?;
    session.execute(sql!("books/begin_reconciling"), &[&merchant, &day_before]).await?;

    for row in session.query(sql!("books/providers_due"), &[&merchant, &day]).await? {
        let (name, done): (&str, Date) = (row.get(0), row.get(1));
        // A process that has this provider configured will reconcile it.
        let Some(provider) = session.books.providers.get(name) else { continue };
        // Repeat the last reconciled day, in case the provider listed something late.
        let period = Period::new(done, day.min(done.saturating_add(DAYS_AT_ONCE.days())), zone)?;
        let Err(error) =
            reconcile_and_mark(&Reconciler { session, merchant, provider }, &period).await
        else {
            continue;
        };
        tracing::warn!(merchant, provider = name, "reconciliation will be tried again: {error:#}");
        if done < day_before {
            let id = digest(&format!("overdue {merchant} {name} {done}"));
            let cause = format!("{name} is not reconciled after {done}: {error:#}");
            session.execute(sql!("books/report_overdue"), &[&id, &merchant, &name, &cause]).await?;
        }
    }
    Ok(())
}

async fn reconcile_and_mark(reconciler: &Reconciler<'_>, period: &Period) -> anyhow::Result<()> {
    let (merchant, provider) = (reconciler.merchant, &*reconciler.provider.name);
    let (Period { from, to, .. }, mut differences) = (period, 0);
    let mut count = |_: &_| {
        differences += 1;
        Ok(())
    };
    reconciler.reconcile(period, &mut count).await?;
    reconciler.session.execute(sql!("books/mark_reconciled"), &[&merchant, &provider, to]).await?;
    tracing::info!(merchant, provider, %from, %to, differences, "reconciled");
    Ok(())
}
