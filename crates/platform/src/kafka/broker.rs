use std::sync::Arc;
use std::time::Duration;

use actix::Arbiter;
use anyhow::anyhow;
use payonce_core::Note;
use rdkafka::ClientConfig;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Unhandled, consumer};
use crate::config::KafkaConfig;

#[derive(Clone)]
pub struct Broker {
    pub(super) config: Arc<KafkaConfig>,
    producer: FutureProducer,
}

impl Broker {
    /// Connects in the background, so a broker that is down does not keep us from starting.
    pub fn connect(config: &KafkaConfig) -> anyhow::Result<Self> {
        let producer = client(config)
            .set("acks", "all")
            // The publisher has the record in PostgreSQL, and retries from there.
            .set("message.timeout.ms", "10000")
            // Java's partitioner, so that a key gets the same partition from either client.
            .set("partitioner", "murmur2_random")
            .create()
            .map_err(refused)?;
        Ok(Self { config: Arc::new(config.clone()), producer })
    }

    pub fn reply_topic(&self) -> &str {
        &self.config.reply_topic
    }

    /// Resolves once the in-sync replicas have the record. After an error they may have it too.
    pub async fn publish(
        &self,
        topic: &str,
        key: &[u8],
        payload: &[u8],
        headers: &[(&str, &str)],
    ) -> Result<(), Note> {
        let headers = headers.iter().fold(OwnedHeaders::new(), |all, &(key, value)| {
            all.insert(Header { key, value: Some(value) })
        });
        let record = FutureRecord::to(topic).key(key).payload(payload).headers(headers);
        let sent = self.producer.send(record, Duration::ZERO).await;
        sent.map(drop).map_err(|(error, _)| Note::new(error.to_string()))
    }

    /// Hands each record to `handle` at least once, until `stop`. The receiver then resolves.
    pub fn consume(
        &self,
        topic: &str,
        stop: CancellationToken,
        handle: impl AsyncFn(&[u8]) -> Result<(), Unhandled> + Send + 'static,
    ) -> anyhow::Result<oneshot::Receiver<()>> {
        let records: StreamConsumer = client(&self.config)
            .set("group.id", &self.config.group)
            .set("auto.offset.reset", "earliest")
            .set("enable.auto.offset.store", "false")
            .set("auto.commit.interval.ms", "1000")
            // How long a killed process keeps its partitions.
            .set("session.timeout.ms", "10000")
            .set("allow.auto.create.topics", "true")
            .set("topic.metadata.refresh.interval.ms", "10000")
            .set("queued.max.messages.kbytes", "8192")
            .create()
            .map_err(refused)?;
        records.subscribe(&[topic]).map_err(refused)?;

        let (broker, (running, ended)) = (self.clone(), oneshot::channel());
        // Closing a consumer blocks, so it has a thread to itself.
        Arbiter::builder().name(|_, _| "kafka".into()).build().spawn_fn(move || {
            actix::spawn(async move {
                stop.run_until_cancelled(consumer::run(&broker, &records, handle)).await;
                drop(records);
                drop(running);
            });
        });
        Ok(ended)
    }
}

fn client(config: &KafkaConfig) -> ClientConfig {
    let protocol = match (config.sasl.is_some(), config.tls) {
        (false, false) => "plaintext",
        (false, true) => "ssl",
        (true, false) => "sasl_plaintext",
        (true, true) => "sasl_ssl",
    };
    let mut client = ClientConfig::new();
    client
        .set("bootstrap.servers", config.brokers.join(","))
        .set("client.id", "payonce")
        .set("reconnect.backoff.max.ms", "2000")
        .set("security.protocol", protocol);
    if let Some(file) = &config.ca_file {
        client.set("ssl.ca.location", file.to_string_lossy());
    }
    if let Some(sasl) = &config.sasl {
        client
            .set("sasl.mechanism", sasl.mechanism.to_string())
            .set("sasl.username", &sasl.username)
            .set("sasl.password", sasl.password.current());
    }
    client
}

fn refused(error: KafkaError) -> anyhow::Error {
    match error {
        // Its own message quotes the value, which may be the password.
        KafkaError::ClientConfig(_, _, key, _) => anyhow!("kafka: the value for {key} is refused"),
        other => anyhow!("kafka: {other}"),
    }
}
