//! actix-web hangs up when a request's body is left unread. But if a chunked body is dropped, it
//! drains that body, with no deadline and no limit. So we hold the body until the answer is written.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use actix_web::HttpMessage;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{Payload, Service, ServiceRequest, ServiceResponse};
use actix_web::http::header::TRANSFER_ENCODING;
use actix_web::web::Bytes;
use futures_util::{StreamExt, TryFutureExt, stream};

type Shared = Rc<RefCell<Payload>>;

/// For `App::wrap_fn`. A request that is not chunked costs one header look-up.
pub fn hang_up_if_unread<S: Service<ServiceRequest, Response = ServiceResponse>>(
    mut request: ServiceRequest,
    app: &S,
) -> impl Future<Output = Result<ServiceResponse, S::Error>> + use<S> {
    let kept = request.headers().contains_key(TRANSFER_ENCODING).then(|| share(&mut request));
    app.call(request).map_ok(move |response| match kept {
        Some(_payload) => response.map_body(|_, body| BodyWithPayload { body, _payload }.boxed()),
        None => response,
    })
}

fn share(request: &mut ServiceRequest) -> Shared {
    let kept = Rc::new(RefCell::new(request.take_payload()));
    let lent = kept.clone();
    let chunks = stream::poll_fn(move |context| lent.borrow_mut().poll_next_unpin(context));
    request.set_payload(Payload::from(chunks.boxed_local()));
    kept
}

struct BodyWithPayload {
    body: BoxBody,
    _payload: Shared,
}

impl MessageBody for BodyWithPayload {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Pin::new(&mut self.body).poll_next(context)
    }
}
