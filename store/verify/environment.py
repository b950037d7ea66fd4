"""The environment variables that a file reads or sets, by whole name or by prefix."""

import re
from collections.abc import Iterator
from itertools import filterfalse

from aimem.store.verify.syntax import ARGUMENT, Source, Span

_REACH = 300
_UPPER = r"[A-Z_][A-Z\d_]++"
_ENV_CALL = re.compile(
    r"(?:(?i:env)(?:iron(?:ment)?)?(?:_?[Vv]ar(?:iable)?|_?(?i:or|int|bool|str|string|default))*+"
    r"(?:\.get|\.fetch|\.pop|\.setdefault|::var(?:_os)?)?!?)[(\[]\s*+"
    rf"(?P<name>{ARGUMENT}|f?\"[^\"\n]++\"|`[^`\n]++`)(?=[,)\]])"
)
_ENV_NAMED = re.compile(
    rf"(?:\benv\??\.(?={_UPPER}\b)"
    r"""|\b(?i:env(?:_?vars?|config)?) ?[=:]\s*+(?:\[\]string\{{)?["'])"""
    rf"(?P<name>{_UPPER})\b"
)
_ENV_UNPACKED = re.compile(r"\{([^{}]{1,1000})\} = (?:process|Bun|import\.meta)\.env\b(?![.\[])")
_EXPANDED = re.compile(
    rf"(?:\$[{{(]?|export |ENV |ARG |secrets\.)(?P<name>{_UPPER})\b"
    r"(?:(?::?=|:-|(?<!\$)-(?=[^}\s]++\}))(?P<default>[^}\s]++))?"
)
_ENV_DEFAULT = re.compile(
    r"""(?:,\s*+(?:default=)?|[)\]]? (?:\?\?|\|\||\?:|or) |\)\.unwrap_or(?:_else)?\((?:\|_\| )?)"""
    r"""("[^"\n]*+"|'[^'\n]*+'|-?\d[\d_.]*+|(?i:true|false)\b)"""
)
_ENV_PREFIX = re.compile(
    r"(?:(?i:env(?:var)?_?prefix)(?:: ?[&\w]++)?|Environment::with_prefix|Env::prefixed"
    r"""|envconfig\.(?:Must)?Process|EnvironmentVariables) ?[=:(]\s*+["'](?P<name>\w++)["']"""
)
_ENV_BUILT = re.compile(
    r"""["'`](?P<name>[A-Z][A-Z\d_]*+)(?<=_)(?:[$#]?\{|%s|\\\(|["'] ?(?:\+|\.\.?|<>) )"""
)
_QUOTED = re.compile(r"""["']\w+["']""")
_WHOLE = re.compile(r"""\w++|["']\w++["']""")
_OPENS = re.compile(r"""(?:f?["'`][$#]?\{)?(\w++)""")  # The variable that a name starts with.
_PIECE = re.compile(
    r"""[$#]?\{(\w++)\}|(?<![\w"'`])f?["'`]|["'`]|\s*+(?:\+|\.\.?|<>)\s*+|(\w++)|(.)"""
)


def find_environment(source: Source) -> Iterator[Span]:
    yield from _reads(source)
    if source.language == "shell" or not source.is_program:
        yield from _expansions(source)
        yield from _exports(source)


def may_build_names(text: str) -> bool:
    """A quick no for a file that has no `env_prefix`, with no parse."""
    hinted = _hinted(text)
    if hinted and (_ENV_BUILT.search(text) or any(_ENV_PREFIX.match(text, at) for at in hinted)):
        return True
    arguments = {found["name"].strip() for at in hinted if (found := _ENV_CALL.match(text, at))}
    for argument in filterfalse(_WHOLE.fullmatch, arguments):
        variable = _OPENS.match(argument)
        is_constant = variable and re.search(rf"""{variable[1]}\b[^\n(]*?\s*["']\w+["']""", text)
        if is_constant or re.fullmatch(_UPPER, _spelled(argument, {})[0]):
            return True
    return False


def _hinted(text: str) -> list[int]:
    """To try the patterns only where they can start is many times quicker than to search."""
    return [hint.start() for hint in re.finditer(b"env", text.encode("ascii", "replace").lower())]


def _expansions(source: Source) -> Iterator[Span]:
    """What a script, a Makefile or a settings file expands without having set it, or exports."""
    live = source.live
    own = {s.name for s in source.spans if s.name not in live[slice(*s.value)][:_REACH]}
    for found in _EXPANDED.finditer(live):
        is_expanded = source.language != "shell" or source.is_code(found.start())
        if is_expanded and (found["name"] not in own or not found[0].startswith("$")):
            value = found.span("default") if found["default"] else (0, 0)
            yield Span("env", *found.span(), found["name"], found.span("name"), value=value)


def _exports(source: Source) -> Iterator[Span]:
    """The keys of a `.env` file or of an `env` table, and Make's `NAME ?= default`."""
    for span in source.spans:
        is_listed = (
            span.parent.endswith(("env", "environment", "variables")) and span.name.isupper()
        )
        is_set = is_listed or source.language == ".env"
        if is_set or source.live[span.name_at[1] : span.end].lstrip().startswith("?="):
            yield Span("env", span.start, span.end, span.name, span.name_at, value=span.value)


def _reads(source: Source) -> Iterator[Span]:
    live = source.live

    def env(name: str, found: re.Match[str], kind: str = "env") -> Span:
        default = _ENV_DEFAULT.match(live, found.end())
        value = default.span(1) if default and kind == "env" else (0, 0)
        return Span(kind, *found.span(), name, found.span(), value=value)

    if not (hinted := _hinted(live)):
        return

    def matches(pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        return filter(None, (pattern.match(live, offset) for offset in hinted))

    strings = (
        (s.name, live[slice(*s.value)]) for s in source.spans if s.value[1] - s.value[0] < 80
    )
    calls = list(matches(_ENV_CALL))
    constants = {n: text[1:-1] for n, text in strings if _QUOTED.fullmatch(text)} if calls else {}
    for found in calls:
        name, is_whole = _spelled(found["name"], constants)
        if source.is_code(found.start()) and re.fullmatch(_UPPER, name):
            yield env(name, found, "env" if is_whole else "env_prefix")
    for found in matches(_ENV_NAMED):
        yield env(found["name"], found)
    for found in _ENV_UNPACKED.finditer(live) if ".env" in live else ():
        yield from (env(name, found) for name in re.findall(rf"(?:^|,)\s*+({_UPPER})\b", found[1]))
    for found in (*matches(_ENV_PREFIX), *_ENV_BUILT.finditer(live)):
        yield env(found["name"].upper().rstrip("_") + "_", found, "env_prefix")


def _spelled(expression: str, constants: dict[str, str]) -> tuple[str, bool]:
    """As much of a name as strings and the file's constants spell, and whether that is all."""
    name, is_quoted = "", False
    for piece in _PIECE.finditer(expression[:_REACH].strip()):
        variable = piece[1] or (None if is_quoted else piece[2])
        if piece[3] or (variable and variable not in constants):
            return name, False
        is_quoted ^= piece[0][-1] in "\"'`"
        name += constants[variable] if variable else piece[2] or ""
    return name, True
