//! One actor for each active order, and supervisors that wake the orders whose work is due.

mod backlog;
mod calls;
mod capacity;
mod order;
mod orders;
mod read_before_claim;
mod registry;
mod reply;
mod report;
mod shards;
mod supervisor;
mod worker_queue;

pub use orders::Orders;
pub use payonce_core::driver::Answered;
pub use shards::half_the_cores;
pub use supervisor::Supervisor;
