//! Batches whatever is already waiting. A lone request leaves at once.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::BATCHES_AT_ONCE;
use super::connections::TIMEOUT;
use crate::error::Error;

/// Larger batches save little, and leave the gateway idle while the database works through them.
const FULL_BATCH: usize = 96;
/// Used only to catch up with a long queue, such as a distant database causes.
const LARGEST_BATCH: usize = 512;
/// One batch costs less than two halves. So the next batch waits until it is full, or until the
/// one before has ended or run this long.
const OVERLAP_AFTER: Duration = Duration::from_millis(10);

/// Its queue is bounded by its callers: the active orders and the open HTTP requests.
pub struct Batcher<Q, A>(mpsc::UnboundedSender<Job<Q, A>>);

/// Dropping one tells its caller that the database is unavailable.
pub struct Job<Q, A> {
    pub request: Q,
    submitted: Instant,
    reply: oneshot::Sender<Result<A, Error>>,
}

impl<Q: Send + 'static, A: Send + 'static> Batcher<Q, A> {
    pub fn start<S, F>(shared: Arc<S>, run: fn(Arc<S>, Vec<Job<Q, A>>) -> F) -> Self
    where
        S: Send + Sync + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        let (sender, mut queue) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut running = JoinSet::new();
            let mut batch = Vec::new();
            while !batch.is_empty() || queue.recv_many(&mut batch, 1).await > 0 {
                let size = (queue.len() / 4).clamp(FULL_BATCH, LARGEST_BATCH);
                batch.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(size - batch.len()));
                drop_overdue(&mut batch);
                if !batch.is_empty() {
                    running.spawn(run(shared.clone(), std::mem::take(&mut batch)));
                }
                let mut overlap = pin!(sleep(OVERLAP_AFTER));
                while !running.is_empty() && batch.len() < FULL_BATCH {
                    let room = FULL_BATCH - batch.len();
                    tokio::select! {
                        _ = running.join_next() => {}
                        1.. = queue.recv_many(&mut batch, room) => {}
                        () = &mut overlap => break,
                    }
                }
                if running.len() >= BATCHES_AT_ONCE {
                    running.join_next().await;
                }
            }
        });
        Self(sender)
    }

    pub fn submit(&self, request: Q) -> impl Future<Output = Result<A, Error>> + use<Q, A> {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(Job { request, submitted: Instant::now(), reply });
        async { answer.await.unwrap_or(Err(Error::DatabaseUnavailable)) }
    }
}

impl<Q, A> Job<Q, A> {
    pub fn finish(self, result: Result<A, Error>) {
        // The caller may have gone.
        let _ = self.reply.send(result);
    }
}

/// Refuses the requests that have waited for `TIMEOUT`, since their callers have given up.
pub fn drop_overdue<Q, A>(batch: &mut Vec<Job<Q, A>>) {
    let now = Instant::now();
    batch.retain(|job| now < job.submitted + TIMEOUT);
}
