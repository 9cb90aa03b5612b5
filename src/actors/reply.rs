//! Carries an answer from a shard to the thread that asked.
//!
//! A busy tokio thread takes a wake-up from another thread only after every 30 of its own, so under
//! overload finished payments would wait behind new requests. Instead, one task on the asking thread
//! takes all the answers that have come, and wakes their requests from there.

use payonce_core::driver::Answered;
use tokio::sync::{mpsc, oneshot};

use crate::error::Error;

type Answer = Result<Answered, Error>;
type Delivery = (oneshot::Sender<Answer>, Answer);

thread_local! {
    static INBOX: mpsc::UnboundedSender<Delivery> = open_inbox();
}

pub struct Reply {
    inbox: mpsc::UnboundedSender<Delivery>,
    request: oneshot::Sender<Answer>,
}

impl Reply {
    pub fn new() -> (Self, oneshot::Receiver<Answer>) {
        let (request, answer) = oneshot::channel();
        (Self { inbox: INBOX.with(Clone::clone), request }, answer)
    }

    pub fn send(self, answer: Answer) {
        // The thread may have stopped.
        let _ = self.inbox.send((self.request, answer));
    }
}

fn open_inbox() -> mpsc::UnboundedSender<Delivery> {
    let (inbox, mut arrived) = mpsc::unbounded_channel::<Delivery>();
    tokio::spawn(async move {
        let mut answers = Vec::new();
        while arrived.recv_many(&mut answers, usize::MAX).await > 0 {
            for (request, answer) in answers.drain(..) {
                // The client may have gone.
                let _ = request.send(answer);
            }
        }
    });
    inbox
}
