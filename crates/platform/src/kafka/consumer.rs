//! Works through a topic of step calls or results. An offset is stored only after its record has
//! had its effect, or stands in the dead-letter topic.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use payonce_core::Note;
use rdkafka::Message;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::message::BorrowedMessage;
use serde::Deserialize;

use super::{Broker, Unhandled};

const RECORDS_AT_ONCE: usize = 256;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The same as a request's limit. A dead letter is cut to this size, so that the broker accepts it.
const RECORD_LIMIT: usize = 64 << 10;

pub async fn run(
    broker: &Broker,
    records: &StreamConsumer,
    handle: impl AsyncFn(&[u8]) -> Result<(), Unhandled>,
) {
    let mut batches = records.stream().ready_chunks(RECORDS_AT_ONCE);
    while let Some(batch) = batches.next().await {
        // Handle different steps concurrently, and each step's records in order.
        let mut steps: HashMap<_, Vec<_>> = HashMap::new();
        for received in &batch {
            match received {
                Ok(record) => steps.entry(step_of(record)).or_default().push(record),
                Err(error) => tracing::warn!(%error, "cannot read from Kafka"),
            }
        }
        let in_turn = async |records: Vec<&BorrowedMessage<'_>>| {
            for record in records {
                while let Err(cause) = handle_or_dead_letter(broker, record, &handle).await {
                    tracing::warn!(topic = record.topic(), %cause, "a record has to wait");
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        };
        join_all(steps.into_values().map(in_turn)).await;
        for record in batch.iter().flatten() {
            // This fails for a partition that has moved, whose new owner reads the record again.
            let _ = records.store_offset_from_message(record);
        }
    }
}

fn step_of(record: &BorrowedMessage) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct About {
        step_id: String,
    }
    serde_json::from_slice(record.payload()?).ok().map(|about: About| about.step_id)
}

async fn handle_or_dead_letter(
    broker: &Broker,
    record: &BorrowedMessage<'_>,
    handle: &impl AsyncFn(&[u8]) -> Result<(), Unhandled>,
) -> Result<(), Note> {
    let payload = record.payload().unwrap_or_default();
    let cause = match handle(payload).await {
        Ok(()) => return Ok(()),
        Err(Unhandled::ForNow(cause)) => return Err(Note::new(cause)),
        Err(Unhandled::ForGood(cause)) => Note::new(cause),
    };
    let source = format!("{}/{}/{}", record.topic(), record.partition(), record.offset());
    let [key, payload] = [record.key().unwrap_or_default(), payload]
        .map(|bytes| bytes.get(..RECORD_LIMIT).unwrap_or(bytes));
    let headers = [("error", cause.as_str()), ("source", &source)];
    broker.publish(&broker.config.dead_letter_topic, key, payload, &headers).await?;
    tracing::warn!(source, %cause, "a record went to the dead-letter topic");
    Ok(())
}
