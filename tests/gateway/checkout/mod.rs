//! One charge for each order, whatever clients, processes, the provider and the database do.

mod actors;
mod admission;
mod database;
mod due_work;
mod failover;
mod idempotency;
mod lifecycle;
mod listeners;
mod lists;
mod logs;
mod orders;
mod proxies;
mod reads;
mod shedding;
mod shortage;
mod storm;
mod unknown;
mod values;

pub use lifecycle::killed_with_charges;
