"""Judges what a name, or the words before a value, say about it."""

from functools import lru_cache

from modelcache.masking.secrets.randomness import looks_generated

# Every name that announces a secret holds one of these.
NAME_HINTS = ("pass", "pw", "secret", "token", "key", "auth", "cred", "_pat", "psk")
PUBLIC = "public"

_LOWER = b"abcdefghijklmnopqrstuvwxyz"
_CASES = bytes(ord("a") if byte in _LOWER else ord("A") if 65 <= byte <= 90 else ord(" ") for byte in range(256))
_LETTERS = bytes(byte if byte in _LOWER else ord(" ") for byte in bytes(range(256)).lower())
_PASSWORD_ENDINGS = ("password", "passwd", "passphrase", "pwd", "passcode", "storepass", "keypass", "requirepass")
_TOKEN_ENDINGS = ("token", "credential", "credentials", "creds", "authorization", "masterauth")
# Words that may follow the telling one, as in SECRET_KEY_BASE and DB_PASSWORD_PROD.
_SUFFIXES = " base value data plain raw b prod production staging stage dev test ci old new ro rw admin root eu us "
_SECRET_KEYS = (
    " api access secret private priv signing encryption master account auth app application client license deploy ssh "
    "subscription shared preshared session service admin consumer hmac aes jwt write functions server routing "
    "decryption validation "
)
_OPEN_KEYS = (
    " cache project issue gpg primary foreign sort partition idempotency object host site public pub publishable "
    "socket "
)
_OPEN_TOKENS = " page next continuation pagination sync cancel key csrf xsrf authenticity existing "
_PAT_ISSUERS = " gh github gl gitlab git ado azure devops docker "
_PUBLIC = (
    " id ids uid uuid guid sid sha md hash hashed digest checksum sum integrity commit rev revision ref version etag "
    "nonce public pub publishable pubkey fingerprint thumbprint cert certificate crt signature cursor trace image "
    "cache h rsa ed ecdsa keyid keyserver recv address arn encrypted ciphertext iv boundary verification tenant "
    "href src "
)
# After the telling word, these make the name one of something about a secret, as in TOKEN_URL.
_DESCRIPTIONS = (
    " file filename path dir url uri name names user username type header endpoint host ttl expiry expires expiration "
    "at env var length len min max size count limit regex regexp re pattern format chars charset alphabet policy rules "
    "hasher algorithm method mode prefix suffix field param label message error prompt command cmd timeout lifetime "
    "issuer audience scope class provider backend region encryption hint text title placeholder "
)


@lru_cache(maxsize=4096)
def name_kind(name: str) -> tuple[str, bool]:
    """What a field of this name holds, or "", and whether the name says so outright, unlike TOKEN_FOR_DEPLOYS."""
    words = split_words(name) if name != "OLDPWD" else []
    is_outright = True
    for at in reversed(range(len(words))):
        word, before = words[at], words[at - 1] if at else ""
        if kind := word_kind(word, before, name.isupper() and is_outright):
            return ("" if kind == PUBLIC or looks_generated(name, 16) else kind), is_outright and word != "pat"
        if f" {word} " in _DESCRIPTIONS:
            break
        is_outright = is_outright and f" {word} " in _SUFFIXES
    return "", False


@lru_cache(maxsize=4096)
def word_kind(word: str, before: str, is_setting: bool = False) -> str:
    """What a word announces: "password", "secret", "token", "key", PUBLIC or "". `before` is the word before it."""
    if word.endswith(_PASSWORD_ENDINGS) or word in ("pass", "pw", "psk", "rootpw", "bindpw"):
        return "password"
    if word.endswith("secret") or (before, word) == ("secret", "key"):
        return PUBLIC if before == "existing" else "secret"
    if word.endswith(_TOKEN_ENDINGS) or word in ("auth", "bearer"):
        return PUBLIC if word == "token" and f" {before} " in _OPEN_TOKENS else "token"
    if word == "pat" and before and (is_setting or f" {before} " in _PAT_ISSUERS):
        return "token"
    if word.endswith("key") and f" {word[:-3]} " in _SECRET_KEYS:
        return "token"
    if word == "key" and f" {before} " in _OPEN_KEYS:
        return PUBLIC
    if word == "key" and before and (is_setting or f" {before} " in _SECRET_KEYS):
        return "key"
    return PUBLIC if f" {word} " in _PUBLIC else ""


def split_words(text: str) -> list[str]:
    """The lower-cased words of snake_case, kebab-case or camelCase text."""
    letters = text[:200].encode("ascii", "replace")
    cases = letters.translate(_CASES).replace(b"aA", b"a^").replace(b"AAa", b"A^a")
    words = letters.translate(_LETTERS).decode()
    while (at := cases.rfind(b"^")) > 0:
        words, cases = f"{words[:at]} {words[at:]}", cases[:at]
    return words.split()
