//! A client's connection, with a deadline for writing. actix-web has none, so a client that stopped
//! reading would hold its answer's memory for good.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

/// For the whole answer, so that reading a byte now and then does not extend it.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct ClientSocket {
    stream: TcpStream,
    /// Set when a write first has to wait, which most never do.
    deadline: Option<Pin<Box<Sleep>>>,
    _counted: OpenSockets,
}

/// Counts one worker's sockets.
#[derive(Clone, Default)]
pub struct OpenSockets(Rc<()>);

impl OpenSockets {
    /// Slightly too high, since the worker holds a few clones itself.
    pub fn count(&self) -> usize {
        Rc::strong_count(&self.0)
    }
}

impl ClientSocket {
    pub fn new(stream: TcpStream, open: &OpenSockets) -> Self {
        // It fails only if the client has already gone, which the first read finds out.
        let _ = stream.set_nodelay(true);
        Self { stream, deadline: None, _counted: open.clone() }
    }

    fn within_deadline(
        &mut self,
        context: &mut Context<'_>,
        written: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            return written;
        }
        let deadline = self.deadline.get_or_insert_with(|| Box::pin(sleep(WRITE_TIMEOUT)));
        ready!(deadline.as_mut().poll(context));
        // With a reset, the kernel too drops what it holds of the answer.
        self.stream.set_zero_linger()?;
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for ClientSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for ClientSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.within_deadline(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, pieces);
        self.within_deadline(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// actix-web flushes only when it has written all that it had.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.deadline = None;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
