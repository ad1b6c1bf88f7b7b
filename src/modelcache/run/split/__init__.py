"""Runs over documents: each piece is a question, and each file gets one answer."""
