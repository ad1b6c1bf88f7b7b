"""A piece's text in the output, with the key that it answers."""

from typing import Self


class Keyed(str):
    """Text without one answers the first route's key."""

    key: str

    def __new__(cls, text: str, key: str = "") -> Self:
        keyed = super().__new__(cls, text)
        keyed.key = key
        return keyed
