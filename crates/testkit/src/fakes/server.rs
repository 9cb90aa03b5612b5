//! An HTTP server on a free loopback port, which stops when it is dropped.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use actix_web::dev::ServerHandle;
use actix_web::http::StatusCode;
use actix_web::http::header::HeaderMap;
use actix_web::web::{self, Bytes, Data};
use actix_web::{App, FromRequest, Handler, HttpRequest, HttpResponse, HttpServer, Responder};
use serde_json::Value;

pub struct Server {
    pub address: SocketAddr,
    handle: ServerHandle,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub is_post: bool,
    pub path: String,
    pub headers: HeaderMap,
    /// A POST's body, or a GET's query.
    pub input: Bytes,
}

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub body: Bytes,
    pub is_marked_replay: bool,
}

impl Server {
    /// Sends every request to an actix handler, which can extract `state`. The server starts when
    /// the caller next awaits.
    pub fn spawn<State: Send + Sync + 'static, Args: FromRequest + 'static>(
        state: Data<State>,
        handler: impl Handler<Args, Output: Responder + 'static> + Send,
    ) -> Self {
        let app =
            move || App::new().app_data(state.clone()).default_service(web::to(handler.clone()));
        let server = HttpServer::new(app).workers(1).disable_signals().bind("127.0.0.1:0").unwrap();
        let (address, server) = (server.addrs()[0], server.run());
        let handle = server.handle();
        tokio::spawn(server);
        Self { address, handle }
    }

    /// Plays a provider, on a thread of its own. If `answer` returns `None`, the connection drops.
    pub fn start<F>(answer: impl Fn(Request) -> F + Clone + Send + 'static) -> Self
    where
        F: Future<Output = Option<Reply>> + 'static,
    {
        let handle = move |request: HttpRequest, body: Bytes| {
            let is_post = request.method() == "POST";
            let input = if is_post { body } else { request.query_string().to_owned().into() };
            let (path, headers) = (request.uri().path().into(), request.headers().clone());
            let reply = answer(Request { is_post, path, headers, input });
            async { respond(reply.await) }
        };
        let (started, start) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            actix_web::rt::System::new().block_on(async {
                let app = move || App::new().default_service(web::to(handle.clone()));
                let server = HttpServer::new(app).workers(1).disable_signals().backlog(4096);
                let timeout = Duration::from_secs(120);
                let server = server.keep_alive(timeout).client_request_timeout(timeout);
                let server = server.tcp_nodelay(true).bind("127.0.0.1:0").unwrap();
                let (address, server) = (server.addrs()[0], server.run());
                started.send(Self { address, handle: server.handle() }).unwrap();
                server.await
            })
        });
        start.recv().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.handle.stop(false));
    }
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn form(&self) -> BTreeMap<String, String> {
        url::form_urlencoded::parse(&self.input).into_owned().collect()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.input).unwrap_or_default()
    }

    /// The path's segments after `/v1`, still percent-encoded.
    pub fn segments(&self) -> Vec<&str> {
        self.path.split('/').skip(2).collect()
    }
}

impl Reply {
    pub fn new(status: u16, body: &Value) -> Self {
        Self { status, body: serde_json::to_vec(body).unwrap().into(), is_marked_replay: false }
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

fn respond(reply: Option<Reply>) -> HttpResponse {
    let Some(reply) = reply else {
        let broken = async { Err::<Bytes, _>(std::io::Error::other("dropped")) };
        return HttpResponse::Ok().streaming(futures_util::stream::once(broken));
    };
    let mut response = HttpResponse::build(StatusCode::from_u16(reply.status).unwrap());
    if reply.is_marked_replay {
        response.insert_header(("idempotent-replayed", "true"));
    }
    response.content_type("application/json").body(reply.body)
}
