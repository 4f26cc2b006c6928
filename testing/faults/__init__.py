"""The fault harness. docs/concepts/reliability.md says what it does and how to run it."""
