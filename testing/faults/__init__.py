"""The fault harness. docs/internals/fault-harness.md says what it does and how to run it."""
