"""Which entries and version notes a job believes, when others can write them too."""

import hashlib
from collections.abc import Mapping
from functools import cached_property

from modelcache.base import jsontext
from modelcache.base.ci import MAY_BE_DEFAULT, NO_BRANCH, protected_ref
from modelcache.base.errors import UsageError
from modelcache.base.jsontext import Json
from modelcache.cache.entry import BadEntryError, decode_fields, encode_fields

KEY_VARIABLE = "MODELCACHE_SIGNING_KEY"
# Whoever can read one signed entry can try keys against it at any speed.
_SHORTEST_KEY = 24
# The field that marks an entry or a note as copied from a remote unverified, and how that looks in the entry's bytes.
_UNVERIFIED, _UNVERIFIED_LINE = "unverified_copy", b'\n "unverified_copy": true'


class Trust:
    """With a signing key, only what it has signed counts. Without one, a protected job takes nothing from a remote."""

    def __init__(self, env: Mapping[str, str], remote_url: str = "") -> None:
        self._env, self._is_on_disk = env, remote_url.startswith("git+file://")
        key = env.get(KEY_VARIABLE, "").strip()
        # Some CI systems leave a reference to a variable as it is, where the job may not see that variable.
        if key.startswith("$") and key.strip("$({ })").replace(".", "_").isidentifier():
            raise UsageError(f"{KEY_VARIABLE} is the name of a variable, which anyone could guess; give it the key")
        if 0 < len(key) < _SHORTEST_KEY:
            raise UsageError(
                f"{KEY_VARIABLE} has under {_SHORTEST_KEY} characters, so anyone could guess it; "
                "make one with: openssl rand -hex 32"
            )
        self._key = key.encode(errors="surrogateescape")
        self.signs = bool(self._key)

    @cached_property
    def why_no_remote(self) -> str:
        if self.signs or not (ref := protected_ref(self._env)):
            return ""
        if ref == NO_BRANCH and self._is_on_disk:  # Whoever can write there can, as a rule, write to the folder too.
            return ""
        is_unsure = ref in (MAY_BE_DEFAULT, NO_BRANCH)
        other = ", or name the branches in CI_COMMIT_BRANCH and CI_DEFAULT_BRANCH" if is_unsure else ""
        return (
            f"this job runs for {ref} and has no {KEY_VARIABLE}, so any branch could choose its answers; "
            f"set that as a protected variable{other}"
        )

    def sign(self, kind: str, fields: Json) -> Json:
        """`kind` says what the fields are, so that a signature is good for nothing else."""
        return {**fields, "signature": self._signature(kind, fields)} if self.signs else fields

    def believes(self, kind: str, fields: Json) -> bool:
        if not self.signs:
            # A branch's job may leave its copy in a folder that a protected job then restores.
            return not (fields.get(_UNVERIFIED) and self.why_no_remote)
        import hmac

        signed = {name: value for name, value in fields.items() if name not in ("signature", _UNVERIFIED)}
        return hmac.compare_digest(ascii(fields.get("signature")), ascii(self._signature(kind, signed)))

    def sign_entry(self, data: bytes) -> bytes:
        """The signature covers the key and the date, so the entry can answer no other request, and gets no younger."""
        return encode_fields(self.sign("entry", decode_fields(data))) if self.signs else data

    def check_entry(self, data: bytes) -> None:
        """Raises BadEntryError for an entry that this job must not use."""
        if (self.signs or _UNVERIFIED_LINE in data) and not self.believes("entry", decode_fields(data)):
            unsigned = f"is not signed with this job's {KEY_VARIABLE}"
            raise BadEntryError(unsigned if self.signs else f"came from a remote, and {self.why_no_remote}")

    def as_copy(self, fields: Json) -> Json:
        """What came from a remote, as the folder is to keep it."""
        return fields if self.signs else {**fields, _UNVERIFIED: True}

    def _signature(self, kind: str, fields: Json) -> str:
        import hmac

        message = f"modelcache {kind} 1\n{jsontext.dumps(fields)}".encode(errors="surrogatepass")
        return hmac.digest(self._key, message, hashlib.sha256).hex()
