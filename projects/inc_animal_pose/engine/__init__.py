"""The loop over steps, and its hooks."""
