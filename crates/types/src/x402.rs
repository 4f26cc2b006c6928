//! The names by which x402 travels in A2A.

/// The extension's URIs, the newer first.
pub const EXTENSIONS: [&str; 2] = [
    "https://github.com/google-agentic-commerce/a2a-x402/blob/main/spec/v0.2",
    "https://github.com/google-a2a/a2a-x402/v0.1",
];

/// In a message's metadata: how the payment stands.
pub const STATUS: &str = "x402.payment.status";
/// What the seller asks for.
pub const REQUIRED: &str = "x402.payment.required";
/// What the buyer has signed.
pub const PAYLOAD: &str = "x402.payment.payload";
/// The outcome of each payment for the task so far.
pub const RECEIPTS: &str = "x402.payment.receipts";
/// The code of a failure.
pub const ERROR: &str = "x402.payment.error";
