//! Duta's one outbound connector.
