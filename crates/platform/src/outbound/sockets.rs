//! Counts the sockets that calls have open, idle ones included, and keeps them within a budget.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use http::Uri;
use http::uri::Authority;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};

/// One host may hold this many sockets for each that is still free. With a budget of 800, a host
/// that hangs is refused at 700, which leaves 100 for the others.
const HELD_FOR_EACH_FREE: usize = 7;

static SOCKETS: LazyLock<Mutex<Sockets>> =
    LazyLock::new(|| Mutex::new(Sockets { budget: usize::MAX, open: 0, by_host: HashMap::new() }));

struct Sockets {
    budget: usize,
    open: usize,
    by_host: HashMap<Option<Authority>, usize>,
}

/// The right to have one socket open.
pub struct Permit(Option<Authority>);

#[derive(Debug, thiserror::Error)]
#[error("the sockets that the limit on open files allows are all in use")]
pub struct BudgetSpent;

/// For the whole process. Until this is called there is no budget.
pub fn limit_sockets(budget: usize) {
    sockets().budget = budget;
}

impl Permit {
    pub fn take(target: &Uri) -> Result<Self, BudgetSpent> {
        let host = target.authority().cloned();
        let Sockets { budget, open, by_host } = &mut *sockets();
        let (free, held) = (budget.saturating_sub(*open), by_host.entry(host.clone()).or_default());
        if *held >= free.saturating_mul(HELD_FOR_EACH_FREE) {
            return Err(BudgetSpent);
        }
        *held += 1;
        *open += 1;
        Ok(Self(host))
    }

    pub fn attach<T>(self, stream: T) -> Counted<T> {
        Counted { stream, is_forwarding: false, _permit: self }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut sockets = sockets();
        sockets.open -= 1;
        sockets.by_host.entry(self.0.take()).and_modify(|held| *held -= 1);
    }
}

fn sockets() -> MutexGuard<'static, Sockets> {
    SOCKETS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A connection that gives its permit back when it closes.
pub struct Counted<T> {
    stream: T,
    is_forwarding: bool,
    _permit: Permit,
}

impl<T> Counted<T> {
    /// It leads to a proxy that forwards each request, so requests must name their whole URL.
    pub fn forwarding(self) -> Self {
        Self { is_forwarding: true, ..self }
    }
}

impl<T: Connection> Connection for Counted<T> {
    fn connected(&self) -> Connected {
        self.stream.connected().proxy(self.is_forwarding)
    }
}

impl<T: Read + Unpin> Read for Counted<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<T: Write + Unpin> Write for Counted<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
