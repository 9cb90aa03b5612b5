//! The benchmark's job on Restate: a virtual object for each order, with one durable provider call.
//! Restate itself answers a repeated `Idempotency-Key`.

use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use restate_sdk::hyper::HyperEndpoint;
use restate_sdk::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

struct Order {
    client: reqwest::Client,
    payments: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Checkout {
    amount: u64,
    currency: String,
    payment_method_token: String,
}

#[object]
impl Order {
    #[handler]
    async fn checkout(
        &self,
        mut ctx: ObjectContext<'_>,
        Json(checkout): Json<Checkout>,
    ) -> Result<Json<Value>, HandlerError> {
        if ctx.get::<String>("paid").await?.is_some() {
            return Err(TerminalError::new_with_code(409, "order_already_paid").into());
        }
        let payment = ctx.rand_uuid().to_string();
        let request = self.client.post(&self.payments).json(&json!({
            "reference": payment, "orderId": ctx.key(), "amount": checkout.amount,
            "currency": checkout.currency, "paymentMethodToken": checkout.payment_method_token,
            "capture": true,
        }));
        let charge = || async move { Ok(Json(request.send().await?.json::<Value>().await?)) };
        let Json(charged) = ctx.run(charge).await?;
        ctx.set("paid", payment.clone());
        Ok(Json(json!({
            "paymentId": payment, "orderId": ctx.key(), "status": charged["status"],
            "amount": charged["amount"], "currency": charged["currency"], "pgPaymentId": charged["id"],
        })))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = std::env::args().nth(1).ok_or("usage: restate-peer PROVIDER_URL")?;
    let order = Order { client: reqwest::Client::new(), payments: format!("{provider}/payments") };
    let endpoint = HyperEndpoint::new(Endpoint::builder().bind(order).build());
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("restate-peer listening on http://{}", listener.local_addr()?);
    loop {
        let (socket, _) = listener.accept().await?;
        // With Nagle's algorithm, each step of an invocation would wait for an acknowledgement.
        socket.set_nodelay(true)?;
        let mut server = http2::Builder::new(TokioExecutor::new());
        server.max_concurrent_streams(None);
        tokio::spawn(server.serve_connection(TokioIo::new(socket), endpoint.clone()));
    }
}
