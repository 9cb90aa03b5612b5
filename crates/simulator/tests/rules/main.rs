#[rustfmt::skip]
mod answers;
#[rustfmt::skip]
mod api_keys;
#[rustfmt::skip]
mod causes;
#[rustfmt::skip]
mod clicks;
#[rustfmt::skip]
mod details;
#[rustfmt::skip]
mod disagreements;
#[rustfmt::skip]
mod disputes;
mod driver;
#[rustfmt::skip]
mod evidence;
mod footprint;
#[rustfmt::skip]
mod forgetting;
mod histories;
#[rustfmt::skip]
mod outside;
#[rustfmt::skip]
mod processes;
mod questions;
#[rustfmt::skip]
mod refunds;
#[rustfmt::skip]
mod restarts;
#[rustfmt::skip]
mod reviews;
#[rustfmt::skip]
mod steps;
#[rustfmt::skip]
mod stories;
mod story;
mod values;
#[rustfmt::skip]
mod waits;
