//! One actor for each active order, and supervisors that wake the orders whose work is due.

mod calls;
mod first_clicks;
mod order;
mod registry;
mod report;
mod shards;
mod supervisor;

pub use registry::{Answered, Orders};
pub use shards::half_the_cores;
pub use supervisor::Supervisor;
