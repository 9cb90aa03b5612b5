//! Settles and reconciles each merchant's day once it is over. Every process tries, and the
//! database remembers what is done.

use std::sync::Arc;

use actix::Arbiter;
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::calendar::Period;
use super::differences::Examiner;
use super::progress::Progress;
use super::session::Session;
use super::settlement::Settler;
use super::{digest, sql};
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
        let day = session.last_listed_day(zone);
        if let Err(error) = reconcile_through(session, merchant, zone, day).await {
            tracing::warn!(merchant, "reconciliation will be tried again: {error:#}");
        }
        let settler = Settler { session, merchant, zone, asks_providers: true };
        if let Err(error) = settler.close_through(day).await {
            tracing::warn!(merchant, "settlement will be tried again: {error:#}");
        }
    }
}

/// Each provider keeps its own place, so one that fails holds up no other.
async fn reconcile_through(
    session: &Session<'_>,
    merchant: &str,
    zone: &TimeZone,
    day: Date,
) -> anyhow::Result<()> {
    // Recorded first, so that this day is not skipped if it fails until tomorrow.
    let day_before = day.yesterday()?;
    session.execute(sql!("begin_reconciling"), &[&merchant, &day_before]).await?;

    for row in session.query(sql!("providers_due"), &[&merchant, &day]).await? {
        let (name, done): (&str, Date) = (row.get(0), row.get(1));
        // Its days wait for a process that has it.
        let Some(provider) = session.gateway.providers.get(name) else { continue };
        // The last day again, for what its provider listed late.
        let period = Period::new(done, day.min(done.saturating_add(DAYS_AT_ONCE.days())), zone)?;
        let Err(error) = advance(&Examiner { session, merchant, provider }, &period).await else {
            continue;
        };
        tracing::warn!(merchant, provider = name, "reconciliation will be tried again: {error:#}");
        if done < day_before {
            let id = digest(&format!("overdue {merchant} {name} {done}"));
            let cause = format!("{name} is not reconciled after {done}: {error:#}");
            session.execute(sql!("report_overdue"), &[&id, &merchant, &name, &cause]).await?;
        }
    }
    Ok(())
}

async fn advance(examiner: &Examiner<'_>, period: &Period) -> anyhow::Result<()> {
    let (merchant, provider) = (examiner.merchant, &*examiner.provider.name);
    let (Period { from, to, .. }, mut differences) = (period, 0);
    let mut count = |_: &_| {
        differences += 1;
        Ok(())
    };
    examiner.reconcile(period, &mut count).await?;
    examiner.session.execute(sql!("mark_reconciled"), &[&merchant, &provider, to]).await?;
    tracing::info!(merchant, provider, %from, %to, differences, "reconciled");
    Ok(())
}
