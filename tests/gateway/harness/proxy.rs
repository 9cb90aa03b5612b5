//! A loopback TCP proxy that can cut, hold and delay what passes through it.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

#[derive(Clone, Copy, PartialEq)]
pub enum Toward {
    Server,
    Client,
}

pub struct Proxy {
    pub address: SocketAddr,
    state: watch::Sender<State>,
    _accepting: JoinSet<()>,
}

struct State {
    server: SocketAddr,
    down: bool,
    cuts: usize,
    delay: Duration,
    hold: Option<Hold>,
}

struct Hold {
    toward: Toward,
    /// Applies to a connection from the moment that its client sends these bytes.
    marker: Vec<u8>,
    caught: bool,
}

impl Proxy {
    pub async fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let state = State { server, down: false, cuts: 0, delay: Duration::ZERO, hold: None };
        let state = watch::Sender::new(state);

        let (mut accepting, shared) = (JoinSet::new(), state.clone());
        accepting.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, shared.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, state, _accepting: accepting }
    }

    /// Keeps back all traffic in one direction.
    pub fn hold(&self, toward: Toward) {
        self.hold_from(toward, "");
    }

    /// Holds a connection from the moment that its client sends `marker`. Toward the server, this
    /// keeps back the marked request; toward the client, its reply.
    pub fn hold_from(&self, toward: Toward, marker: impl Into<Vec<u8>>) {
        let hold = Hold { toward, marker: marker.into(), caught: false };
        self.state.send_modify(|state| state.hold = Some(hold));
    }

    /// Waits until the hold has caught something.
    pub async fn caught(&self) {
        let caught = async || self.state.borrow().hold.as_ref().is_some_and(|hold| hold.caught);
        super::until("the proxy holds traffic", caught).await;
    }

    /// Delivers what was held, even if its sender has hung up since.
    pub fn release(&self) {
        self.state.send_modify(|state| state.hold = None);
    }

    /// Closes every connection, and loses what was held. New connections pass.
    pub fn cut(&self) {
        self.state.send_modify(|state| (state.cuts, state.hold) = (state.cuts + 1, None));
    }

    /// Cuts, and closes each new connection at once, until [`Self::up`].
    pub fn down(&self) {
        self.state.send_modify(|state| state.down = true);
        self.cut();
    }

    pub fn up(&self) {
        self.state.send_modify(|state| state.down = false);
    }

    /// Delays traffic by this much in each direction.
    pub fn delay(&self, delay: Duration) {
        self.state.send_modify(|state| state.delay = delay);
    }

    /// Sends new connections to `server`, so that a restarted server keeps the proxy's address.
    pub fn retarget(&self, server: SocketAddr) {
        self.state.send_modify(|state| state.server = server);
    }
}

async fn relay(client: TcpStream, state: watch::Sender<State>) -> io::Result<()> {
    let State { server, down, cuts, .. } = *state.borrow();
    if down {
        return Ok(());
    }
    let server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) =
        (client.into_split(), server.into_split());

    let mut changes = state.subscribe();
    let link = Link { state, marker_seen: watch::Sender::default() };
    let both_ways = futures_util::future::join(
        link.pump(from_client, to_server, Toward::Server),
        link.pump(from_server, to_client, Toward::Client),
    );
    tokio::select! {
        // A cut ends the hold too, and must win.
        biased;
        _ = changes.wait_for(|state| state.cuts != cuts) => {}
        _ = both_ways => {}
    }
    Ok(())
}

struct Link {
    state: watch::Sender<State>,
    marker_seen: watch::Sender<Vec<u8>>,
}

impl Link {
    async fn pump(&self, mut from: OwnedReadHalf, mut to: OwnedWriteHalf, toward: Toward) {
        // Reading goes on during a delay, so that delays do not add up.
        let (queue, mut queued) = mpsc::unbounded_channel();
        let read = async move {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                let due = Instant::now() + self.state.borrow().delay;
                let _ = queue.send((due, buffer[..length].to_vec()));
            }
        };
        let write = async move {
            while let Some((due, bytes)) = queued.recv().await {
                if due > Instant::now() {
                    tokio::time::sleep_until(due).await;
                }
                self.wait_if_held(&bytes, toward).await;
                if to.write_all(&bytes).await.is_err() {
                    break;
                }
            }
        };
        tokio::join!(read, write);
    }

    async fn wait_if_held(&self, bytes: &[u8], toward: Toward) {
        let caught = self.state.send_if_modified(|state| {
            let Some(hold) = &mut state.hold else { return false };
            let marks = |marker: &[u8]| bytes.windows(marker.len()).any(|part| part == marker);
            if toward == Toward::Server && !hold.marker.is_empty() && marks(&hold.marker) {
                self.marker_seen.send_replace(hold.marker.clone());
            }
            let marked = hold.marker.is_empty() || hold.marker == *self.marker_seen.borrow();
            let caught = marked && hold.toward == toward;
            hold.caught |= caught;
            caught
        });
        if caught {
            let _ = self.state.subscribe().wait_for(|state| state.hold.is_none()).await;
            self.marker_seen.send_replace(Vec::new());
        }
    }
}
