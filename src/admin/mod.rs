//! The admin listener.

pub mod auth;
mod reviews;
mod shards;
mod timeline;

use actix_web::web::{self, ServiceConfig};

use crate::api::health;
use crate::api::respond::{self, resource};

pub fn routes(app: &mut ServiceConfig) {
    app.configure(health::routes)
        .configure(crate::books::admin_routes)
        .configure(crate::events::admin_routes)
        .service(resource("/admin/orders/{merchant}/{orderId}").get(timeline::get))
        .service(resource("/admin/reviews").get(reviews::list))
        .service(resource("/admin/reviews/{reviewId}/retry").post(reviews::retry))
        .service(resource("/admin/reviews/{reviewId}/resolve").post(reviews::resolve))
        .service(resource("/admin/shards").get(shards::get).put(shards::put))
        .default_service(web::to(respond::no_such_path));
}
