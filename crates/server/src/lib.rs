//! Admission, the A2A bindings and the agent card.
