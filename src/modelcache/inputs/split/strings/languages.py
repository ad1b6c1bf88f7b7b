"""The code and the plural forms of the language that a file is translated into."""

import gettext
import re
from typing import NamedTuple

_SLAVIC_FEW = "n%10>=2 && n%10<=4 && (n%100<12 || n%100>14)"
_EAST_SLAVIC = f"n%10==1 && n%100!=11 ? 0 : {_SLAVIC_FEW} ? 1 : 2"
# Gettext's rule, the CLDR category of each of its forms, and the languages.
_FAMILIES = (
    (
        "0",
        "other",
        "id:indonesian ja:japanese km:khmer ko:korean lo:lao ms:malay my:burmese th:thai vi:vietnamese "
        "yue:cantonese zh:chinese",
    ),
    (
        "n != 1",
        "one other",
        "af:afrikaans ast:asturian az:azerbaijani bg:bulgarian ca:catalan ckb:sorani da:danish de:german el:greek "
        "en:english eo:esperanto es:spanish et:estonian eu:basque fi:finnish gl:galician he:hebrew hu:hungarian "
        "it:italian ka:georgian kk:kazakh ml:malayalam mn:mongolian mr:marathi nb:norwegian ne:nepali nl:dutch "
        "nn:nynorsk no: pt-pt: sq:albanian sv:swedish sw:swahili ta:tamil te:telugu tr:turkish ur:urdu uz:uzbek",
    ),
    (
        "n > 1",
        "one other",
        "am:amharic bn:bengali fa:persian fil:filipino fr:french gu:gujarati hi:hindi hy:armenian kn:kannada "
        "pa:punjabi kab:kabyle pt:portuguese",
    ),
    ("n%10!=1 || n%100==11", "one other", "is:icelandic mk:macedonian"),
    (_EAST_SLAVIC, "one few many", "be:belarusian ru:russian uk:ukrainian"),
    (_EAST_SLAVIC, "one few other", "bs:bosnian hr:croatian sr:serbian"),
    (f"n==1 ? 0 : {_SLAVIC_FEW} ? 1 : 2", "one few many", "pl:polish"),
    ("n==1 ? 0 : n>=2 && n<=4 ? 1 : 2", "one few other", "cs:czech sk:slovak"),
    ("n==1 ? 0 : n==0 || (n%100>0 && n%100<20) ? 1 : 2", "one few other", "ro:romanian"),
    ("n%10==1 && n%100!=11 ? 0 : n%10>=2 && (n%100<10 || n%100>=20) ? 1 : 2", "one few other", "lt:lithuanian"),
    ("n%10==0 || (n%100>=11 && n%100<=19) ? 0 : n%10==1 ? 1 : 2", "zero one other", "lv:latvian"),
    ("n%100==1 ? 0 : n%100==2 ? 1 : n%100==3 || n%100==4 ? 2 : 3", "one two few other", "sl:slovenian"),
    ("n==1 ? 0 : n==2 ? 1 : n>2 && n<7 ? 2 : n>6 && n<11 ? 3 : 4", "one two few many other", "ga:irish"),
    (
        "n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n%100>=3 && n%100<=10 ? 3 : n%100>=11 ? 4 : 5",
        "zero one two few many other",
        "ar:arabic",
    ),
    ("n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n==3 ? 3 : n==6 ? 4 : 5", "zero one two few many other", "cy:welsh"),
)
_PLURALS = {
    entry.partition(":")[0]: (rule, tuple(categories.split()))
    for rule, categories, entries in _FAMILIES
    for entry in entries.split()
}
_CODES = {
    name: code for *_, entries in _FAMILIES for code, name in (entry.split(":") for entry in entries.split()) if name
} | {
    "brazilian portuguese": "pt-BR",
    "european portuguese": "pt-PT",
    "simplified chinese": "zh-CN",
    "traditional chinese": "zh-TW",
}
_CODE = re.compile(r"([a-z]{2,3})(?:[-_](?:[A-Z][a-z]{3}|[A-Za-z]{2}|\d{3})){0,2}")


class Language(NamedTuple):
    # Each is empty where it is not known.
    code: str = ""
    rule: str = ""
    categories: tuple[str, ...] = ()

    @property
    def base(self) -> str:
        return re.split("[-_]", self.code)[0]

    @property
    def has_wide_singular(self) -> bool:
        """Whether the form for 1 also serves another number, as in French and Russian."""
        return "one" in self.categories and self.categories.index("one") in map(gettext.c2py(self.rule), (0, 21, 101))


def language_named(name: str) -> Language:
    """By a code such as pt-BR, an English name, or any words and then a known code: "formal German (de)"."""
    code = _CODES.get(name.strip().lower(), name.strip())
    if (last := re.search(rf"\(({_CODE.pattern})\)\Z", code)) and last[2] in _PLURALS:
        code = last[1]
    if not (found := _CODE.fullmatch(code)):
        return Language()
    return Language(code, *_PLURALS.get(code.lower().replace("_", "-")) or _PLURALS.get(found[1], ("", ())))
