//! A proxy that delays the answers of the database. It uses threads, because async timers tick in
//! whole milliseconds.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

/// Returns the address to use in place of `server`. The proxy lives as long as the benchmark.
pub fn proxy(server: SocketAddr, round_trip: Duration) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (client, server) = (listener.accept()?.0, TcpStream::connect(server)?);
            let (to_client, to_server) = (client.try_clone()?, server.try_clone()?);
            // Answers are short, so delaying them alone does not also cap the bandwidth.
            thread::spawn(move || forward(client, to_server, Duration::ZERO));
            thread::spawn(move || forward(server, to_client, round_trip));
        }
    });
    Ok(address)
}

fn forward(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 1 << 18];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        thread::sleep(delay);
        to.write_all(&buffer[..length])?;
    }
    to.shutdown(Shutdown::Both)
}
