"""Finds values by the telling name that they are given to, or by the call that they are handed to."""

from collections.abc import Iterator

from modelcache.masking.secrets.literals import arguments, literal, on_next_lines
from modelcache.masking.secrets.names import NAME_HINTS, name_kind, split_words
from modelcache.masking.secrets.values import ANY, CHOSEN, GENERATED, STRONG
from modelcache.masking.span import Span, compiled, occurrences

_LOGIN_CALLS = ("login", "connect", "bind", "authenticate", "pdo", "mysqli", "sequelize", "ftp")
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
_LONGEST_NAME = 64
# After most names in code comes one of these, and so no value.
_NO_VALUE = (".", ";", "/", "()", "))", ").", ");", "),", ")\n", ") {", ",\n", "`", "}")
_TYPE = r"&?(?:'static )?[\w.]++(?:[\[<][\w.,|\[\]<> ]{1,60}?)??\??(?: ?\| ?\w++){0,4}"
# What may stand between a name and its sign when a string follows: `: Optional[str]`, ` string` or `[32]`.
_DECLARATION = rf"""(?:\??: ?(?:{_TYPE} |&?str|[sS]tring)| (?:As S|s)tring |\[\w*\] ?)= *(?=\w{{0,2}}\\?["'`])"""
# What links a name to its value: how it starts, past any closing quote, and its regex. These are a sign, with YAML's
# tag or anchor; a default, as in `env.TOKEN || "..."`; and the comma of `put("token", "...")`.
_LINKS = (
    ((":", "=", "?=", "!=", "<-"), r"""\\*["']?\]?[ \t]*(?:=>|<-|[:?!=]?==?|:(?:-(?=\S))?)[ \t]*(?:(?:!!|&)\w+ +)?"""),
    (("|| ", "?? ", "or "), r"""\\?["']?[)\]]? (?:\|\||\?\?|or) (?=\\?["'])"""),
    ((', "', ", '", ',"', ",'", ", \\"), r"""\\?["']?, ?"""),
)
_REST_OF_TAG = r"(?: [^<>]{1,200})?(?<!/)>(?:<!\[CDATA\[)?"
# From a `name` to its `value` in Kubernetes, XML, JSON, Terraform and property lists.
_PAIRED = (
    r"""(?s)\\?"(?: \w+="\w*")?>(?=\S{1,200}</)|(?:(?!(?:[Nn]ame|[Kk]ey)\\?"? ?[:=]|<name|<key|\0|/>|\}).){0,120}?"""
    r"""(?:[Vv]alue\\?["']? *[:=>] *|default += |<string>)"""
)
_SWITCHES = ("use", "require", "show", "enable", "allow", "has", "ask", "reset", "change", "forgot", "confirm", "no")
_OWNERS = ("db", "database", "mysql", "postgres", "redis", "smtp", "admin", "root")
_SETTERS = ("define(", "env(", "environ.get(", "property(")


def find_named(text: str, lowered: str) -> Iterator[Span]:
    seen = set()  # A name such as auth_token holds two hints.
    for hint in [hint for hint in NAME_HINTS if hint in lowered]:
        end = 0
        while (at := lowered.find(hint, end)) >= 0:
            rest = (after := text[at : at + _LONGEST_NAME]).lstrip(_NAME_CHARACTERS)
            end = at + len(after) - len(rest)
            if end in seen or rest.startswith(_NO_VALUE):
                continue
            seen.add(end)
            before = text[max(at - _LONGEST_NAME, 0) : at]
            lead = before.rstrip(_NAME_CHARACTERS)
            name = before[len(lead) :] + text[at:end]
            if name_kind(name)[0] and not _is_other_word(lead, name, rest[:3]):
                for span in _values_of(text, lead, name, end):
                    end = span[1]
                    if not _is_message(name, text[span[0] : end]):
                        yield span
    for call in _LOGIN_CALLS if "(" in text and ('"' in text or "'" in text) else ():
        for at in occurrences(lowered, call) if call in lowered else ():
            if lowered.startswith(("(", "ion(", "_s("), at + len(call)):
                yield from arguments(text, text.index("(", at) + 1, "password", STRONG)


def _is_other_word(lead: str, name: str, after: str) -> bool:
    """Whether the name is a statement, a test's result, or part of a placeholder, ARN, URL, scope or `a ? "b" : c`."""
    if name in ("pass", "Pass", "PWD"):
        return not lead.endswith(";") if name == "PWD" else not after.startswith((":", "=", " =", '":', ">"))
    is_label = after.startswith(":") and (name == "PASS" or (name == "secret" and lead.endswith(("[", ":"))))
    is_choice = after[1:] == " :" and lead.rstrip("\"' ").endswith("?")
    return is_label or is_choice or after.startswith("::") or lead.endswith("://")


def _is_message(name: str, value: str) -> bool:
    """Whether these are the words of a message such as `invalid-password`, in any language, and not a passphrase."""
    if " " not in value or name.isupper() or "phrase" in name or not value.replace(" ", "").isalpha():
        return False
    return len(words := split_words(name)) > 1 and words[0] not in _OWNERS


def _values_of(text: str, lead: str, name: str, end: int) -> Iterator[Span]:
    """The secrets given to the name that ends at `end`. `lead` is the text before the name."""
    kind, is_outright = name_kind(name)
    # Parsers and dictionaries have tokens and keys too, so those must be generated.
    usual = GENERATED if kind in ("token", "key") else CHOSEN if is_outright else STRONG
    link = _link(text, lead, end)
    start, doubtful = end + len(link), max(usual, STRONG)
    if text.startswith(("(", '["', "['", ") VALUES", ") values"), start):
        is_login = name.lower().endswith(("auth", "credential", "credentials"))
        demand = STRONG if is_login else usual if name.startswith("set") else doubtful
        yield from arguments(text, start + (text[start] != ")"), kind, demand)
    # In `rename("auth_codes", "...")` and "KeePass database", what follows the name is not its value.
    if link and (is_outright or _is_assignment(lead, name, link) or (link.isspace() and "_" in name)):
        is_plain_enough = usual == CHOSEN and _is_setting(lead, name, link, text[start : start + 40])
        demand = ANY if is_plain_enough else usual if _is_assignment(lead, name, link) else doubtful
        yield from literal(text, start, kind, demand, lead, link)
        yield from on_next_lines(text, start, kind, usual if text.startswith(("|", ">"), start) else doubtful)
    if lead.rstrip(_NAME_CHARACTERS + ".").rstrip("\\\"':=> ")[-8:].lower().endswith(("name", "key", "variable")):
        for _ in range(2):  # A diff shows the old value and the new.
            if pair := compiled(_PAIRED).match(text, end):
                is_plain_enough = usual == CHOSEN and name.isupper() and "alue" in pair[0]
                yield from literal(text, end := pair.end(), kind, ANY if is_plain_enough else usual)


def _link(text: str, lead: str, end: int) -> str:
    """What stands between the name and its value. It is empty if no value follows."""
    after = text[end : end + 60].partition("\n")[0]
    following = after.lstrip("\\\"']) \t")
    sources = [source for openings, source in _LINKS if following.startswith(openings)]
    may_be_type = after.startswith((":", "?:", "[", " string", " As"))
    if may_be_type and any(map(after.__contains__, ('= "', '="', "= '", "= \\"))):
        sources.insert(0, _DECLARATION)
    if "<" in lead and lead.rstrip(_NAME_CHARACTERS + ":.").endswith("<"):
        sources.append(_REST_OF_TAG)
    for source in sources:
        if link := compiled(source).match(text, end):
            return link[0]
    value = after.lstrip(" \t").removeprefix("is ").removeprefix("to ")
    return "" if value.startswith(("-", "(")) else after[: len(after) - len(value)]


def _is_assignment(lead: str, name: str, link: str) -> bool:
    """Whether the link gives the name a value, as a space or a comma does only in some places."""
    if link.rstrip().endswith(","):
        return lead[:-1].rstrip().lower().endswith(_SETTERS)
    return link.strip() not in ("", "is", "to") or name.startswith("-") or lead.endswith(("ENV ", "#define "))


def _is_setting(lead: str, name: str, link: str, after: str) -> bool:
    """Whether the syntax leaves no doubt that even a plain word is a password, and not a label or a variable."""
    if not _is_assignment(lead, name, link) or (words := split_words(name))[0] in _SWITCHES:
        return False
    if link == "=" and (name.isupper() or name.startswith("--") or (lead.endswith(";") and name.istitle())):
        return not lead.endswith(("(", ", "))
    if name.isupper() and (link.rstrip().endswith(",") or lead.endswith("ENV ")):
        return True
    word = after[1:].partition(after[0])[0] if after.startswith(("'", '"')) else ""
    is_word = word.isascii() and word.isalpha() and word.islower() and word not in name.lower()
    return is_word and (words[0] in _OWNERS or (link.strip() == "=" and len(words) == 1))
