//! What 0.1.0 stored, for the upgrade alone.
