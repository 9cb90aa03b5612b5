mod conformance;
pub mod fakes;
mod outside;
mod pausing;
pub mod rig;
mod stripe;
mod toss;
mod trial;
mod virtual_accounts;
