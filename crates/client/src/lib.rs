//! Duta's A2A client.
