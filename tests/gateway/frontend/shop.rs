//! A merchant's checkout page, on an origin of its own, open in a browser.

use std::net::SocketAddr;

use actix_web::web::{Data, Html};
use payonce_testkit::fakes::server::Server;
use serde_json::{Value, json};

use super::client_secret;
use crate::browser::Browser;
use crate::harness::{Proxy, World, until};

/// Needs escaping in a path.
pub const ORDER: &str = "주문 #1/a";

pub struct Shop {
    pub browser: Browser,
    pub world: World,
    /// Between the browser and the gateway.
    pub network: Proxy,
    pub address: SocketAddr,
    _server: Server,
}

impl Shop {
    pub async fn open() -> Self {
        Self::open_with("", json!({})).await
    }

    pub async fn open_with(config: &str, terms: Value) -> Self {
        let server = Server::spawn(Data::new(()), async || Html::new(include_str!("shop.html")));
        let address = server.address;

        let origins = format!("merchants.shop.allowed_origins = ['http://{address}']");
        let world = World::setup().config(&origins).config(config).start().await;
        let network = Proxy::to(world.gateway.address).await;
        let shop =
            Self { browser: Browser::start().await, world, network, address, _server: server };
        shop.visit(&client_secret(&shop.world.gateway, ORDER, terms).await).await;
        shop.browser.find(".resume").await;
        shop
    }

    pub async fn visit(&self, secret: &str) {
        let gateway = format!("http://{}", self.network.address);
        let query = [("gateway", &*gateway), ("orderId", ORDER), ("clientSecret", secret)];
        let query = serde_urlencoded::to_string(query).unwrap();
        self.browser.open(&format!("http://{}/?{query}", self.address)).await;
    }

    pub async fn pay(&self, token: &str) {
        self.browser.fill(".ready #token", token).await;
        self.browser.click("#pay").await;
    }

    /// Pays, and leaves the provider's answer hanging until the sandbox is released.
    pub async fn pay_and_hang(&self) {
        self.world.sandbox.fail_once("authorize", "act_then_hang").await;
        self.pay("tok_ok").await;
        self.world.sandbox.holds(1).await;
    }

    /// Waits for this many outcomes of `pay`.
    pub async fn outcomes(&self, count: usize) -> Vec<String> {
        until("every click has ended", async || self.browser.count(".pay").await >= count).await;
        let texts = "return [...document.querySelectorAll('.pay')].map(it => it.textContent)";
        serde_json::from_value(self.browser.run(texts, &[]).await).unwrap()
    }

    /// Asserts that the order was charged once, and returns the text that the page should show.
    pub async fn charge(&self, authorizations: u64) -> String {
        self.world.sandbox.assert_charged_once(ORDER).await;
        let line = self.world.sandbox.ledger(ORDER).await;
        assert_eq!(u64::from(line.calls.authorize), authorizations, "{line:#?}");
        format!("CAPTURED {}", line.payments.last().unwrap().reference)
    }
}
