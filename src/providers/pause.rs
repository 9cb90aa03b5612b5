//! An operator's pause. PostgreSQL holds it, and each process keeps a copy for the hot path.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Provider, Providers};
use crate::error::Error;
use crate::store::Store;

const REFRESH_EVERY: Duration = Duration::from_millis(250);

pub async fn set(store: &Store, provider: &Provider, paused: bool) -> Result<(), Error> {
    store.query(sql!("providers/set_paused"), &[&&*provider.name, &paused]).await?;
    provider.set_paused(paused, Instant::now());
    tracing::info!(provider = &*provider.name, paused, "an operator set a provider's pause");
    Ok(())
}

pub async fn keep_refreshing(store: Arc<Store>, providers: Arc<Providers>) {
    loop {
        tokio::time::sleep(REFRESH_EVERY).await;
        // On an error, which the store logs, the last known state stays.
        let _ = refresh(&store, &providers).await;
    }
}

pub async fn refresh(store: &Store, providers: &Providers) -> Result<(), Error> {
    let asked_at = Instant::now();
    let rows = store.query(sql!("providers/paused"), &[]).await?;
    for (name, provider) in providers {
        provider.set_paused(rows.iter().any(|row| row.get::<_, &str>(0) == name), asked_at);
    }
    Ok(())
}
