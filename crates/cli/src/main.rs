//! The `duta` command.

fn main() {}
