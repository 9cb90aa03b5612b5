//! A proxy that makes several sandboxes look like accounts at one provider. It can also refuse
//! requests, at once or slowly.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use payonce_testkit::fakes::server::{Reply, Request, Server};
use serde_json::json;

use super::{Call, until};

pub struct Front {
    server: Server,
    state: Arc<Mutex<State>>,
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
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Self { server: Server::start(move |request| answer(shared.clone(), request)), state }
    }

    /// Configuration that makes it the provider `main`, with these API keys.
    pub fn config(&self, keys: &[&str]) -> String {
        format!(
            "providers.main.url = 'http://{}'\nproviders.main.secret = {keys:?}\n",
            self.server.address
        )
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

async fn answer(state: Arc<Mutex<State>>, request: Request) -> Option<Reply> {
    let refuse = |status, code| Some(Reply::new(status, &json!({"code": code})));
    let key = request.header("authorization").and_then(|it| it.strip_prefix("Bearer "));
    let Some(sandbox) = state.lock().unwrap().accounts.get(key.unwrap_or_default()).copied() else {
        return refuse(401, "unauthorized");
    };
    let refusal = state.lock().unwrap().refusal.filter(|(end, ..)| request.path.ends_with(end));
    if let Some((_, status, code)) = refusal {
        state.lock().unwrap().refused += 1;
        until("the refusal may leave", async || !state.lock().unwrap().is_slow).await;
        return refuse(status, code);
    }
    let Request { is_post, path, input, .. } = request;
    let call = match is_post {
        true => Call::new("POST", sandbox, &path).body(input),
        false => Call::new("GET", sandbox, &format!("{path}?{}", String::from_utf8_lossy(&input))),
    };
    match call.try_send().await {
        Ok(answer) => Some(Reply::new(answer.status, &answer.json)),
        Err(_) => refuse(502, "bad_gateway"),
    }
}
