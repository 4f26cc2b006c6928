//! The URIs and metadata keys of A2A's x402 extension.

/// The extension's URIs, the newer first.
pub const EXTENSIONS: [&str; 2] = [
    "https://github.com/google-agentic-commerce/a2a-x402/blob/main/spec/v0.2",
    "https://github.com/google-a2a/a2a-x402/v0.1",
];

/// The key of the payment's status. Like the keys below, it is in a message's metadata.
pub const STATUS: &str = "x402.payment.status";
/// The key of what the seller asks for.
pub const REQUIRED: &str = "x402.payment.required";
/// The key of what the buyer has signed.
pub const PAYLOAD: &str = "x402.payment.payload";
/// The key of the outcome of each payment for the task so far.
pub const RECEIPTS: &str = "x402.payment.receipts";
/// The key of a failure's code.
pub const ERROR: &str = "x402.payment.error";
