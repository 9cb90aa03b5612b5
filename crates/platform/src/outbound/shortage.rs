//! Tells whether a connection failed because this machine ran out of descriptors, ports or memory.

use std::error::Error;
use std::io;
use std::net::{Ipv6Addr, SocketAddr, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;
use nix::errno::Errno;
use tower_service::Service;

use super::sockets::BudgetSpent;

const SHORTAGES: [Errno; 8] = [
    // Descriptors, of this process and of the machine.
    Errno::EMFILE,
    Errno::ENFILE,
    // Kernel memory, and room in the table of watched sockets.
    Errno::ENOBUFS,
    Errno::ENOMEM,
    Errno::ENOSPC,
    // Local ports.
    Errno::EADDRNOTAVAIL,
    Errno::EADDRINUSE,
    Errno::EAGAIN,
];

pub fn is_shortage(error: &(dyn Error + 'static)) -> bool {
    super::causes(error).any(|cause| {
        let code = cause.downcast_ref::<io::Error>().and_then(io::Error::raw_os_error);
        cause.is::<BudgetSpent>()
            || code.is_some_and(|code| SHORTAGES.contains(&Errno::from_raw(code)))
    })
}

/// The system's name look-up, adjusted so that [`is_shortage`] classifies failures correctly.
#[derive(Clone)]
pub struct Resolver;

impl Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        Box::pin(async move { Ok(resolve(name.as_str()).await?.into_iter()) })
    }
}

async fn resolve(name: &str) -> io::Result<Vec<SocketAddr>> {
    // A look-up that cannot open a file or a socket reports only that the name is unknown.
    require_a_spare_socket()?;
    let mut addresses: Vec<_> = match tokio::net::lookup_host((name, 0)).await {
        Ok(addresses) => addresses.collect(),
        Err(error) => return require_a_spare_socket().and(Err(error)),
    };
    // Without IPv6, connecting to such an address fails just as it does with no free port, and
    // that error would hide what the IPv4 address answered.
    if addresses.iter().any(SocketAddr::is_ipv4) {
        addresses.retain(|address| address.is_ipv4() || has_ipv6_route(*address));
    }
    Ok(addresses)
}

fn require_a_spare_socket() -> io::Result<()> {
    UnixDatagram::unbound().err().filter(|error| is_shortage(error)).map_or(Ok(()), Err)
}

/// Connecting a UDP socket picks a route and a source address, and sends nothing.
fn has_ipv6_route(address: SocketAddr) -> bool {
    let socket = UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0));
    socket.and_then(|socket| socket.connect((address.ip(), 443))).is_ok()
}
