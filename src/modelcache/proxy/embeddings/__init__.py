"""Embeddings, which are cached by input and not by request, for `exec` and the gate."""
