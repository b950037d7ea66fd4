"""Values of constants and settings, such as "`TIMEOUT` is 30"."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from aimem.store.base.model import Finding
from aimem.store.base.redaction import redact
from aimem.store.verify.claims import Line
from aimem.store.verify.code import Place, places, places_in, words_in
from aimem.store.verify.commits import Past
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree, is_product, is_settings

_NUMBER = r"-?\d{1,3}(?:,\d{3}){1,5}(?!\d)|-?\d[\d_]{0,20}+(?:\.\d{1,12}+)?"
_TYPE = r"[LlUuFf]{0,3}+"  # As in `10L`.
_STRING = r"""'[^'\n]{1,80}'|"[^"\n]{1,80}["]"""
_LITERAL = rf"(?:{_NUMBER})(?={_TYPE}(?!\.?\w))|(?i:true|false)\b|{_STRING}"
_STATED = re.compile(
    r"(?<![\w/-])(?P<name>[A-Za-z_][\w-]{2,80}+)(?=[`*\"]{0,3}\)?"
    r"(?: (?:constant|setting|option|key|value|variable))?(?: in `?[\w/-]{1,80}+\.\w{1,8}+`?)?"
    r"(?P<verb> {0,40}(?:=|:=|\|) {0,40}|:\*{0,2} |(?: \(| [-–—] )(?=`?\d)"
    r"|[ (,:-]{1,3}(?:is (?:currently |now )?(?:set to )?|set to |equals |of "
    r"|(?:which )?[Dd]efaults?(?: to| is|:)? ))"
    rf"[`*]{{0,2}}(?P<value>{_LITERAL}|(?<=`)[\w./:-]{{1,80}}(?=`)|\d{{1,9}}(?=(?:m?s|[mhd])\b)))"
)
_ASSIGNED = re.compile(
    r"""["']?(?:(?: *+:[ \w\[\]<>&'.|]{1,40}?| [\w.]{1,20})? *+(?:=|:=|\?=)|:) *+(?![=>])"""
    rf"(?:\w{{1,12}}\((?:default=)?)?(?P<value>{_LITERAL}){_TYPE}(?P<rest>(?: ?[*+/<-][^#;,\n]*)?)"
)
_DEFINED = re.compile(rf"\s++(?P<value>{_LITERAL}){_TYPE}(?P<rest>(?: ?[*+<-][^/]*)?)")
# What to set it to, or what would follow if it were so, is no claim about the code.
_SUPPOSED = re.compile(
    r"(?i)(?:\b(?:if|when|unless)|(?:^|[.:;,*-] )(?:set|pass|try|export|run with)) \W{0,3}$"
)
_DEFAULTED = re.compile(  # As in getenv("PORT", "8080") and env.PORT ?? 8080.
    rf"""(?:["'], ?(?:default=)?|["']?[\])]{{0,2}} (?:\?\?|\|\||or) |:-)"""
    rf"(?P<value>{_LITERAL})(?P<rest>)"
)
_UNQUOTED = re.compile(r" ?[:=] ?(?P<value>[\w./:-]{1,80})(?P<rest>)\s*(?:#.*)?$")
_SHAPED = re.compile(r"[_-]|[a-z][A-Z]|^[A-Z\d]+$")


class Setting(NamedTuple):
    place: Place
    value: str
    rest: str  # Such as `* time.Second`.

    def is_live(self, tree: Tree) -> bool:
        return self.place.role(tree) == ("string" if self.place.is_quoted else "code")

    def agrees_with(self, seen: Resolution) -> bool:
        return _worked_out(self.value + self.rest) == _worked_out(seen.value + seen.form)


def _worked_out(value: str) -> str:
    """`5*60` is 300."""
    is_product = re.fullmatch(r"\d{1,20}(?:\*\d{1,20}){1,5}", value)
    return str(math.prod(map(int, value.split("*")))) if is_product else value


def _plain(literal: str) -> str:
    text = literal.strip("\"'")
    if re.fullmatch(_NUMBER, text):
        number = text.replace("_", "").replace(",", "")
        return number.rstrip("0").rstrip(".") if "." in number else number
    return text.lower() if text.lower() in ("true", "false") else text


def _given(place: Place) -> re.Match[str] | None:
    """The value that its line gives the name."""
    given = None
    if place.is_declaration or place.is_member:
        given = (_DEFINED if "#define" in place.before else _ASSIGNED).match(place.after)
        given = given or (_UNQUOTED.match(place.after) if is_settings(place.path) else None)
    if not given and ("env" in place.before.lower() or place.before.endswith("${")):
        given = _DEFAULTED.match(place.after)
    return given


def _assignments(found: Iterable[Place]) -> Iterator[Setting]:
    """Those in comments and strings too."""
    for place in found:
        if given := _given(place):
            rest = "".join(given["rest"].partition("//")[0].split())
            yield Setting(place, _plain(given["value"]), rest)


def _settings(found: Iterable[Place], tree: Tree) -> list[Setting]:
    return [setting for setting in _assignments(found) if setting.is_live(tree)]


def _in_file(tree: Tree, path: str, name: str) -> list[Setting]:
    return _settings(places_in(tree, path, name), tree)


class Values(Resolver):
    kind = "value"
    searches_code = True

    def claims(self, line: Line) -> Iterator[Claim]:
        for found in _STATED.finditer(line.text):
            name, is_prose = found["name"], line.mode == "prose"
            is_quoted = any(span.start <= found.start() < span.end for span in line.spans)
            # In a sample, only a line that does nothing but set the name could be quoting the code.
            lead = line.text[: found.start()].split() if found.start() < 200 else ["…"]
            is_definition = set(lead) <= {"const", "export", "pub", "static", "final", '"'}
            is_supposed = _SUPPOSED.search(line.text[max(found.start() - 40, 0) : found.start()])
            is_claim = not is_supposed if is_prose else line.mode == "code" and is_definition
            stated = line.text[found.start() : found.end("value")]
            if is_claim and (is_quoted or _SHAPED.search(name)) and redact(stated) == stated:
                quote = int(found["value"][0] in "\"'")
                span = (found.start("value") + quote, found.end("value") - quote)
                is_said = is_prose and found["verb"].strip() not in ("=", ":")
                form, said = "said" if is_said else "shown", _plain(found["value"])
                yield self._claim(line, *span, subject=name, form=form, name=name, said=said)

    def words(self, name: str) -> list[str]:
        return words_in(name)

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        how, stated = claim.form, claim.said
        found = list(_assignments(places(tree, claim.name, is_product)))
        # Telling a live one costs a lexing, so no more are told than must be.
        agreeing = [setting for setting in found if setting.value == stated]
        agreeing.sort(key=lambda setting: not setting.place.is_declaration)
        best = next((setting for setting in agreeing if setting.is_live(tree)), None)
        if best is None:
            return None
        is_unanimous = not any(s.is_live(tree) for s in found if s.value != stated)
        # `debug = true` may show how to set it. If the code says nothing else, it quotes the code.
        if how == "shown" and not is_unanimous:
            return None
        place, _, rest = best
        seen = Resolution(place.path, claim.name, place.line(tree), stated, rest)
        return seen._replace(loose=not is_unanimous)

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        lost = _assignments(places(past.lost, claim.name, is_product))
        return any(setting.value == claim.said for setting in lost)

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        now = repo.now
        repo.depend_on(seen.path)
        settings = _in_file(now, seen.path, seen.name)
        if not settings and (then := repo.then(seen)):
            settings = _settings(places(now, seen.name, is_product), now)
            # A namesake that was always there, with a value of its own, is not where this went.
            settings = [
                s
                for s in settings
                if s.value == seen.value or not _in_file(then, s.place.path, seen.name)
            ]
        for setting in settings:
            if setting.agrees_with(seen):
                repo.depend_on(setting.place.path)
                return self._holds(subject, setting.place.path, setting.place.line(now))
        if not settings:
            return None
        place, value, rest = settings[0]

        def held(tree: Tree) -> bool:
            found = (s for path in {seen.path, place.path} for s in _in_file(tree, path, seen.name))
            return any(setting.agrees_with(seen) for setting in found)

        change = repo.breaking_change(seen, held)
        is_certain = all((s.value, s.rest) == (value, seen.form) for s in settings)
        shown = redact(f"{seen.name}={value}").removeprefix(f"{seen.name}=")
        return Finding(
            self.kind,
            subject,
            "moved",
            now=shown if rest == seen.form else f"{shown} {rest}".strip(),
            evidence=f"was {seen.value}; changed {when(change)}",
            commit=change.commit if change else None,
            path=place.path,
            path_line=place.line(now),
            replacement=value if is_certain and shown == value else None,
        )
