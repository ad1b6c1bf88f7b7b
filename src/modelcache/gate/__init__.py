"""The gate: one cache behind HTTP, and the backend through which `run` uses it."""
