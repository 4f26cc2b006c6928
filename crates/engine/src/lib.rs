//! The task lifecycle, and the traits for agents and stores.
