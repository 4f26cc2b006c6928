//! The servers that Duta is measured beside. Each prints its URL first, as Duta does.

pub(crate) mod memory;
pub(crate) mod postgres;
