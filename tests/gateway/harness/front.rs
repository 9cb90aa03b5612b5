//! What stands before sandboxes to make them a provider with accounts and slow refusals.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard};

use actix_web::dev::ServerHandle;
use actix_web::http::StatusCode;
use actix_web::web::{self, Bytes, Data};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use serde_json::json;

use super::{Call, until};

pub struct Front {
    address: SocketAddr,
    state: Data<Mutex<State>>,
    server: ServerHandle,
}

#[derive(Default)]
pub struct State {
    /// Each API key's sandbox. Any other key gets a 401.
    pub accounts: HashMap<&'static str, SocketAddr>,
    /// Requests whose path ends like this get this status and code.
    pub refusal: Option<(&'static str, u16, &'static str)>,
    /// Refusals wait for as long as this is set.
    pub is_slow: bool,
    /// How many requests were, or will be, refused.
    pub refused: usize,
}

impl Front {
    pub fn start() -> Self {
        let state = Data::<Mutex<State>>::default();
        let shared = state.clone();
        let app = move || App::new().app_data(shared.clone()).default_service(web::to(answer));
        let bound = HttpServer::new(app).workers(1).disable_signals().bind("127.0.0.1:0").unwrap();
        let (address, running) = (bound.addrs()[0], bound.run());
        let server = running.handle();
        tokio::spawn(running);
        Self { address, state, server }
    }

    /// Configuration that makes it the provider `main`, with these API keys.
    pub fn config(&self, keys: &[&str]) -> String {
        format!(
            "providers.main.url = 'http://{}'\nproviders.main.secret = {keys:?}\n",
            self.address
        )
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        drop(self.server.stop(false));
    }
}

async fn answer(state: Data<Mutex<State>>, request: HttpRequest, body: Bytes) -> HttpResponse {
    let respond = |status| HttpResponse::build(StatusCode::from_u16(status).unwrap());
    let bearer = request.headers().get("authorization").map(|it| it.to_str().unwrap());
    let key = bearer.and_then(|it| it.strip_prefix("Bearer ")).unwrap_or_default();
    let Some(sandbox) = state.lock().unwrap().accounts.get(key).copied() else {
        return respond(401).json(json!({"code": "unauthorized"}));
    };
    let refusal = state.lock().unwrap().refusal.filter(|(end, ..)| request.path().ends_with(end));
    if let Some((_, status, code)) = refusal {
        state.lock().unwrap().refused += 1;
        until("the refusal may leave", async || !state.lock().unwrap().is_slow).await;
        return respond(status).json(json!({"code": code}));
    }
    let call = Call::new(request.method().as_str(), sandbox, &request.uri().to_string());
    match call.body(body).try_send().await {
        Ok(answer) => respond(answer.status).body(answer.bytes),
        Err(_) => respond(502).finish(),
    }
}
