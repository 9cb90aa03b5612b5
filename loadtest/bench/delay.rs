//! A proxy that puts the database some way off. It uses threads, because async timers tick in
//! whole milliseconds.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use url::Url;

/// Returns the URL to use in place of `database`. The proxy lives as long as the benchmark.
pub fn proxy(database: &str, round_trip: Duration) -> anyhow::Result<String> {
    let mut url = Url::parse(database)?;
    let server = ("127.0.0.1", url.port().context("the database's URL has no port")?);
    let listener = TcpListener::bind("127.0.0.1:0")?;
    url.set_port(Some(listener.local_addr()?.port()))
        .ok()
        .context("the database's URL has no host")?;
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (client, server) = (listener.accept()?.0, TcpStream::connect(server)?);
            let (to_client, to_server) = (client.try_clone()?, server.try_clone()?);
            // Answers are short, so delaying them alone does not also cap the bandwidth.
            thread::spawn(move || forward(client, to_server, Duration::ZERO));
            thread::spawn(move || forward(server, to_client, round_trip));
        }
    });
    Ok(url.into())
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
