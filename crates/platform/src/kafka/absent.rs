//! Stands in for `broker.rs` in a build without the `kafka` feature.

use std::convert::Infallible;

use payonce_core::Note;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Unhandled;
use crate::config::KafkaConfig;

#[derive(Clone)]
pub struct Broker(Infallible);

impl Broker {
    pub fn connect(_: &KafkaConfig) -> anyhow::Result<Self> {
        anyhow::bail!("kafka: this build has no Kafka support; build it with --features kafka")
    }

    pub fn reply_topic(&self) -> &str {
        match self.0 {}
    }

    pub async fn publish(
        &self,
        _topic: &str,
        _key: &[u8],
        _payload: &[u8],
        _headers: &[(&str, &str)],
    ) -> Result<(), Note> {
        match self.0 {}
    }

    pub fn consume(
        &self,
        _topic: &str,
        _stop: CancellationToken,
        _handle: impl AsyncFn(&[u8]) -> Result<(), Unhandled> + Send + 'static,
    ) -> anyhow::Result<oneshot::Receiver<()>> {
        match self.0 {}
    }
}
