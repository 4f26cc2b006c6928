//! Reads OpenAPI documents and calls their operations.
