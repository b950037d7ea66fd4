"""Takes out of an error message what differs between two runs that fail for one reason."""

import re

_FILE = r"(?:[A-Za-z]:)?[^\s:()]+"
# What tools put before a message: a log's time, progress, their own name, and the file and line.
_PLACE = (
    r"^(?:\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,:+Z-]*\]? +"
    r"|(?:\S*/)?(?:ba|z|da)?sh: (?:line \d+: |\d+: )?"
    r"|\S+: (?:line )?\d+: "
    r"|\w+ ?\.\.\. +"
    r"|\S*/(?=[\w.+-]+: )"
    r"|(?:FAILED|ERROR) \S+\.py\S* - "
    r"|g?make(?:\[\d+\])?: "
    rf"|{_FILE}(?:(?::\d+){{1,2}}(?::| -)|\(\d+,\d+\):|:\(\.\w[^\s)]*\):) "
    r")"
)
# A name such as `@scope/pkg` or `sys/x.h` is the very thing that is missing, not where it is.
_MISSING_NAME = r"(?:module|package|resolve|fatal error:) ['\"]?(?![/\\]|[A-Za-z]:)$"
_SOURCE = r"\.(?:c|cc|cpp):?$"  # A compiler misses these as it misses a header, but by their path.
_ABSENCE = r"no such|not found|not exist|cannot find|no rule|missing|no module|resolve|cannot open"
_FILE_NAME = (
    r"[\w.-]+\.(?:py|[cm]?[jt]sx?|[ch](?:pp)?|cc|go|rs|rb|java|kt|php|sh|o|sql|css|html|md|txt"
    r"|csv|log|json|ya?ml|toml|xml|db|zip|gz"
    r"|tgz|tar|whl|jar|ini|cfg|conf|lock|mk|env|bin|dat|tmp|pdf|png|jpe?g|svg|vue|swift|cs)\W?"
)
# A message like these quotes the data that it was given, which is as incidental as a number.
_BAD_DATA = (
    r"valueerror|invalid|not a valid|unexpected|convert|parse|malformed|duplicate|exists|\[errno "
)
_BAD_NAME = r"option|choice|command|keyword|argument|flag|syntax|token"
_QUOTED = r"(?<!\w)['\"‘“`][^'\"’”`]*['\"’”`]"
_STATUS = r"(?:http\S*|status(?: code)?|error|code|returned):? $"
_WORD = r"[^\s'\"`‘’“”()\[\]<>,;=]+"
_DATE = (
    r"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?(?:\d\d? )?"
    r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d+"
)
_HASH = r"\b(?:0x[0-9a-f]+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d)[0-9a-f]{7,})\b"
_NUMBER = r"(?<![a-z\d])v?\d[\d.:_tz+-]*(?:[mµnk]?s|[kmg]i?b|[mh])?"


def without_place(line: str) -> str:
    for _ in range(3):
        line, found = re.subn(_PLACE, "", line)
        if not found:
            break
    return line


def masked(line: str) -> str:
    """The line in lower case, with every path, number, time and hash made the same."""
    line = re.sub(_DATE, "0", line).lower()
    line = re.sub(r"(?<=['\"])(?:/|[a-z]:\\)[^'\"]*(?=['\"])", "/", line)  # It may hold spaces.
    line = re.sub(r"[;.]? \(?did you mean.*| imported from .*| \(from versions.*", "", line)
    line = re.sub(r"(?<=current branch )\S+", "/", line)
    if not re.search(_ABSENCE, line):  # Then a file's name is only where it happened.
        wording = re.sub(_QUOTED, "", line)
        is_data = re.search(_BAD_DATA, wording) and not re.search(_BAD_NAME, wording)
        what = "" if is_data else r"\b(?:path|directory|folder|file|branch|tag) "
        line = re.sub(f"({what}){_QUOTED}", r"\1/", line)
        line = re.sub(
            _WORD, lambda word: "/" if re.fullmatch(_FILE_NAME, word[0]) else word[0], line
        )
    line = re.sub(_WORD, lambda word: _mask(word[0], line[: word.start()][-20:]), line)
    return re.sub(r"['\"`‘’“”]", "", line).rstrip(".")


def _mask(word: str, before: str) -> str:
    if "://" in word and not word.startswith("file:"):
        word = word.split("/")[2]  # Which server it was does matter.
    elif _is_path(word) and (re.search(_SOURCE, word) or not re.search(_MISSING_NAME, before)):
        return "/"
    elif re.fullmatch(r"[45]\d\d\W?", word) and re.search(_STATUS, before):
        return word
    return re.sub(_NUMBER, "0", re.sub(_HASH, "0", word))


def _is_path(word: str) -> bool:
    if re.search(r"\.\w+:\d+(?::\d+)?\W?$", word) and not re.match(r"[\d.:]+\W?$", word):
        return True
    return ("/" in word or "\\" in word) and not word.startswith("@")
