//! A webhook endpoint that keeps the bytes of the events that it accepts.

use std::collections::HashSet;
use std::sync::Mutex;

use actix_web::HttpResponse;
use actix_web::web::Data;
use payonce_testkit::fakes::server::Server;

pub struct Receiver {
    state: Data<Mutex<State>>,
    server: Server,
}

#[derive(Default)]
struct State {
    is_refusing: bool,
    accepted: HashSet<String>,
}

impl Receiver {
    pub fn start() -> Self {
        let state = Data::<Mutex<State>>::default();
        Self { server: Server::spawn(state.clone(), receive), state }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    pub fn set_refusing(&self, is_refusing: bool) {
        self.state.lock().unwrap().is_refusing = is_refusing;
    }

    pub fn accepted(&self) -> HashSet<String> {
        self.state.lock().unwrap().accepted.clone()
    }
}

async fn receive(state: Data<Mutex<State>>, event: String) -> HttpResponse {
    let mut state = state.lock().unwrap();
    if state.is_refusing {
        return HttpResponse::ServiceUnavailable().finish();
    }
    state.accepted.insert(event);
    HttpResponse::NoContent().finish()
}
