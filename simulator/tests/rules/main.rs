mod histories;
#[rustfmt::skip]
mod restarts;
#[rustfmt::skip]
mod stories;
mod story;
mod values;
