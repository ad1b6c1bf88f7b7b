r"""Git's bytes as text. Where `\xNN` escapes are in use, a literal `\x` is escaped too, so no two look alike."""

import os


def escaped(data: bytes) -> str:
    return data.replace(b"\\x", b"\\x5cx").decode("utf-8", "backslashreplace")


def printable(name: bytes | str) -> str:
    """A path or a revision as one line that is safe to print."""
    text = escaped(os.fsencode(name))
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else "".join(f"\\x{byte:02x}" for byte in char.encode()) for char in text)
