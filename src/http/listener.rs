//! Serves an app on one address. It replaces actix-web's `HttpServer`, which cannot wrap a
//! connection in our [`ClientSocket`].

use std::future::ready;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_http::{ConnectionType, HttpService};
use actix_service::{IntoServiceFactory, ServiceFactoryExt, fn_service, map_config};
use actix_web::App;
use actix_web::dev::{AppConfig, Server, ServiceFactory, ServiceRequest, ServiceResponse};
use tokio::net::{TcpSocket, TcpStream};

use super::client_socket::{ClientSocket, OpenSockets};
use super::{Parts, ServerHandle, ServiceConfig, chunked, routes, traces};
use crate::merchants::Merchants;

/// Longer than load balancers keep an idle connection, so that they are the ones to close it.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const HEADERS_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a client gets to take its last answer from a connection that we close.
const HANG_UP_TIMEOUT: Duration = Duration::from_secs(1);
const BACKLOG: u32 = 8192;
/// actix-web's own default, which bounds memory where descriptors are plenty.
const MAX_CONNECTIONS_PER_WORKER: usize = 25_600;

pub struct Listener {
    pub address: SocketAddr,
    socket: TcpListener,
}

pub struct Limits {
    pub workers: usize,
    /// Clients beyond these wait in the kernel's queue, where they cost no descriptor.
    pub connections: usize,
    pub shutdown_timeout: Duration,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let socket = socket.listen(BACKLOG)?.into_std()?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    pub fn serve_api(
        self,
        limits: Limits,
        parts: Parts,
        merchants: Arc<Merchants>,
        more_routes: impl Fn(&mut ServiceConfig) + Clone + Send + 'static,
    ) -> io::Result<ServerHandle> {
        self.serve(limits, move || {
            App::new()
                .configure(|app| parts.install(app))
                .wrap_fn(chunked::hang_up_if_unread)
                .wrap_fn(traces::serve)
                .configure(|app| routes::api(app, &merchants))
                .configure(&more_routes)
        })
    }

    pub fn serve_admin(self, limits: Limits, parts: Parts) -> io::Result<ServerHandle> {
        self.serve(limits, move || {
            App::new()
                .configure(|app| parts.install(app))
                .wrap_fn(chunked::hang_up_if_unread)
                .configure(routes::admin)
        })
    }

    fn serve<T>(
        self,
        Limits { workers, connections, shutdown_timeout }: Limits,
        app: impl Fn() -> App<T> + Clone + Send + 'static,
    ) -> io::Result<ServerHandle>
    where
        T: ServiceFactory<
                ServiceRequest,
                Config = (),
                Response = ServiceResponse,
                Error = actix_web::Error,
                InitError = (),
            > + 'static,
    {
        let per_worker = (connections / workers).clamp(1, MAX_CONNECTIONS_PER_WORKER);
        let builder = Server::build()
            .workers(workers)
            .max_concurrent_connections(per_worker)
            .shutdown_timeout(shutdown_timeout.as_secs().max(1))
            // Actix's own signal handler would stop the shards while actors still have calls in flight.
            .disable_signals();
        let draining = builder.graceful_shutdown_signal();
        let worker = move || {
            // actix clones `open` for each request, and a clone of `OpenSockets` counts as a socket.
            let (draining, open) = (draining.clone(), Rc::new(OpenSockets::default()));
            let counted = open.clone();
            let app = app().into_factory().map_err(|error| error.error_response());
            let app = app.map(move |answer| hang_up_if_crowded(answer, open.count(), per_worker));
            let http = HttpService::build()
                .keep_alive(KEEP_ALIVE)
                .client_request_timeout(HEADERS_TIMEOUT)
                .client_disconnect_timeout(HANG_UP_TIMEOUT)
                .graceful_shutdown_signal(move || {
                    let draining = draining.clone();
                    async move { draining.notified().await }
                })
                .h1(map_config(app, |()| AppConfig::default()));
            let accept = move |stream: TcpStream| {
                let peer = stream.peer_addr().ok();
                ready(Ok((ClientSocket::new(stream, &counted), peer)))
            };
            fn_service(accept).and_then(http)
        };
        let server = builder.listen(self.address.to_string(), self.socket, worker)?.run();
        let handle = server.handle();
        actix::spawn(server);
        Ok(handle)
    }
}

/// The last eighth of the connections serve one request each. Otherwise idle connections could take
/// every slot, and the clients in the kernel's queue would wait until those close.
fn hang_up_if_crowded(mut answer: ServiceResponse, open: usize, limit: usize) -> ServiceResponse {
    if open > limit - limit / 8 {
        answer.response_mut().head_mut().set_connection_type(ConnectionType::Close);
    }
    answer
}
