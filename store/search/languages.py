"""Tells which language a text is in, and stems its words by that language's rules.

A note is a line or two, and is judged on every write. The libraries that do this take longer to
load than the write does, or need a compiler. So a language is told by its commonest words, its own
letters and its own endings. A wrong guess loses nothing: these stems are indexed beside the usual
ones, and a query is stemmed in every language.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

import Stemmer

from aimem.store.base.text import compiled

STEM_MARK = "#"  # Before and after the language's code, in `#de#datei`. No word begins with it.
STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but
    by can could d did didn do does doesn doing don during each for from had has have having he her
    here hers him his how i if in into is isn it its just ll m me might more most must my no nor
    not of on only or other our ours please re s shall she should so some such t than that the
    their theirs them then there these they this those through to too until us ve very was we were
    what when where which while who whom whose why will with would you your yours""".split()  # noqa: SIM905
)

# Each row: Snowball's name, a code, the script, telling letters, telling endings, common words.
# Of two languages that are as likely, the earlier is taken.
_TABLE = """
english|en|LATIN|||use run never always new up out
spanish|es|LATIN|ñáíóú|cion ciones mente ados adas idos idad|el la los las un una unos de del al y
 o en con por para que se no es son su sus lo como sin sobre desde cada todos todas siempre nunca
 antes cuando usa usar pero hay este esta
portuguese|pt|LATIN|ãõçêáíóú|ção ções mente ados adas idade|o a os as um uma de do da dos das no na
 nos nas ao e ou em com por para pelo pela que se não é são seu sua como sem sobre cada todos todas
 sempre nunca antes quando mas este esta
french|fr|LATIN|éèêàçùœîôû|eux euse ez aires iques|le la les un une de du des au aux et ou en dans
 avec pour par sur sans que qui ne pas est sont son ses ce cette ces tous toutes toujours jamais
 avant chaque il nous vous l d qu
german|de|LATIN|äöüß|ung ungen keit heit lich liche lichen ieren iere iert isch ische|der die das
 den dem des ein eine einen einem einer eines und oder in im mit von vom zu zum zur für auf aus bei
 nach vor über nicht nie niemals immer ist sind wird werden alle kein keine nur wir als an
italian|it|LATIN|àèìòù|zione zioni mente aggio ati izza|il lo la i gli le un uno una di del dello
 della dei degli delle da dal dalla a al alla ai in nel nella su sul sulla con per e o che non è
 sono tutti tutte sempre mai prima ogni senza come l dell
dutch|nl|LATIN|ĳ|lijk lijke ingen heid eer eerd eerde eren atie|de het een van en of in op met voor
 naar uit aan bij door om te dat die dit niet geen nooit altijd is zijn wordt worden alle als
polish|pl|LATIN|ąćęłńśźż|owy owe ych ego ami uj anie enie cji|i w z na do o od po dla przez bez nie
 się jest są że lub oraz jak jako ze przed zawsze nigdy wszystkie tylko
turkish|tr|LATIN|ğışİçöü|ları leri larak mak mek sını lardan lerden|ve bir bu ile için veya değil
 her tüm olarak olan gibi daha asla önce sonra
indonesian|id|LATIN||kan nya|dan yang di ke dari untuk dengan pada ini itu tidak jangan selalu
 adalah atau dalam akan semua sebuah sebelum setiap
swedish|sv|LATIN|åäö|arna erna ningen ningar|och att det som en ett är på av för med till den inte
 om från alla alltid aldrig ska eller i före
danish|da|LATIN|æøå|erne ningen|og at det som en et er på af for med til den ikke fra alle altid
 aldrig skal eller i før efter hvad
norwegian|no|LATIN|æøå|ene ningen sjon|og å det som en et er på av for med til den ikke fra alle
 alltid aldri skal eller i før etter hva
czech|cs|LATIN|ěřůčšžý|ovat ých|a v ve na se je jsou že z do pro s k o nebo při před po bez jako
 vždy nikdy všechny není
romanian|ro|LATIN|ășțşţâî|ului ilor|și şi în de la cu pe un o din pentru este sunt nu sau care
 toate mereu niciodată înainte fără
hungarian|hu|LATIN|őűöüá|ban ben nak nek okat eket|a az és egy hogy nem van vagy meg kell minden
 mindig soha csak előtt után nélkül
finnish|fi|LATIN|äö|ssa ssä sta stä lla llä ään inen|ja on ei että tai kun ovat aina koskaan älä
 ennen jälkeen kaikki kanssa ilman vain
catalan|ca|LATIN|àèòçŀ|ció cions|el la els les un una de del dels i o en amb per que no és són
 sense sempre mai abans tots totes cada aquest aquesta l d
serbian|sr|LATIN|đćčšž|anje enje ima|i u na je su se za od do sa s iz ne ili da kao koji prije pre
 uvek uvijek nikad nikada sve bez
lithuanian|lt|LATIN|ėįųūąęčšž|uose omis|ir yra su iš į kad ne arba prieš po be visada niekada visi
 tik kaip
estonian|et|LATIN|õäöü|takse mine mise|ja on ei et või kui see ning alati kunagi ära enne pärast
 kõik ilma ainult
basque|eu|LATIN||aren ekin etan tzeko tzen|eta da dira ez bat edo du dute behar beti inoiz baino
 guztiak gabe
irish|ga|LATIN|áéíóú|acha anna aigh|agus an na ar is tá ní ná le sa ag go i chun gach roimh
 gcónaí riamh
esperanto|eo|LATIN|ĉĝĥĵŝŭ|ojn ajn|la kaj estas de en al por kun ne ke aŭ ĉiam neniam antaŭ ĉiuj
sesotho|st|LATIN|||ho le ka ea ya ba tsa tse hore ha bakeng kapa empa kamehla pele tsohle
russian|ru|CYRILLIC|ыэёйъья||и в не на с по для из что это
serbian|sr|CYRILLIC|ђјљњћџ||и у не на се су за од са да
arabic|ar|ARABIC|ةيكىأإ||في من على إلى
persian|fa|ARABIC|پچژگکی||در از به را است
hindi|hi|DEVANAGARI|||है हैं में के की को से और नहीं
nepali|ne|DEVANAGARI||हरू हरूको नुहोस्|छ छन् र हो लागि पनि गर्न छैन
greek|el|GREEK|||
armenian|hy|ARMENIAN|||
tamil|ta|TAMIL|||
yiddish|yi|HEBREW|װױײ||און איז דער די ניט נישט פון מיט
"""
_SHORTEST, _LONGEST = 3, 64
_SAMPLE = 4000  # Characters that a text's language is judged by.
_CODE = r"```[\s\S]*?(?:```|\Z)|`[^`\n]*+`"
_PUNCTUATION = str.maketrans(dict.fromkeys("'’,;:!?¿¡()\"«»„“”*", " "))
# Python's \w leaves out combining marks, which are the vowels of many scripts.
_LETTERS = r"(?:[^\W\d_]|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0b82-\u0bd7])++"


class Language(NamedTuple):
    name: str
    code: str
    script: str
    letters: str
    endings: tuple[str, ...]
    words: frozenset[str]


@cache
def languages() -> list[Language]:
    rows = (row.split("|") for row in _TABLE.strip().replace("\n ", " ").split("\n"))
    return [
        Language(name, code, script, letters, tuple(endings.split()), frozenset(words.split()))
        for name, code, script, letters, endings, words in rows
    ]


def native_stems(text: str) -> list[str]:
    """The marked stems of the words that are not English, in order. Code has none."""
    prose = compiled(_CODE).sub(" ", text) if "`" in text else text
    votes = _votes(prose[:_SAMPLE])
    latin = _likeliest("LATIN", votes)
    if not latin and prose.isascii():
        return []
    by_script, found = {"LATIN": latin}, []
    for word in plain_words(prose):
        if (script := _script(word[0])) not in by_script:
            by_script[script] = _likeliest(script, votes)
        if (language := by_script[script]) and word not in language.words:
            found.append(_stem(language.name, language.code, word))
    return found


def plain_words(text: str) -> list[str]:
    """The words that a stemmer could take: in lower case, and with their accents."""
    lowered = unicodedata.normalize("NFKC", text).replace("İ", "i").lower()
    return [w for w in compiled(_LETTERS).findall(lowered) if _SHORTEST <= len(w) <= _LONGEST]


@lru_cache(maxsize=1 << 12)
def possible_stems(word: str) -> Sequence[str]:
    """The marked stem of one of `plain_words` in each language that is written like it."""
    places = _places_by_script().get(_script(word[0]), ())
    return [_stem(*languages()[place][:2], word) for place in places if place]


def codes_of(stems: Iterable[str]) -> frozenset[str]:
    """The languages that the marked ones among these stems are of."""
    return frozenset(stem.split(STEM_MARK)[1] for stem in stems if stem.startswith(STEM_MARK))


@lru_cache(maxsize=1 << 14)
def stems_in(codes: frozenset[str], text: str) -> tuple[str, ...]:
    """The marked stems of a short text's words, in just those languages."""
    wanted = [language for language in languages() if language.code in codes]
    return tuple(_stem(*language[:2], word) for word in plain_words(text) for language in wanted)


def _votes(prose: str) -> Counter[int]:
    """How much speaks for each language, by its place in the table."""
    tokens = prose.lower().replace(". ", " ").rstrip(". ").translate(_PUNCTUATION).split()
    return Counter(chain.from_iterable(map(_speaks_for, tokens)))


@lru_cache(maxsize=1 << 16)
def _speaks_for(token: str) -> Sequence[int]:
    """A common word counts twice, and a letter or an ending once."""
    if known := _places_by_word().get(token):
        # A lone letter is as likely an option or a variable.
        return known * (2 if len(token) > 1 or not token.isascii() else 1)
    if token.isascii() and not (len(token) > 4 and token.endswith(_endings())):
        return ()
    letters, listed = set(token), list(enumerate(languages()))
    return [
        *(place for place, language in listed if not letters.isdisjoint(language.letters)),
        *(place for place, language in listed if token.endswith(language.endings)),
    ]


def _likeliest(script: str, votes: Counter[int]) -> Language | None:
    """None for English, and for a script that has no stemmer."""
    places = _places_by_script().get(script, [0])
    voted: Iterable[int] = [place for place in votes if languages()[place].script == script]
    # Most of what is written in Hebrew letters is not Yiddish.
    default = 0 if script == "HEBREW" else places[0]
    best = max(sorted(voted), key=votes.__getitem__, default=default)
    return languages()[best] if best else None


@cache
def _places_by_word() -> dict[str, list[int]]:
    places = defaultdict(list, {word: [0] for word in STOP_WORDS - {"ve"}})  # Turkish: "and".
    for place, language in enumerate(languages()):
        for word in language.words:
            places[word].append(place)
    return places


@cache
def _places_by_script() -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, language in enumerate(languages()):
        places[language.script].append(place)
    return places


@cache
def _endings() -> tuple[str, ...]:
    return tuple(ending for language in languages() for ending in language.endings)


@lru_cache(maxsize=1 << 12)
def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


@cache
def _stemmer(name: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(name, 0)


@lru_cache(maxsize=1 << 16)
def _stem(name: str, code: str, word: str) -> str:
    """Accents go only afterwards, as a stemmer's endings have them."""
    found = _stemmer(name).stemWord(word) or word
    bare = compiled("[\u0300-\u036f]").sub("", unicodedata.normalize("NFD", found))
    return f"{STEM_MARK}{code}{STEM_MARK}{bare}"
