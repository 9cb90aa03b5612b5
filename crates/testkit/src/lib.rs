//! Runs payonce on a private PostgreSQL, for `payonce dev`, `payonce tune`, the tests and the
//! benchmark.

#[cfg(feature = "fakes")]
pub mod fakes;
pub mod postgres;
pub mod process;
pub mod rig;
