"""Runs over tables, in memory that does not grow with them."""
