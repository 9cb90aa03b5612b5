//! The payment rules, as pure functions: `(order, input, now) → (next order, effects)`, and the
//! [`driver`] that runs them. No I/O, no clock and no randomness.

mod details;
pub mod driver;
mod env;
mod failure;
mod ids;
mod json;
mod major_units;
mod order;
mod rejection;
mod saga;
pub mod stored;
mod tender;
mod terms;
mod time;
mod values;

pub use details::*;
pub use env::*;
pub use failure::*;
pub use ids::*;
pub use json::*;
pub use major_units::major_units;
pub use order::*;
pub use rejection::*;
pub use saga::*;
pub use tender::*;
pub use terms::*;
pub use time::*;
pub use values::*;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
