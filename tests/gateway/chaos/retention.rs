//! Erases and prunes the orders whose buyers have left, round after round, beside the storm and its
//! faults. Those buyers come back meanwhile, and click with old keys and new.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use super::buyer::{self, Story};
use super::client::Client;
use super::faults::Havoc;
use super::listeners::Feed;
use super::operator::{Operator, past_day};
use super::personal::{ORDERS_PER_CUSTOMER, customer_of};
use super::{REPLAYS_AT_ONCE, Size};
use crate::harness::until;

const POLL: Duration = Duration::from_millis(100);
/// Enough to hold some paid orders.
const FEWEST_PER_ROUND: usize = 60;
/// Each waits a second for the other gateway to hear of it.
const ERASURES_AT_ONCE: usize = 256;
/// More than a gateway's clock can be behind ours.
const CLOCK_MARGIN: SignedDuration = SignedDuration::from_millis(100);
/// A prune keeps an order until its webhooks are delivered, which faults delay.
const PRUNES_PER_ROUND: usize = 30;

const CHANGED_SINCE: &str =
    "SELECT DISTINCT order_key FROM order_journal WHERE order_key = ANY($1) AND at >= $2";
const OLD_ORDERS: &str = "SELECT order_key, max(sequence) FROM order_journal GROUP BY order_key
    HAVING max(at) FILTER (WHERE cause <> 'erase') < $1";
/// Only a day that is over can be settled. The other half of the paid orders stay unsettled, and so
/// in the tables.
const BACKDATE: &str = "UPDATE order_journal SET at = $2
    WHERE order_key = ANY($1) AND hashtext(order_key) % 2 = 0 AND at > $2 AND at < $3
        AND (captured IS NOT NULL OR movements IS NOT NULL)";
const PRUNED_SALES: &str = "SELECT count(payment_id) FROM pruned_orders";
const ERASED: &str = "SELECT FROM order_journal WHERE order_key = ANY($1) AND cause = 'erase'";

/// The storm's orders, by number.
#[derive(Default)]
pub struct Stories {
    /// With when each began.
    pub playing: RefCell<BTreeMap<usize, Timestamp>>,
    pub ended: RefCell<BTreeMap<usize, Story>>,
}

pub struct Retention<'a> {
    pub size: Size,
    pub client: &'a Client,
    pub havoc: &'a Havoc<'a>,
    pub feed: &'a Feed,
    pub operator: &'a Operator,
    pub stories: &'a Stories,
    pub is_over: Cell<bool>,
}

impl Retention<'_> {
    /// Returns the stories that it took.
    pub async fn run(&self) -> Vec<Story> {
        let per_round = (self.size.orders / (self.size.prunes + 4)).max(FEWEST_PER_ROUND);
        let mut taken = Vec::new();
        for round in 0..self.size.prunes {
            let wanted = (per_round * (round + 1)).saturating_sub(taken.len());
            let customer = self.await_stories(wanted.max(FEWEST_PER_ROUND)).await;
            let mut stories = Vec::from_iter(self.stories.ended.take().into_values());
            let settled = async {
                let before = self.next_cut().await;
                self.settle(past_day(round), before).await;
                before
            };
            let (before, ()) = tokio::join!(settled, self.erase(&customer, &mut stories));
            // These may be pruned too, so no later round can erase them.
            stories.extend(self.stories.ended.take().into_values());
            self.await_feed(before).await;
            self.prune(before, &mut stories).await;
            taken.extend(stories);
        }
        self.is_over.set(true);
        taken
    }

    /// Until there are this many, with all of one customer's among them. Returns that customer.
    async fn await_stories(&self, count: usize) -> String {
        loop {
            sleep(POLL).await;
            let ended = self.stories.ended.borrow();
            let mut firsts = ended.keys().filter(|it| it.is_multiple_of(ORDERS_PER_CUSTOMER));
            let is_whole = |first: &&usize| {
                ended.range(**first..*first + ORDERS_PER_CUSTOMER).count() == ORDERS_PER_CUSTOMER
            };
            if let Some(first) = firsts.find(is_whole).filter(|_| ended.len() >= count) {
                return customer_of(*first);
            }
        }
    }

    /// The next whole second, once a prune up to it can take no order whose buyer still waits for an
    /// answer.
    async fn next_cut(&self) -> Timestamp {
        let cut = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
        loop {
            sleep(POLL).await;
            let (now, limit) = (Timestamp::now(), cut + CLOCK_MARGIN);
            let playing = self.stories.playing.borrow().clone();
            let early = playing.into_iter().filter(|(_, began)| *began < limit);
            let early: Vec<_> = early.map(|(number, _)| buyer::order_id(number)).collect();
            let changed = self.operator.query(CHANGED_SINCE, &[&early, &cut]).await;
            if now > limit && changed.len() == early.len() {
                return cut;
            }
        }
    }

    async fn settle(&self, day: Date, before: Timestamp) {
        let old = self.operator.query(OLD_ORDERS, &[&before]).await;
        let ids: Vec<&str> = old.iter().map(|row| row.get(0)).collect();
        let midnight = TimeZone::UTC.to_timestamp(day.into()).unwrap();
        self.operator.query(BACKDATE, &[&ids, &midnight, &before]).await;
        self.operator.run(&self.operator.settle(day)).await;
    }

    /// A prune waits for webhooks, but knows nothing of the feed's readers.
    async fn await_feed(&self, before: Timestamp) {
        for row in self.operator.query(OLD_ORDERS, &[&before]).await {
            let (id, events) = (row.get(0), row.get::<_, i32>(1) as usize);
            until("the feed is read", async || self.feed.heard.of(id) >= events).await;
        }
    }

    /// One customer with the command, and one in seven of the other orders through the API.
    async fn erase(&self, customer: &str, stories: &mut [Story]) {
        let (mut own, others): (Vec<_>, Vec<_>) = (stories.iter_mut())
            .filter(|story| !story.is_contested)
            .partition(|it| it.basket.is_none() && it.customer() == customer);
        let ids: Vec<_> = own.iter().map(|story| story.order_id.clone()).collect();
        // The command cannot find an order that was cancelled before its first checkout.
        own.iter_mut().for_each(|story| story.is_erased = story.has_a_payment());

        let by_command = async {
            let command = self.operator.erase(customer);
            let has_begun = async || !self.operator.query(ERASED, &[&ids]).await.is_empty();
            let was_killed = self.operator.run_or_kill(&command, has_begun).await;
            self.havoc.count("erase commands killed", was_killed.into());
            tokio::join!(self.operator.run(&command), self.come_back(own));
            self.havoc.count("erase commands", 1);
        };
        let by_request = stream::iter(others.into_iter().step_by(7))
            .for_each_concurrent(ERASURES_AT_ONCE, |story| buyer::erase(self.client, story));
        tokio::join!(by_command, by_request);
    }

    async fn prune(&self, before: Timestamp, stories: &mut [Story]) {
        let Self { operator, havoc, .. } = self;
        let command = operator.prune_before(before);
        let exported = || operator.export.metadata().map_or(0, |file| file.len());
        let sales = async || operator.query(PRUNED_SALES, &[]).await[0].get::<_, i64>(0);
        let (exported_before, sales_before) = (exported(), sales().await);
        let was_killed =
            operator.run_or_kill(&command, async || exported() > exported_before).await;
        havoc.count("prunes killed", was_killed.into());

        let to_the_end = async {
            for _ in 0..PRUNES_PER_ROUND {
                operator.run(&command).await;
                havoc.count("prunes", 1);
                if sales().await > sales_before {
                    return;
                }
            }
            panic!("no paid order is ever pruned");
        };
        // Some buyers race with the prune, and others come after it.
        tokio::join!(to_the_end, self.come_back(stories.iter_mut().step_by(5)));
        let returning = stories.iter_mut().filter(|it| it.number % 3 == 0 || !it.has_paid());
        self.come_back(returning).await;
    }

    async fn come_back(&self, stories: impl IntoIterator<Item = &mut Story>) {
        let come_back = |story| buyer::come_back(self.client, story);
        stream::iter(stories).for_each_concurrent(REPLAYS_AT_ONCE, come_back).await;
    }
}
