"""The passes over readings that the tests for faults make."""
