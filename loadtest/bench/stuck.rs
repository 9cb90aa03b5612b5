//! What sagas that are stuck on a dead service cost other merchants, and how they drain.

use std::net::TcpListener;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use actix_web::web::{self, Bytes, Data};
use actix_web::{App, HttpResponse, HttpServer};
use anyhow::ensure;
use futures_util::{StreamExt, TryStreamExt};
use payonce_testkit::rig::Server;

use crate::stage::{Bench, Stage};
use crate::{median, turn};

const SAGAS: usize = 10_000;
const CLICKS_AT_ONCE: usize = 128;
/// Back-off has then reached about half a minute, a tenth of its maximum.
const OUTAGE_BEFORE_MEASURING: Duration = Duration::from_secs(30);

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    let stage = bench.stage().await?;
    let service = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    stage.configure(&format!(
        "[merchants.stuck]\nsecret_keys = ['{{secret}}-stuck']\nproviders = ['main']\n\
         [[merchants.stuck.steps]]\nname = 'dead'\nphase = 'after_capture'\nattempts = 1\n\
         url = 'http://{service}'\nsecret = 'whsec_{{secret}}'\n"
    ))?;
    let (gateway, key) = (stage.rig.gateway().await?, stage.rig.key("stuck"));
    let before = rates(&stage, &gateway)?;

    // A second process takes the clicks, so that they need not each wait 10 s for their 202.
    let short_wait = [("PAYONCE_SERVER__WAIT".into(), "250ms".into())];
    let second = stage.rig.payonce.gateway(&stage.rig.config_file(), &short_wait).await?;
    let clicks = futures_util::stream::iter(0..SAGAS).map(|_| turn::pay(&second.url, &key));
    clicks.buffer_unordered(CLICKS_AT_ONCE).try_collect::<Vec<_>>().await?;
    tokio::time::sleep(OUTAGE_BEFORE_MEASURING).await;
    drop(second);
    let sql = "select count(*) from payment_attempts where due_at is not null and saga_state = 'COMPENSATING'";
    let stuck = stage.count(sql).await?;
    ensure!(stuck == SAGAS as i64, "{stuck} sagas are stuck, not {SAGAS}");
    let during = rates(&stage, &gateway)?;

    let (calls, returned) = (Data::new(Mutex::new(Vec::<Instant>::new())), Instant::now());
    let shared = calls.clone();
    let app = move || App::new().app_data(shared.clone()).default_service(web::to(undo));
    let service = HttpServer::new(app).workers(1).disable_signals().bind(service)?.run();
    actix_web::rt::spawn(service);
    stage.await_rest().await?;
    let drained = returned.elapsed();
    let after = rates(&stage, &gateway)?;

    let calls = calls.lock().map(|calls| calls.clone()).unwrap_or_default();
    let seconds = calls.chunk_by(|a, b| (*a - returned).as_secs() == (*b - returned).as_secs());
    let busiest = seconds.map(<[_]>::len).max().unwrap_or_default();
    ensure!(calls.len() == SAGAS, "the service had {} calls, not {SAGAS}", calls.len());
    eprintln!("  before {before:.0?}, during {during:.0?}, after {after:.0?}");
    let (alone, beside) = (median(before.into_iter().chain(after)), median(during.into_iter()));
    println!(
        "\nNew orders a second: {alone:.0} alone, {beside:.0} beside {SAGAS} stuck sagas ({:+.1}%).\n\
         They drained in {drained:.0?}, with {busiest} calls in the busiest second.",
        100.0 * (beside / alone - 1.0)
    );
    Ok(())
}

fn rates(stage: &Stage, gateway: &Server) -> anyhow::Result<Vec<f64>> {
    (0..stage.bench.options.rounds).map(|_| stage.checkout_rate(gateway)).collect()
}

async fn undo(calls: Data<Mutex<Vec<Instant>>>, _: Bytes) -> HttpResponse {
    calls.lock().iter_mut().for_each(|calls| calls.push(Instant::now()));
    HttpResponse::Ok().finish()
}
