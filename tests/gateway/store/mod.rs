//! What PostgreSQL holds, what that costs, and what becomes of it in other hands.

mod formats;
mod size;
mod views;
