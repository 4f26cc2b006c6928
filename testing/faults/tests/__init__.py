"""Tests that show the checker each kind of violation, and tests of the relay."""
