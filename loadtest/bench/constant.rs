//! actix-web answering constant bytes: the ceiling for replays, and a step service with no delay.

use actix_web::web::{self, Bytes};
use actix_web::{App, HttpResponse, HttpServer};

const PAYMENT: &str = r#"{"paymentId":"01940c5e-7c3a-7b1e-9f2d-3c4b5a697887","orderId":"6f1c2d3e-4a5b-4c6d-8e7f-90a1b2c3d4e5","status":"CAPTURED","sagaState":"COMPLETED","amount":19900,"currency":"KRW","capturedAmount":19900,"refundedAmount":0,"pgPaymentId":"pg_1","failure":null,"nextAction":null,"createdAt":"2027-01-02T03:04:05.678Z"}"#;
const REFUSAL: &str = r#"{"code":"too_few_points","message":"Too few points"}"#;

pub async fn serve() -> anyhow::Result<()> {
    // Taking the body keeps the connection open.
    let agree = async |_: Bytes| HttpResponse::Ok().content_type("application/json").body(PAYMENT);
    let refuse =
        async |_: Bytes| HttpResponse::Conflict().content_type("application/json").body(REFUSAL);
    let app =
        move || App::new().route("/refuse", web::post().to(refuse)).default_service(web::to(agree));
    let server = HttpServer::new(app).bind("127.0.0.1:0")?;
    println!("constant listening on http://{}", server.addrs()[0]);
    Ok(server.run().await?)
}
