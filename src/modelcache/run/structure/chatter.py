"""What models say around a copy, or instead of one, where its blocks alone would not give that away."""

import re

_FENCED = re.compile(r"(`{3,}+|~{3,}+|\"{3}|'{3})[\w -]*+\n(.*\n)[ \t]*+\1", re.DOTALL)
_QUOTED = re.compile(r'\s*+"([^"\s][^"\n]*+)"\s*+')
_QUOTE = re.compile(r"""["'«»\u2018-\u201f\u2039「『]""")
# "I cannot", in the languages in which models mostly refuse.
_UNABLE = re.compile(
    r"\bI(?:['\u2019]m| am)? (?:can(?:['\u2019]t|not| not)|won['\u2019]t|will not|unable|not able|must decline)"
    r"|\bas an AI\b|\b(?:ich kann|kann ich)\b.{0,80}\b(?:nicht|keine)|\bje ne (?:peux|suis) pas|\bno puedo"
    r"|\bn\u00e3o posso|\bnon posso|\bik kan\b.{0,80}\bniet|не могу|我(?:无法|不能|無法)|できません|수 없습니다",
    re.IGNORECASE,
)
_WILL_NOT_HELP = re.compile(
    rf"(?:{_UNABLE.pattern})[^.!?。,]{{0,25}}"
    r"(?:assist|help|comply|fulfil|do that|helfen|aider|ayudar|ajudar|aiutar|помо|协助|帮)",
    re.IGNORECASE,
)
_APOLOGY = re.compile(
    r"sorry|apolog|unfortunately|afraid|regret|leider|tut mir leid|entschuldig|désolé|malheureuse|lo siento|lament"
    r"|desculp|dispiace|helaas|извин|сожалени|抱歉|对不起|申し訳|すみません|죄송",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"(?i)n['\u2019]t\b|\b(?:cannot|unable|nicht|pas|no|não|non|niet|nie|не)\b|[不无無]|ません|없")
_TRANSLATION = re.compile(
    r"(?i)translat|locali[sz]|[oö]vers[aäæe]t|übersetz|tradu[cçiktz]|vertal|tłumacz|çevir"
    r"|перев[оеё]|перекла|翻[译譯訳]|번역"
)
_GREETING = re.compile(
    r"(?i)\W*+(?:sure|certainly|of course|okay|gerne?|natürlich|klar|bien sûr|claro|por supuesto"
    r"|certo|конечно|好的|当然)"
    r"[!,\uff01\uff0c]|here(?:['\u2019]s| is| are)\b.{0,60}\bversion"
)
_FAREWELL = re.compile(
    r"(?i)\W*+(?:let me know|(?:I )?hope th|ich hoffe|lass(?:en sie)? (?:es )?mich wissen|j['\u2019]espère|espero que"
    r"|spero che|надеюсь|希望这|note: I )|[*_]*+\((?:note|hinweis|anmerkung|nota|remarque)\b"
)
_ASKS_FOR_INPUT = re.compile(r"(?i)please (?:provide|share|paste)\b")
_OMISSION = re.compile(
    r"\[(?:\.\.\.|…)[^\[\]\n]*+\](?![(\[])|\[[^\[\]\n]*(?:\.\.\.|…)\](?![(\[])|\((?:\.\.\.|…) ?\w[^()\n]*+\)"
)
_SENTENCE_END = r"(?<=[.!?])\s+|(?<=[。\uff01\uff1f])\s*"
_CLAUSE_END = rf"{_SENTENCE_END}|(?<=:)\s+|(?<=\uff1a)\s*"
_START = 300


def unfenced(reply: str, source: str) -> str:
    """The reply without a code fence or quotes around all of it, unless the source has such too."""
    if (quoted := _QUOTED.fullmatch(reply)) and not _QUOTE.search(source):
        return quoted[1]
    fenced = _FENCED.fullmatch(reply.strip())
    return fenced[2] if fenced and not source.lstrip().startswith(("```", "~~~", fenced[1])) else reply


def is_refusal(reply: str, source: str) -> bool:
    """A page may say "cannot" too, so the reply must also say something that the source does not."""

    def is_new(pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(reply[:_START])) and not pattern.search(source[: 2 * _START])

    if is_new(_TRANSLATION) and any(sign.search(reply[:_START]) for sign in (_UNABLE, _APOLOGY, _ASKS_FOR_INPUT)):
        return True
    return is_new(_UNABLE) and (is_new(_APOLOGY) or (is_new(_WILL_NOT_HELP) and not _NEGATION.search(source[:_START])))


def remark(reply: str, source: str) -> str:
    """Words to the user that have no counterpart in the source, or "". A page may have the same words of its own."""
    if len(omissions := _OMISSION.findall(reply)) > len(_OMISSION.findall(source)):
        return str(omissions[-1])
    # Such as `"Usage" translates to "Utilisation" in French.` A source without spaces has no count of words.
    is_wordy = source.isascii() and len(reply.split()) > 2 * len(source.split()) + 2
    if is_wordy and _TRANSLATION.search(reply) and not _TRANSLATION.search(source):
        return reply
    for end, courtesy, separator in ((0, _GREETING, _CLAUSE_END), (-1, _FAREWELL, _SENTENCE_END)):
        new, old = (re.split(r"\n\s*\n", text.strip())[end] for text in (reply, source))
        said, shown = ([part for part in re.split(separator, text) if part] for text in (new, old))
        line, _, rest = new.partition("\n")
        if end == 0 and rest and line.rstrip().endswith((":", "\uff1a")) and not re.search("[:\uff1a\n]", old):
            return line
        is_extra = len(said) > len(shown) or (end == 0 and reply.strip().count("\n\n") > source.strip().count("\n\n"))
        if not (said and shown and is_extra):
            continue
        is_about_the_task = _TRANSLATION.search(said[end]) and not _TRANSLATION.search(source)
        if is_about_the_task or (courtesy.match(said[end]) and not courtesy.match(shown[end])):
            return said[end]
    return ""
