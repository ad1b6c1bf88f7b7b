"""Text that the model must not see, or that must not count in the key: finding it, hiding it, putting it back."""

# A digest of this package's other files, which a test keeps true. An entry names the rules that found nothing to hide
# in its question, and its hits are not scanned until the rules change.
RULES = "af7390eb"
