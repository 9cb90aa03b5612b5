//! What load balancers, caches and slow clients meet, on both listeners.

use std::net::SocketAddr;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};

use crate::harness::payments::*;
use crate::harness::*;

#[tokio::test]
async fn health_checks_answer_head() {
    let World { gateway, database, .. } = &World::start().await;
    let head = |address, path| Call::new("HEAD", address, path);
    for address in [gateway.address, gateway.admin_address] {
        head(address, "/healthz").await.expect(200);
        head(address, "/readyz").await.expect(200);
    }
    database.set_read_only(true).await;
    head(gateway.address, "/readyz").await.expect(503);
}

#[tokio::test]
async fn no_answer_of_the_api_may_be_stored() {
    let World { gateway, .. } = &World::start().await;
    let payment = pay(gateway, "o").await;
    for (call, status) in [
        (gateway.checkout("new", order("new")), 200),
        (gateway.checkout("o", order("o")), 200),
        (gateway.checkout("another", order("o")), 409),
        (gateway.get(&payment), 200),
        (gateway.get(&payment).header("origin", "https://shop.example"), 200),
        (gateway.get(&payment).without("authorization"), 401),
        (gateway.get("/events"), 200),
        (gateway.get("/readyz"), 200),
        (gateway.get("/nowhere"), 404),
        (gateway.call("DELETE", &payment), 405),
        (gateway.admin("GET", "/admin/payments"), 200),
        (gateway.admin("GET", "/admin/payments").without("authorization"), 401),
        (gateway.admin("GET", "/metrics"), 200),
    ] {
        let answer = call.await.expect(status);
        assert_eq!(answer.header("cache-control"), Some("no-store"), "{answer:?}");
    }
    assert_eq!(gateway.get("/payonce.js").await.header("cache-control"), Some("max-age=300"));
}

#[tokio::test]
async fn a_full_database_is_not_ready_until_it_has_room_again() {
    let World { gateway, sandbox, database, .. } = &World::start().await;
    // As on a real disk, a little still fits into the pages that the table has.
    let fill = "
        create function refuse() returns trigger language plpgsql as $$ begin
            if (select count(*) > 10 or bool_or(order_key = 'o') from added) then
                raise disk_full using message = 'No space left on device';
            end if;
            return null;
        end $$;
        create trigger full_disk after insert on order_journal referencing new table as added
            execute function refuse()";
    database.execute(fill).await;
    gateway.checkout("k", order("o")).await.expect_problem(503, "database_unavailable");
    gateway.get("/readyz").await.expect_problem(503, "database_unavailable");
    pay(gateway, "small").await;
    gateway.admin("GET", "/readyz").await.expect_problem(503, "database_unavailable");
    gateway.get("/healthz").await.expect(200);

    database.execute("drop trigger full_disk on order_journal").await;
    until("it is ready", async || gateway.get("/readyz").await.status == 200).await;
    assert_eq!(database.count("order_journal where order_key <> 'small'").await, 0);
    gateway.checkout("k", order("o")).await.expect(200);
    sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_client_that_stops_reading_is_disconnected() {
    let World { gateway, .. } = &World::start().await;
    let clients = [
        ask_and_never_read(gateway.address, "/docs/swagger-ui-bundle.js", 20).await,
        ask_and_never_read(gateway.admin_address, "/console/view.js", 1500).await,
    ];
    for client in clients {
        until("the connection is reset", async || client.take_error().unwrap().is_some()).await;
    }
    pay(gateway, "o").await;
}

/// Asks often enough that the answers overflow what the kernel buffers.
async fn ask_and_never_read(server: SocketAddr, path: &str, times: usize) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut client = socket.connect(server).await.unwrap();
    let requests = format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n").repeat(times);
    client.write_all(requests.as_bytes()).await.unwrap();
    client
}
