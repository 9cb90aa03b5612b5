//! Proxies that slow the way to the database. They use threads, because async timers tick in whole
//! milliseconds. Each returns the address to use in place of `server`, and lives as long as the
//! benchmark.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// Answers are short, so delaying them alone does not also cap the bandwidth.
pub fn distant(server: SocketAddr, round_trip: Duration) -> io::Result<SocketAddr> {
    proxy(server, |_| {}, move |_| thread::sleep(round_trip))
}

/// All connections share the link, so neither larger batches nor more of them get more through.
pub fn narrow(server: SocketAddr, bytes_per_second: f64) -> io::Result<SocketAddr> {
    let link = Arc::new(Mutex::new(()));
    let take_turn = move |bytes: usize| {
        let _turn = link.lock();
        thread::sleep(Duration::from_secs_f64(bytes as f64 / bytes_per_second));
    };
    proxy(server, take_turn, |_| {})
}

/// The two functions are called with each piece's length, before it is passed on.
fn proxy(
    server: SocketAddr,
    hold_request: impl Fn(usize) + Clone + Send + 'static,
    hold_answer: impl Fn(usize) + Clone + Send + 'static,
) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (client, server) = (listener.accept()?.0, TcpStream::connect(server)?);
            let (to_client, to_server) = (client.try_clone()?, server.try_clone()?);
            let (hold_request, hold_answer) = (hold_request.clone(), hold_answer.clone());
            thread::spawn(move || forward(client, to_server, hold_request));
            thread::spawn(move || forward(server, to_client, hold_answer));
        }
    });
    Ok(address)
}

fn forward(mut from: TcpStream, mut to: TcpStream, hold: impl Fn(usize)) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 1 << 18];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        hold(length);
        to.write_all(&buffer[..length])?;
    }
    to.shutdown(Shutdown::Both)
}
