//! Batches whatever is already waiting. There is no timer, which would tax a lone request.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Semaphore, mpsc, oneshot};

use super::BATCHES_AT_ONCE;
use super::connections::{Connections, TIMEOUT};
use crate::domain::Rejection;

const BATCH_MAX: usize = 512;

/// Its queue is bounded by its callers: the active orders and the open HTTP requests.
pub struct Batcher<Q, A>(mpsc::UnboundedSender<Job<Q, A>>);

pub struct Job<Q, A> {
    pub request: Q,
    submitted: Instant,
    reply: oneshot::Sender<Result<A, Rejection>>,
}

impl<Q: Send + 'static, A: Send + 'static> Batcher<Q, A> {
    pub fn start<F>(
        connections: Arc<Connections>,
        run: fn(Arc<Connections>, Vec<Job<Q, A>>) -> F,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (sender, mut queue) = mpsc::unbounded_channel();
        let lanes = Arc::new(Semaphore::new(BATCHES_AT_ONCE));
        tokio::spawn(async move {
            while let Ok(lane) = lanes.clone().acquire_owned().await {
                let mut batch = Vec::new();
                if queue.recv_many(&mut batch, BATCH_MAX).await == 0 {
                    break;
                }
                drop_overdue(&mut batch);
                if !batch.is_empty() {
                    let running = run(connections.clone(), batch);
                    tokio::spawn(async move {
                        running.await;
                        drop(lane);
                    });
                }
            }
        });
        Self(sender)
    }

    pub fn submit(&self, request: Q) -> impl Future<Output = Result<A, Rejection>> + use<Q, A> {
        let (reply, answer) = oneshot::channel();
        // A job that is dropped, here or later, closes its reply.
        let _ = self.0.send(Job { request, submitted: Instant::now(), reply });
        async { answer.await.unwrap_or(Err(Rejection::DatabaseUnavailable)) }
    }
}

impl<Q, A> Job<Q, A> {
    pub fn finish(self, result: Result<A, Rejection>) {
        // The caller may have gone.
        let _ = self.reply.send(result);
    }
}

/// A request that has waited this long is refused, rather than run after its caller has given up.
pub fn drop_overdue<Q, A>(batch: &mut Vec<Job<Q, A>>) {
    let now = Instant::now();
    batch.retain(|job| now < job.submitted + TIMEOUT);
}
