//! Signed cards and contacts.

mod contacts;
mod official;
mod partner;
mod signing;
mod verifying;
