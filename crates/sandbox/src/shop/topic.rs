//! The points service over Kafka. A record's offset is stored only once its effect has committed and
//! its result is with the broker, so a crash repeats the call, and a repeat changes nothing.

use payonce_platform::config::KafkaConfig;
use payonce_platform::kafka::{Broker, Unhandled};
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Outcome, Service, Shop, StepCall};
use crate::ShopOptions;

#[derive(clap::Args)]
pub struct KafkaArgs {
    /// Also serve the shop's points over Kafka, through these brokers
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', requires = "database_url")]
    kafka_brokers: Vec<String>,
    /// The topic of the gateway's points step
    #[arg(long, default_value = "shop.points", requires = "kafka_brokers")]
    points_topic: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    #[serde(flatten)]
    call: StepCall,
    reply_to: String,
    reply_token: String,
}

impl KafkaArgs {
    /// Starts a consumer that runs in the background for as long as the process runs.
    pub async fn serve(self, shop: Option<&ShopOptions>) -> anyhow::Result<()> {
        let Some(shop) = shop.filter(|_| !self.kafka_brokers.is_empty()) else { return Ok(()) };
        let broker = Broker::connect(&KafkaConfig {
            brokers: self.kafka_brokers,
            group: "shop.points".into(),
            dead_letter_topic: "shop.dead-letters".into(),
            ..KafkaConfig::default()
        })?;
        let (shop, replies) = (Shop::open(shop).await?, broker.clone());
        let handle = async move |record: &[u8]| answer(&shop, &replies, record).await;
        broker.consume(&self.points_topic, CancellationToken::new(), handle).map(drop)
    }
}

async fn answer(shop: &Shop, broker: &Broker, record: &[u8]) -> Result<(), Unhandled> {
    let Record { call, reply_to, reply_token } =
        serde_json::from_slice(record).map_err(|error| Unhandled::ForGood(error.to_string()))?;
    let outcome = shop.handle(Service::Points, &call).await;
    let (result, code, message) = match outcome.map_err(for_now)? {
        Outcome::Done => ("done", None, None),
        Outcome::Refused { code, message } => ("refused", Some(code), Some(message)),
    };
    let (step, action) = (call.step_id.as_str(), call.action);
    let reply = json!({
        "eventId": format!("{step}_{action}"), "stepId": step, "action": action,
        "result": result, "code": code, "message": message, "replyToken": reply_token,
    });
    let reply = reply.to_string();
    broker.publish(&reply_to, step.as_bytes(), reply.as_bytes(), &[]).await.map_err(for_now)
}

fn for_now(cause: impl ToString) -> Unhandled {
    Unhandled::ForNow(cause.to_string())
}
