//! The handle for all inputs to orders. It answers from memory, or else asks the order's actor.

use std::sync::Arc;
use std::time::{Duration, Instant};

use payonce_core::driver::{Answered, LONGEST_QUEUE_TIME, Recalled, Snapshot};
use payonce_core::{Awaited, Checkout, Input, Order, OrderId, RetryPolicy};
use payonce_platform::config::Config;
use payonce_platform::traces::Trace;
use tokio::time::{timeout, timeout_at};

use super::order::{OrderActor, Origin, Request};
use super::read_before_claim::ReadBeforeClaim;
use super::registry::Registry;
use super::reply::Reply;
use super::shards::Shards;
use crate::error::Error;
use crate::merchants::Merchant;
use crate::store::{OrderRef, Store};

/// How long a click watches for the commit of another click on its order.
const WATCH_TIMEOUT: Duration = Duration::from_millis(100);
/// How long a click on an order that was paid a while ago waits to learn whether it was cancelled.
const PAID_RECHECK_TIMEOUT: Duration = Duration::from_millis(500);
/// A request fails once this many actors have panicked while they held it.
const MAX_DELIVERIES: usize = 3;

pub struct Orders {
    pub shards: Shards,
    pub policy: RetryPolicy,
    pub(super) store: Arc<Store>,
    pub(super) wait: Duration,
    pub(super) registry: Registry,
    pub(super) read_before_claim: ReadBeforeClaim,
}

impl Orders {
    pub fn new(config: &Config, store: Arc<Store>) -> Result<Arc<Self>, Error> {
        let retry = &config.retry;
        let orders = Arc::new(Self {
            shards: Shards::start(config.actors.shards, store.clone())?,
            policy: RetryPolicy {
                first_delay: retry.first_delay,
                max_delay: retry.max_delay,
                review_after: retry.review_after,
            },
            store,
            wait: config.server.wait,
            registry: Registry::new(config.server.max_active_orders, config.merchants.len()),
            read_before_claim: ReadBeforeClaim::default(),
        });
        tokio::spawn(orders.clone().forget_erased_orders());
        Ok(orders)
    }

    /// Sends `input` to the order's actor, and waits for the outcome or until `server.wait` ends.
    /// The actor goes on with the work even if this future is dropped.
    pub async fn submit(
        self: &Arc<Self>,
        merchant: &Arc<Merchant>,
        id: &OrderId,
        input: Input,
    ) -> Result<Answered, Error> {
        let at = OrderRef { merchant: merchant.name.clone(), key: id.key() };
        let recalled = match &input {
            Input::Checkout(checkout) => {
                if self.read_before_claim.pays_off() && !self.registry.knows(&at) {
                    self.read_into_cache(&at, id).await?;
                }
                self.recall(&at, checkout).await
            }
            _ => Recalled::Nothing,
        };
        match recalled {
            Recalled::Answer(answer) => Ok(answer.inspect(tag_trace)?),
            Recalled::WasPaid(rejection) => {
                match timeout(PAID_RECHECK_TIMEOUT, self.ask(merchant, &at, id, input)).await {
                    Ok(current) if !current.as_ref().is_err_and(Error::is_temporary) => current,
                    _ => Err(rejection.into()),
                }
            }
            Recalled::Nothing => self.ask(merchant, &at, id, input).await,
        }
    }

    /// How many orders have an actor.
    pub fn active(&self) -> usize {
        self.registry.capacity.active()
    }

    /// Erasures are rare, so each simply empties the cache.
    async fn forget_erased_orders(self: Arc<Self>) {
        loop {
            self.store.presence.next_erasure().await;
            self.registry.empty_cache();
        }
    }

    async fn read_into_cache(&self, at: &OrderRef, id: &OrderId) -> Result<(), Error> {
        let confirmed_at = Instant::now();
        let order = Arc::new(self.store.order(&at.merchant, id).await?);
        self.read_before_claim.note(order.exists());
        self.registry.offer(at, Snapshot { order, confirmed_at });
        Ok(())
    }

    /// While one click is being paid, its next commit usually answers the other clicks. So they
    /// wait briefly for that commit on their own threads, which saves the actor a message each.
    async fn recall(&self, at: &OrderRef, checkout: &Checkout) -> Recalled {
        let (presence, mut until) = (&self.store.presence, None);
        presence.catch_up().await;
        loop {
            let (snapshot, has_actor, next_snapshot) = self.registry.snapshot(at);
            let recalled = snapshot
                .filter(|it| it.confirmed_at >= presence.heard().last_erasure)
                .map_or(Recalled::Nothing, |it| it.recall(checkout, has_actor, Instant::now()));
            let (Recalled::Nothing, Some(next)) = (&recalled, next_snapshot) else {
                return recalled;
            };
            let until = until.get_or_insert_with(|| Instant::now() + WATCH_TIMEOUT.min(self.wait));
            if timeout_at((*until).into(), next).await.is_err() {
                return Recalled::Nothing;
            }
        }
    }

    async fn ask(
        self: &Arc<Self>,
        merchant: &Arc<Merchant>,
        at: &OrderRef,
        id: &OrderId,
        input: Input,
    ) -> Result<Answered, Error> {
        let input = Arc::new(input);
        // If the actor panics, send the input again. No input can move money twice.
        for _ in 0..MAX_DELIVERIES {
            let (reply, answer) = Reply::new();
            let origin = Origin { reply: Some(reply), trace: Trace::current() };
            let request = Request { input: input.clone(), origin, arrived: Instant::now() };
            self.registry.deliver(at, merchant, request, &self.shards, |shard, cached| {
                let guess = cached.unwrap_or_else(|| Arc::new(Order::new(id.clone())));
                OrderActor::spawn(self.clone(), shard, merchant.clone(), at.clone(), guess)
            })?;
            match timeout(self.wait + LONGEST_QUEUE_TIME, answer).await {
                Ok(Ok(answer)) => return answer,
                Ok(Err(_)) => {}
                Err(_) => return Err(Error::DatabaseUnavailable),
            }
        }
        Err(Error::Internal)
    }
}

fn tag_trace(Answered { awaited, order, .. }: &Answered) {
    if let Awaited::Checkout(payment) = awaited
        && let Some(attempt) = order.attempt(*payment)
    {
        Trace::current().tag(attempt);
    }
}
