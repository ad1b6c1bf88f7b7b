"""Finds credentials that have no name, by a syntax that has a place for one: URLs, commands, SQL and files."""

from collections.abc import Iterator

from modelcache.masking.secrets.logins import USER, find_logins
from modelcache.masking.secrets.randomness import looks_generated
from modelcache.masking.secrets.values import ANY, CHOSEN, GENERATED, NEW_LINE, decoded, is_secret
from modelcache.masking.span import Span, compiled, occurrences

_WORD = r"""(?:'([^'\n]{1,200})'|\\?"([^"\n]{1,200}?)\\?"|(?![-<>|])((?:[^\s"'`\\]|\\(?![nr"])){1,200}))"""
_AFTER_USER = r"""(?:@[\w.-]{1,99})?:((?:[^\s"'\\]|\\(?![n"])){1,999})"""
_GAP = rf"(?>(?:{NEW_LINE}|[ \t]){{1,40}})"
_IDENTIFIED = rf"(?i)identified (?:with \w+ )?(?:by|as) (?:password )?(?=['\"\\]|\w*[\d#$]){_WORD}"
_NETRC = rf"machine \S+{_GAP}(?:login \S+{_GAP})?password {_WORD}(?=\s*$|\r?\n|\\n|[\"']| >| login)"
_SQL = ("create role", "alter role", "create user", "alter user", "create login", "alter login", "set password for")
_PIPED = ("password-stdin", "sudo -s", "-with-token", "passphrase-fd")
_PASSWORD_OPTION = (
    "docker login", "podman login", "registry login", "az login", "acr login", "oc login", "cf login", "skopeo login",
    "buildah login", "oras login", "sshpass", "mongo", "sqlcmd", "bcp ", "twine", "mosquitto_", "ipmitool",
    "security ", "cqlsh", "cypher-shell",
)  # fmt: skip
# A cue; words of which one must be near it (for an option, earlier in its command); a regex that starts at the cue;
# and what the place demands.
_PLACES = (
    (" -", ("mysql", "mariadb", "7z", "rar "), rf" -p{_WORD}", ANY),
    (" -", _PASSWORD_OPTION, rf" -[pP] ?(?![\d:]+\s|\d+$){_WORD}", ANY),
    (" -", ("zip ",), rf" -P {_WORD}", ANY),
    (" -", ("redis-cli", "valkey-cli"), rf" -a {_WORD}", ANY),
    (" -", ("ldap", "security "), rf" -w {_WORD}", ANY),
    (" -", ("curl",), rf""" -(?:[uU] ?|-user[ =])\\?["']?{USER}{_AFTER_USER}""", ANY),
    (" -", ("smbclient", "lftp"), rf" -[uU] ['\"]?[\w/.@-]+[%,]{_WORD}", ANY),
    (" -", ("htpasswd",), rf" -b\w* (?:-\w+ )?\S+ (?:\S+ )?{_WORD}", CHOSEN),
    ("securestring", (), rf"(?i)securestring (?:-string )?{_WORD}", CHOSEN),
    (" -pass", (), rf" -pass\w* [\"']?pass:{_WORD}", ANY),
    ("add_user", (), rf"add_user \S+ {_WORD}", CHOSEN),
    ("echo", _PIPED, rf"echo (?:-n )?{_WORD} *\|[^\n|]{{0,99}}(?i:{'|'.join(_PIPED)})", ANY),
    ("echo", ("chpasswd",), r"""echo (?:-n )?["']?\w{1,40}:([^\s"']{1,200})["']? *\| *(?:sudo )?chpasswd""", ANY),
    ("identified", ("identified by", "identified with"), _IDENTIFIED, ANY),
    ("password", _SQL, r"(?i)password(?: for \S+ =| ?\(| =|) ?N?'([^'\n]+)'", ANY),
    ("machine", ("password",), _NETRC, ANY),
    *((port, (), r":[\d*]+:[\w*-]+:[\w*.@-]+:(?!\*)([^\s\"']{1,200})", ANY) for port in (":543", ":6432:", ":*:")),
    (":$", (), r":(\$(?:2[aby]|apr1|[156y]|argon2\w+)\$[\w$./=,+]{20,200})", GENERATED),
    ("/catch/", ("zapier",), r"/catch/\d+/(\w+)", ANY),
    (":thin:", (), r":thin:\w+/(\S{1,99})@", ANY),
    ("sqlplus", (), r"sqlplus (?:-\w+ )?\w+/(\S{1,99})@", ANY),
)
_BY_CUE = {cue: [place[1:] for place in _PLACES if place[0] == cue] for cue, *_ in _PLACES}
_SECRET_DATA = r"""ata(?<=[dD]ata)\\?"?: ?\{?(?>(?:(?:\r?\n|\\n)[^\n]{0,80}?[\w.-]\\?"?: [^\s\\]++(?=\r?\n|\\n|$))+)"""
_ENTRY = r"""(?m)(?<!\.crt)(?<!name)(?<!user)"?: ["']?([A-Za-z0-9+/]{7,}+={0,2})(?=["'\r\\]|$)"""
_REACH = 200


def find_placed(text: str, lowered: str) -> Iterator[Span]:
    if "@" in text:
        yield from find_logins(text)
    # Looking for one character is many times faster than looking for a word, and often rules the word out.
    for cue in [cue for cue in _BY_CUE if cue[1] in lowered and cue in lowered]:
        for at in occurrences(lowered, cue):
            if cue == "password" and lowered[at + 8 : at + 9] not in " (":  # By far the commonest cue.
                continue
            near = lowered[max(at - _REACH, 0) : at + _REACH] if cue != " -" else _command_before(text, at)
            for words, source, demand in _BY_CUE[cue] if near else ():
                if words and not any(map(near.__contains__, words)):
                    continue
                match = compiled(source).match(text, at, at + 6 * _REACH)
                if match and (group := match.lastindex) and is_secret(match[group], demand):
                    yield *match.span(group), "password"


def _command_before(text: str, option: int) -> str:
    if not text.startswith(("p", "P", "a ", "w ", "u", "U", "b", "-user"), option + 2):
        return ""
    line = text[max(option - _REACH, 0) : option + 1].lower().replace("\r", "").replace("\\\n", "").rpartition("\n")[2]
    return line.rpartition("&& ")[2].rpartition("| ")[2].rpartition("; ")[2]


def find_secret_data(text: str) -> Iterator[Span]:
    """The entries of a Kubernetes Secret. A hunk may not show its `kind`, but only a Secret has text in base64."""
    if ("ata:" in text and ("ata:\n" in text or "ata:\r" in text or "ata:\\n" in text)) or 'ata": {\n' in text:
        for block in compiled(_SECRET_DATA).finditer(text):
            has_kind = "kind: Secret" in text[max(block.start() - 400, 0) : block.end() + 40]
            for entry in compiled(_ENTRY).finditer(text, *block.span()):
                is_text = len(entry[1]) % 4 == 0 and decoded(entry[1]).rstrip("\n").isprintable()
                if is_text or (has_kind and looks_generated(entry[1], 12)):
                    yield *entry.span(1), "secret"
