//! How the gateway's parts reach the handlers.

use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::web::{Data, ServiceConfig};

use crate::error::Error;

type Install = dyn Fn(&mut ServiceConfig) + Send + Sync;

/// A handler gets a part by taking a `Data<T>`, and answers 500 if none of that type was added.
#[derive(Clone, Default)]
pub struct Parts(Vec<Arc<Install>>);

impl Parts {
    pub fn with<T: Send + Sync + 'static>(mut self, part: Arc<T>) -> Self {
        self.0.push(Arc::new(move |app| _ = app.app_data(Data::from(part.clone()))));
        self
    }

    pub(super) fn install(&self, app: &mut ServiceConfig) {
        self.0.iter().for_each(|install| install(app));
    }
}

/// For extractors and middleware.
pub fn part<T: 'static>(request: &HttpRequest) -> Result<&T, Error> {
    request.app_data::<Data<T>>().map(Data::get_ref).ok_or(Error::Internal)
}
