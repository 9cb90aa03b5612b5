//! Settles and reconciles each merchant's day once it is over. Every process tries, and the
//! database remembers what is done.

use std::sync::Arc;

use actix::Arbiter;
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::calendar::{Period, day_of};
use super::listing::LAG;
use super::progress::Progress;
use super::session::Session;
use super::settlement::Settler;
use super::sql;
use crate::gateway::Gateway;

/// After a long pause, so that a failure does not lose all that was caught up.
const DAYS_AT_ONCE: i32 = 7;

/// On a thread of its own, so that reading a long list delays no checkout.
pub fn start(gateway: &Arc<Gateway>) {
    if !gateway.config.books.daily {
        return;
    }
    let gateway = gateway.clone();
    Arbiter::new().spawn_fn(|| {
        actix::spawn(async move { gateway.stopping.run_until_cancelled(keep(&gateway)).await });
    });
}

async fn keep(gateway: &Gateway) {
    loop {
        tokio::time::sleep(gateway.config.books.check_every).await;
        match Session::try_begin(gateway, &Progress::in_log()).await {
            Ok(Some(session)) => do_what_is_due(&session).await,
            Ok(None) => {}
            Err(error) => tracing::warn!("the books could not be opened: {error:#}"),
        }
    }
}

async fn do_what_is_due(session: &Session<'_>) {
    for (merchant, config) in &session.gateway.config.merchants {
        let zone = &config.timezone;
        let day = day_of(session.started - LAG, zone).saturating_sub(1.day());
        if let Err(error) = reconcile_through(session, merchant, zone, day).await {
            tracing::warn!(merchant, "reconciliation will be tried again: {error:#}");
        }
        let settler = Settler { session, merchant, zone, asks_providers: true };
        if let Err(error) = settler.close_through(day).await {
            tracing::warn!(merchant, "settlement will be tried again: {error:#}");
        }
    }
}

async fn reconcile_through(
    session: &Session<'_>,
    merchant: &str,
    zone: &TimeZone,
    day: Date,
) -> anyhow::Result<()> {
    let done = match session.standing(merchant).await?.reconciled_through {
        Some(done) => done,
        None => {
            // Recorded first, so that this day is not skipped if it fails until tomorrow.
            let before = day.yesterday()?;
            session.execute(sql!("mark_reconciled"), &[&merchant, &before]).await?;
            before
        }
    };
    if done >= day {
        return Ok(());
    }
    // The last day again, for what its provider listed late.
    let (from, to) = (done, day.min(done.saturating_add(DAYS_AT_ONCE.days())));
    let mut differences = 0;
    let count = |_: &_| {
        differences += 1;
        Ok(())
    };
    session.reconcile(merchant, &Period::new(from, to, zone)?, count).await?;
    session.execute(sql!("mark_reconciled"), &[&merchant, &to]).await?;
    tracing::info!(merchant, %from, %to, differences, "reconciled");
    Ok(())
}
