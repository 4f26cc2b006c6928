//! Publish and call durable, secure A2A agents.
