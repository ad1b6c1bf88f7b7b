"""Tells code from a literal after a secret's name. A change to masked text is a hit, so code must never be masked."""

from modelcache.placeholders.secret_values import is_scrambled, looks_random, mixes_characters
from modelcache.placeholders.span import compiled

_SECRET_WORDS = ("pass", "pwd", "secret", "token", "key", "auth", "credential", "webhook")
_AFTER_NAME = (
    r"[(\[)]|<(?!/)",  # A call, a subscript, a last argument or a generic type.
    r"(?>(?:(?:[?!]?\.|::|->)[A-Za-z_]\w*+)+)(?![!@#$%^&*])",  # An attribute.
    r"(?: ?\| ?\w+)* -?[%}]\}",  # The end of a template tag.
)
_OPENING = rf"(?:\\?[*&!@]|\$)?[A-Za-z_]\w*+(?:\$\d)?(?:{'|'.join(_AFTER_NAME)})|[(\[{{<]\w*"
_OPERAND = r"!*(?:[$_a-z]++(?>(?:[A-Z][a-z]++|_[a-z]++|\d{1,3}+)*)|[A-Z][A-Z_]{2,}+\d?+)"
_OPERATOR = r"(?:[+*^%|]|\|\||&&|\?\??|[=!]==?)"
_EXPRESSION = rf"{_OPERAND}(?>(?:{_OPERATOR}(?:{_OPERAND}|\d(?!\d)))+)(?:\Z|[,;:)]|[(\[.][$\w]*+(?![!@#%^&]))"
_CONTINUATION = r" (?:[+*.?|=]|\|\||&&|\?\?|[=!]==?) | if .{1,80} else "
_STRING_END = r"""\\?["']? *[-+.,;:&|%?~<)\]}]"""
_CONCATENATION = r" *([+.,&|]).*(?:\1|\w[(\[]) *"
_RULE = r"[a-z_]{3,}+(?:[:=][\w,.]++)?"
_NOTATIONS = (
    # A version range.
    r"(?:[~^]|[<>=]=?|v)? ?\d{1,4}\.[\dx*]{1,4}(?:\.[\dx*]{1,4}(?:[-+][\w.]+)?)?(?>(?:[ ,|]+[~^<>=]* ?[\d.x*]+)*)",
    r"(?:npm|workspace|file|link|github):.+",  # The other ways to give a dependency's version.
    # Validation rules.
    rf"(?=.*\b(?:required|nullable|sometimes|string|confirmed|min|max)\b){_RULE}(?>(?:[|,]{_RULE})*)(?:\|regex:.*)?",
    # Regular expressions.
    r".*(?:\(\?[=!:]|\[(?:a-z|A-Z|0-9)|\{\d+,\d*\}).*|(?:m?/|\^).*(?:\\[dwsSx]|\.[*+]).*[/$][a-z]{0,3}[,;)]*",
    r"qr/.*|/\^.*[$/][a-z]{0,3}[,;)]*",
    r"(?i:n?(?:var)?(?:char|binary)|string)\(\d+\).*",  # A column's type.
    r"[A-Z]{2,}+(?>(?:_[A-Z]{2,}+)+)",  # The name of a variable.
    r"[#.][a-z]++(?>(?:[-_][a-z]++)+)\d?|[a-z#.]++\[[a-z-]++[*^$]?=.*\]",  # A CSS selector.
    # A command.
    r"[a-z][\w-]*+(?: [\w:-]++)*? (?:--?[a-z]|&& |[\w.-]*+/[a-z]|[\w-]++\.(?:[cm]?js|ts|py|sh|php|rb)\b).*",
    r"[a-z]{3,}+(?>(?:/[a-z][a-z_-]++){2,})(?:/\d+)?",  # A resource's path.
)


def code_opening(text: str, start: int) -> str:
    """The opening of a bare value that is a call, a subscript, an attribute or a nested structure, else ""."""
    code = compiled(_OPENING).match(text, start)
    if code is None or (mixes_characters(code[0]) and not names_a_secret(code[0][:-1])):
        return ""
    word = text[start : start + 40].split()[0]
    symbols = "!@#%^&?" if "$" in code[0] and len(code[0]) > 4 else "!@#$%^&?"
    is_password = any(mark in word for mark in symbols) and not any(quote in word for quote in "\"'`")
    return "" if is_password and is_scrambled(word) else code[0]


def is_expression(value: str, before: str, sign: str, after: str) -> bool:
    """Whether a bare value is code, by its own form or by what stands before its name and after itself."""
    if compiled(_EXPRESSION).match(value):
        return True
    if mixes_characters(value) or not value.replace("$", "_").isidentifier():
        return False
    return (
        ("=" in sign and _is_snake_case(value))
        or sign.strip() in ("==", "===", "!=", "!==")
        or before.endswith(("$", "var ", "let ", "const ", "this.", "self.", "->"))
        or (sign.endswith("= ") and after.startswith(";"))
        or (after.startswith((",\n", ",\r")) and value[0].islower() and not value.islower())
        or bool(compiled(_CONTINUATION).match(after))
    )


def is_between_strings(value: str, quote: str, before: str) -> bool:
    """Whether the quote ends a string instead of starting one, as in `"password=" + escape(input) + ";"`."""
    if not compiled(_STRING_END).match(value):
        return value[0] == " "
    line = before.rpartition("\n")[2].replace("\\" + quote, "")
    is_open = line.count(quote) % 2 == 1 or (value[0] in "\"'" and value[0] in line)
    # The string may have been opened on an earlier line.
    return is_open or bool(compiled(_CONCATENATION).fullmatch(value.strip("\"'")))


def is_computed(value: str, prefix: str, quote: str, sign: str) -> bool:
    """Whether a quoted value is a shell's command substitution, or a string with fields."""
    if quote == "`":
        return " " in value or "${" in value or (sign == "=" and not mixes_characters(value))
    return prefix.lower() in ("f", "rf", "fr", "$") and "{" in value


def is_notation(value: str) -> bool:
    """Whether the value is a version range, a validation rule, a regular expression or the like."""
    return bool(compiled("|".join(_NOTATIONS)).fullmatch(value[:200]))


def names_a_secret(value: str) -> bool:
    """Whether a bare value is itself a name or a type for one, such as "v2_session_token" or "Ed25519PrivateKey"."""
    return value.isidentifier() and any(word in value or word.title() in value for word in _SECRET_WORDS)


def _is_snake_case(value: str) -> bool:
    """Whether the value reads as a variable, as "sha256_digest" does and "summer_2024" does not."""
    is_name = "_" in value and (value.islower() or value.isupper())
    return is_name and not value[-2:].isdigit() and not looks_random(value)
