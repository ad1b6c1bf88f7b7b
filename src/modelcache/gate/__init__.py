"""The gate: one cache behind HTTP, for many jobs."""
