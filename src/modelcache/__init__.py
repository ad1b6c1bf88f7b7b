"""A cache for model calls in CI."""
