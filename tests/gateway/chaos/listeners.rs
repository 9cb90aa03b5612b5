//! The two ways in which a merchant hears of events: a webhook, and the feed.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::{Data, Json};
use payonce_testkit::fakes::server::Server;
use serde::Deserialize;
use tokio::time::sleep;
use uuid::Uuid;

use super::client::Client;
use crate::harness::{KEY, OTHER_KEY, until};

/// The ids of each order's events, as they came.
#[derive(Default)]
pub struct Heard {
    by_order: Mutex<HashMap<String, Vec<Uuid>>>,
    distinct: AtomicUsize,
    repeats: AtomicUsize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    id: Uuid,
    order_id: String,
}

impl Heard {
    pub fn count(&self) -> usize {
        self.distinct.load(Relaxed)
    }

    pub fn of(&self, order_id: &str) -> usize {
        self.by_order.lock().unwrap().get(order_id).map_or(0, Vec::len)
    }

    pub fn take(&self) -> HashMap<String, Vec<Uuid>> {
        std::mem::take(&mut self.by_order.lock().unwrap())
    }

    fn add(&self, event: Event, keep_repeats: bool) {
        let mut by_order = self.by_order.lock().unwrap();
        let ids = by_order.entry(event.order_id).or_default();
        let is_new = !ids.contains(&event.id);
        if is_new { &self.distinct } else { &self.repeats }.fetch_add(1, Relaxed);
        if is_new || keep_repeats {
            ids.push(event.id);
        }
    }
}

pub struct Receiver {
    pub address: SocketAddr,
    pub heard: Arc<Heard>,
    outage: Arc<Outage>,
    _server: Server,
}

#[derive(Default)]
struct Outage {
    is_on: AtomicBool,
    refused: AtomicU64,
}

impl Receiver {
    pub fn start() -> Self {
        let (heard, outage) = (Arc::<Heard>::default(), Arc::<Outage>::default());
        let server = Server::spawn(Data::new((heard.clone(), outage.clone())), receive);
        Self { address: server.address, heard, outage, _server: server }
    }

    /// Returns how many deliveries it refused, which is at least one.
    pub async fn refuse_for(&self, time: Duration) -> u64 {
        self.outage.refused.store(0, Relaxed);
        self.outage.is_on.store(true, Relaxed);
        until("a webhook is refused", async || self.outage.refused.load(Relaxed) > 0).await;
        sleep(time).await;
        self.outage.is_on.store(false, Relaxed);
        self.outage.refused.load(Relaxed)
    }

    pub fn repeats(&self) -> usize {
        self.heard.repeats.load(Relaxed)
    }
}

async fn receive(state: Data<(Arc<Heard>, Arc<Outage>)>, event: Json<Event>) -> HttpResponse {
    let (heard, outage) = state.get_ref();
    if outage.is_on.load(Relaxed) {
        outage.refused.fetch_add(1, Relaxed);
        return HttpResponse::ServiceUnavailable().finish();
    }
    heard.add(event.0, false);
    HttpResponse::Ok().finish()
}

#[derive(Default)]
pub struct Feed {
    pub heard: Heard,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    items: Vec<Event>,
    next_cursor: String,
}

impl Feed {
    /// Keeps reading the newest events of both feeds, since that is where a cursor could skip a
    /// slow commit.
    pub async fn follow<Never>(&self, client: &Client) -> Never {
        let mut feeds = [KEY, OTHER_KEY].map(|key| (key, String::new()));
        loop {
            for (key, cursor) in &mut feeds {
                let query = serde_urlencoded::to_string([("limit", "1000"), ("after", cursor)]);
                let path = format!("/events?{}", query.unwrap());
                let answer = client.send("GET", &path, |call| call.bearer(key)).await;
                if let Some(answer) = answer.filter(|it| ![408, 429, 503].contains(&it.status)) {
                    let page: Page = serde_json::from_slice(&answer.expect(200).bytes).unwrap();
                    page.items.into_iter().for_each(|event| self.heard.add(event, true));
                    *cursor = page.next_cursor;
                }
            }
            sleep(Duration::from_millis(50)).await;
        }
    }
}
