"""--split: the modes, and which one a file takes. Each mode's parser loads only when it is needed."""

MODES = ("auto", "markdown", "strings", "rows", "none")
