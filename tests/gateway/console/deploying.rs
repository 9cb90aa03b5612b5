//! Two processes behind a load balancer, restarted one after the other.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use super::{during_a_storm, more_is_paid};
use crate::harness::{ADMIN_TOKEN, Call, Gateway, KEY, World, order};

const NEW_KEY: &str = "sk_test_shop_rotated_0123456789";
const NEW_TOKEN: &str = "admin_test_rotated_0123456789";

#[tokio::test]
async fn a_rolling_restart_under_a_storm_fails_no_payment() {
    let world = World::start().await;
    let mut fleet = Fleet::of(&world).await;
    during_a_storm(fleet.address, &world.sandbox, async {
        fleet.roll(&world).await;
        fleet.roll(&world).await;
    })
    .await;
    let summary = world.sandbox.summary().await;
    assert_eq!(u64::from(summary.calls.authorize), summary.charged_orders);
}

#[tokio::test]
async fn keys_and_tokens_in_files_are_rotated_without_downtime() {
    let world = World::start().await;
    let folder = world.database.scratch.path();
    let list = |keys: &[&str], tokens: &[&str]| {
        let [keys, tokens] = [keys, tokens].map(|secrets| {
            let file = |secret: &&str| {
                let name = blake3::hash(secret.as_bytes());
                std::fs::write(folder.join(name.to_string()), format!("{secret}\n")).unwrap();
                format!("{{ file = '{name}' }}")
            };
            secrets.iter().map(file).collect::<Vec<_>>().join(", ")
        });
        world.reconfigure(&format!(
            "merchants.shop.secret_keys = [{keys}]\nadmin.token = [{tokens}]"
        ));
    };
    let mut fleet = Fleet::of(&world).await;
    let paid = fleet.gateways[0].checkout("key-1", order("order-1")).await.expect(200);
    let replay = |gateway: &Gateway, key| gateway.checkout("key-1", order("order-1")).bearer(key);
    let shards = |gateway: &Gateway, token| gateway.admin("GET", "/admin/shards").bearer(token);

    // The storm uses the old key throughout.
    list(&[NEW_KEY, KEY], &[NEW_TOKEN, ADMIN_TOKEN]);
    during_a_storm(fleet.address, &world.sandbox, fleet.roll(&world)).await;
    for gateway in &fleet.gateways {
        for (key, token) in [(KEY, ADMIN_TOKEN), (NEW_KEY, NEW_TOKEN)] {
            assert_eq!(replay(gateway, key).await.bytes, paid.bytes);
            shards(gateway, token).await.expect(200);
        }
    }

    list(&[NEW_KEY], &[NEW_TOKEN]);
    let last = world.another_gateway().await;
    assert_eq!(replay(&last, NEW_KEY).await.bytes, paid.bytes);
    replay(&last, KEY).await.expect_problem(401, "unauthorized");
    shards(&last, NEW_TOKEN).await.expect(200);
    shards(&last, ADMIN_TOKEN).await.expect_problem(401, "unauthorized");
    world.sandbox.assert_charged_once("order-1").await;
}

#[tokio::test]
async fn a_client_secret_lasts_while_the_key_that_signed_it_is_listed() {
    let world = World::start().await;
    let terms = json!({"amount": 19_900, "currency": "KRW"});
    let put = world.gateway.call("PUT", "/orders/order-1").json(terms).await;
    let read = |gateway: &Gateway| -> Call {
        gateway.get("/orders/order-1").bearer(put.string("clientSecret"))
    };

    world.reconfigure(&format!("merchants.shop.secret_keys = ['{NEW_KEY}', '{KEY}']"));
    let both = world.another_gateway().await;
    read(&both).await.expect(200);
    world.reconfigure(&format!("merchants.shop.secret_keys = ['{NEW_KEY}']"));
    let new_only = world.another_gateway().await;
    read(&new_only).await.expect(401);
}

struct Fleet {
    /// The balancer's.
    address: SocketAddr,
    gateways: [Gateway; 2],
    in_service: Arc<Mutex<Vec<SocketAddr>>>,
}

impl Fleet {
    async fn of(world: &World) -> Self {
        let gateways = [world.another_gateway().await, world.another_gateway().await];
        let in_service = Arc::new(Mutex::new(gateways.iter().map(|it| it.address).collect()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(balance(listener, Arc::clone(&in_service)));
        Self { address, gateways, in_service }
    }

    async fn roll(&mut self, world: &World) {
        for gateway in &mut self.gateways {
            // Its open connections stay, and carry clicks into the drain.
            self.in_service.lock().unwrap().retain(|address| *address != gateway.address);
            let ended = gateway.terminate().await;
            assert!(
                ended.status.success() && !ended.stderr.contains("work in flight"),
                "{ended:?}"
            );
            gateway.restart().await;
            gateway.get("/readyz").await.expect(200);
            self.in_service.lock().unwrap().push(gateway.address);
            more_is_paid(&world.sandbox).await;
        }
    }
}

async fn balance(listener: TcpListener, in_service: Arc<Mutex<Vec<SocketAddr>>>) {
    for turn in 0.. {
        let (mut client, _) = listener.accept().await.unwrap();
        let servers = in_service.lock().unwrap().clone();
        tokio::spawn(async move {
            let mut server = TcpStream::connect(servers[turn % servers.len()]).await?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
