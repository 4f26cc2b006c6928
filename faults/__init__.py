"""The fault harness. docs/reliability.md says what it does and how to run it."""
