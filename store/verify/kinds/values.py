"""The value that a definition is said to have, as in "`TIMEOUT` is 30"."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import permutations
from typing import NamedTuple

from aimem.store.base.model import Finding
from aimem.store.base.redaction import redact
from aimem.store.verify.claims import Line
from aimem.store.verify.commits import Past
from aimem.store.verify.facts import Definition, literal
from aimem.store.verify.kinds.programs import has_a_parser
from aimem.store.verify.names import (
    Place,
    defined_in,
    files_with,
    parts_of,
    places,
    places_in,
    words_in,
)
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree, is_product, is_settings

_NUMBER = r"-?\d{1,3}(?:,\d{3}){1,5}(?!\d)|-?\d[\d_]{0,20}+(?:\.\d{1,12}+)?"
_STRING = r"""'[^'\n]{1,80}'|"[^"\n]{1,80}["]"""
_LITERAL = rf"(?:{_NUMBER})(?=[LlUuFf]{{0,3}}+(?!\.?\w))|(?i:true|false)\b|{_STRING}"
_STATED = re.compile(
    r"(?<![\w/-])(?P<name>[A-Za-z_][\w-]{2,80}+)(?=[`*\"]{0,3}\)?"
    r"(?: (?:constant|setting|option|key|value|variable))?(?: in `?[\w/-]{1,80}+\.\w{1,8}+`?)?"
    r"(?P<verb> {0,40}(?:=|:=|\|) {0,40}|:\*{0,2} |(?: \(| [-–—] )(?=`?\d)"
    r"|[ (,:-]{1,3}(?:is (?:currently |now )?(?:set to )?|set to |equals |of "
    r"|(?:which )?[Dd]efaults?(?: to| is|:)? ))"
    rf"[`*]{{0,2}}(?P<value>{_LITERAL}|(?<=`)[\w./:-]{{1,80}}(?=`)|\d{{1,9}}(?=(?:m?s|[mhd])\b)))"
)
SMALL_NUMBERS = {
    word: str(number)
    for number, word in enumerate(
        "two three four five six seven eight nine ten eleven twelve".split(),  # noqa: SIM905
        2,
    )
}
_AMOUNT = re.compile(
    r"(?<![\w.,:/#$@=<>+-])(?:(?:\d{1,3}(?:,\d{3}){1,5}|\d{1,12}+(?:\.\d{1,6}+)?)"
    rf"(?=(?:m?s|[mhd%]|[KMG]i?B)?(?![\w/:+-]|[.,]\d)|/[a-z]|-[a-z])|(?:{'|'.join(SMALL_NUMBERS)})\b)"
)
# What to set it to, or what would follow if it were so, is no claim about the code.
_SUPPOSED = re.compile(
    r"(?i)(?:\b(?:if|when|unless)|(?:^|[.:;,*-] )(?:set|pass|try|export|run with)) \W{0,3}$"
)
_NOT_AS_IT_IS = re.compile(
    r"(?i)\b(?:if|unless|e\.g|example|try|pass|set|raise|lower|increase|was|were|from)\b"
)
_DEFAULT = re.compile(r"(?i)\bdefaults?(?: to| is| value is|:| of)?[ `*]{1,3}$")
_SHAPED = re.compile(r"[_-]|[a-z][A-Z]|^[A-Z\d]+$")
_ONE_NUMBER = re.compile(
    r"(?P<head>[^\d\"']{0,60})(?<!\w)(?P<number>\d[\d_]*+(?:\.\d++)?)(?P<tail>.*)"
)
_FILLER = re.compile(
    r"the|and|are|for|with|per|has|have|its|this|that|each|every|than|use[sd]?|only|most|least"
    r"|defaults?|after|before|about|all|any|not|can|will|must|should"
)
_CONSTRUCTORS = ("__init__", "constructor", "initialize", "init", "new")
_MOST_PARSED = 5
_MOST_AMOUNTS = 4  # In a line with more, nobody can tell which belongs to what.
# How it is written: beside its name, in a sample, in the same sentence, or with no name at all.
_SAID, _SHOWN, _SAMPLED, _NEAR, _UNNAMED = "said", "shown", "sampled", "near", "unnamed"


class Setting(NamedTuple):
    path: str
    definition: Definition
    value: str  # As the code spells it, less its quotes.
    rest: str  # Such as `*time.Second`.
    is_text: bool

    def is_value(self, stated: str) -> bool:
        """The number 3.10 is 3.1, but the string "3.10" is not "3.1"."""
        if self.is_text and "." in stated:
            return self.value == stated
        return plain_value(self.value) == plain_value(stated)

    def agrees_with(self, seen: Resolution) -> bool:
        if not seen.kind:  # The first release kept neither its spelling nor all of its unit.
            is_same = plain_value(self.value) == seen.value
            return is_same or _worked_out(self.value + self.rest) == seen.value
        if self.rest == seen.form:
            return self.is_value(seen.value)
        return _worked_out(self.value + self.rest) == _worked_out(seen.value + seen.form)


def _worked_out(value: str) -> str:
    """`5*60` is 300."""
    is_product = re.fullmatch(r"\d{1,20}(?:\*\d{1,20}){1,5}", value)
    return str(math.prod(map(int, value.split("*")))) if is_product else value


def plain_value(spelled: str) -> str:
    """The same however a number or a truth value is written."""
    text = spelled.strip("\"'")
    if re.fullmatch(_NUMBER, text):
        number = text.replace("_", "").replace(",", "")
        return number.rstrip("0").rstrip(".") if "." in number else number
    return text.lower() if text.lower() in ("true", "false") else text


def _setting(path: str, definition: Definition) -> Setting | None:
    spelled = definition.value
    if (value := literal(spelled)) is not None:
        is_text = "'" in spelled or '"' in spelled
        return Setting(path, definition, value if is_text else value.replace("_", ""), "", is_text)
    if definition.kind == "key" and re.fullmatch(r"[\w./:-]+", spelled):
        amount = re.fullmatch(r"(\d+)([A-Za-z]{1,3})", spelled)
        number, unit = amount.groups() if amount else (spelled, "")
        return Setting(path, definition, number, unit, True)
    found = _ONE_NUMBER.fullmatch(spelled)
    if not found or re.search(r"[\[{\"',]", spelled):
        return None
    rest = "".join((f"{found['head']}…" * bool(found["head"]) + found["tail"]).split())
    return Setting(path, definition, found["number"].replace("_", ""), rest, False)


def _in_file(tree: Tree, path: str, name: str, function: str = "") -> list[Setting]:
    """What gives that name a value or, given a function, which default its parameter has."""
    if name.startswith("--"):
        has_defaults = tree.file(path).derive(has_a_parser)
        found = tree.facts(path).named(name, "flag") if has_defaults else []
    else:
        found = defined_in(tree, path, name)
    found = [each for each in found if not function or _function_of(each) == function]
    return [setting for each in found if (setting := _setting(path, each))]


def _function_of(parameter: Definition) -> str:
    """A constructor goes by the name of its class."""
    *_, owner, function = ["", *parameter.parent.split(".")]
    return "" if parameter.kind != "parameter" else owner if function in _CONSTRUCTORS else function


def _as_searched(value: str) -> str:
    return plain_value(value).replace("_", "").lower()


def _may_set(place: Place) -> bool:
    return not place.is_comment and bool(
        re.search(r"""[\d"']|(?i:true|false)|[:=] ?\w""", place.after)
    )


def _files_setting(tree: Tree, name: str, stated: str, *, needs_it: bool = False) -> list[str]:
    """Those that may give it a value, and first those whose line has the stated one."""
    found = tree.derive(_setters, name.lstrip("-"))
    value = re.compile(rf"(?<![a-z\d]){re.escape(stated)}(?!\d)")
    agreeing = [path for path, after in found if value.search(after)]
    others = [path for path, _ in found] if agreeing or not needs_it else []
    return list(dict.fromkeys(agreeing + others))[:_MOST_PARSED]


def _setters(tree: Tree, name: str) -> list[tuple[str, str]]:
    """The file of each line that may give it a value, and what follows the name there."""
    found = []
    for place in places(tree, name, is_product):
        if place.is_quoted or place.before.endswith("--"):
            # An option's default is often some lines below its name.
            found.append((place.path, tree.text(place.path)[place.offset : place.offset + 300]))
        elif _may_set(place) and place.promise:
            found.append((place.path, place.after))
    return [(path, after.replace("_", "").lower()) for path, after in found]


def _lost_settings(past: Past, name: str) -> set[str]:
    """What followed the name in the lost lines that may have given it a value."""
    lost = past.lost_lines(name)
    kept = (p for p in lost if p.promise or p.is_quoted or p.before.endswith("--"))
    return {place.after.replace("_", "").lower() for place in kept}


def _settings(tree: Tree, name: str, stated: str) -> list[Setting]:
    paths = _files_setting(tree, name, _as_searched(stated), needs_it=True)
    return [setting for path in paths for setting in _in_file(tree, path, name)]


def _is_set_to(tree: Tree, name: str, stated: str) -> bool:
    """Whether any of its `_settings` agrees. Only the files in which one could are parsed."""
    value = _as_searched(stated)
    return any(
        setting.is_value(stated)
        for path in _files_setting(tree, name, value, needs_it=True)
        if name[0] == "-" or any(p.may_be_given(tree, value) for p in places_in(tree, path, name))
        for setting in _in_file(tree, path, name)
    )


def _defaults(tree: Tree, function: str, stated: str) -> Iterator[Setting]:
    for path in files_declaring(tree, function, plain_value(stated)):
        parameters = (d for d in tree.facts(path).definitions if _function_of(d) == function)
        yield from filter(None, (_setting(path, each) for each in parameters))


def files_declaring(tree: Tree, function: str, *words: str) -> list[str]:
    """Those that may define the function, with those words soon after its name."""
    heads = tree.derive(_headings, function)
    paths = (path for path, head in heads if all(word in head for word in words))
    return list(dict.fromkeys(paths))[:_MOST_PARSED]


def _headings(tree: Tree, function: str) -> list[tuple[str, str]]:
    found = (place for place in places(tree, function, is_product) if place.is_heading)
    return [(p.path, tree.text(p.path)[p.offset : p.offset + 1000]) for p in found]


def _stem(word: str) -> str:
    return re.sub(r"(?:ie[sd]|y|ed|ing|e?s|e)$", "", word.lower())


def _constant_names(cues: str) -> set[str]:
    """What a constant for the amount may be called, going by the words around it."""
    forms = [
        {word, word.removesuffix("s"), re.sub(r"(?:ied|y)$", "ies", word)} for word in cues.split()
    ]
    singles = [(first, word) for each in forms for word in each for first in ("max", "min")]
    pairs = [(a, b) for one, other in permutations(forms, 2) for a in one for b in other]
    defaults = [("default", *parts) for parts in (*pairs, *((w,) for each in forms for w in each))]
    names = {"_".join(parts).upper() for parts in (*singles, *pairs, *defaults)}
    for first, *rest in (*singles, *defaults):
        names |= {start + "".join(map(str.title, rest)) for start in (first, first.title())}
    return names


def _cue_words(text: str) -> list[str]:
    return [w for w in re.findall(r"[a-z]{3,20}", text.lower()) if not _FILLER.fullmatch(w)]


def _is_run(line: Line, stated: re.Match[str]) -> bool:
    """Whether it is part of a command, as in `DEBUG=1 make`, and so sets what it names."""
    around = (span.text for span in line.spans if span.start <= stated.start() < span.end)
    has_more = " " in next(around, "").replace(stated["value"], "")
    return "$" in stated["value"] or (stated["verb"] == "=" and has_more)


class Values(Resolver):
    kind = "value"
    searches_code = True

    def claims(self, line: Line) -> Iterator[Claim]:
        stated = list(self._beside_their_names(line))
        yield from stated
        is_prose = line.mode == "prose"
        amounts = list(_AMOUNT.finditer(line.text, 0 if is_prose else line.comment_start, 2000))
        for amount in amounts if len(amounts) <= _MOST_AMOUNTS else ():
            is_ordinal = not line.text[: amount.start()].strip(" >#*|") and not line.lead
            is_twin = sum(other[0] == amount[0] for other in amounts) > 1
            if not (is_ordinal or is_twin or any(c.start == amount.start() for c in stated)):
                claims = self._in_a_sentence(line, amount)
                yield from (c for c in claims if all(c.name != other.name for other in stated))

    def _beside_their_names(self, line: Line) -> Iterator[Claim]:
        for found in _STATED.finditer(line.text):
            name, verb, is_prose = found["name"], found["verb"].strip(), line.mode == "prose"
            # In a sample, only a line that does nothing but set the name could be quoting the code.
            lead = line.text[: found.start()].split() if found.start() < 200 else ["…"]
            is_definition = set(lead) <= {"const", "export", "pub", "static", "final"}
            is_supposed = _SUPPOSED.search(line.text[max(found.start() - 40, 0) : found.start()])
            is_quoting = line.mode == "code" and is_definition and verb in ("=", ":=")
            stated = line.text[found.start() : found.end("value")]
            is_marked = line.is_quoted(found.start()) or _SHAPED.search(name)
            is_claim = is_quoting or (is_prose and not is_supposed and not _is_run(line, found))
            if is_claim and is_marked and redact(stated) == stated:
                quote = int(found["value"][0] in "\"'")
                span = (found.start("value") + quote, found.end("value") - quote)
                form = _SAMPLED if not is_prose else _SHOWN if verb in ("=", ":") else _SAID
                said, spelled = plain_value(found["value"]), found["value"].strip("\"'")
                yield self._claim(
                    line, *span, subject=name, name=name, form=form, said=said, role=spelled
                )

    def _in_a_sentence(self, line: Line, amount: re.Match[str]) -> Iterator[Claim]:
        """As in "`upload()` makes 3 retries by default", or "Sessions last 30 days"."""
        first, last = line.sentence(*amount.span())
        before, after = line.text[first : amount.start()], line.text[amount.end() : last]
        spelled = SMALL_NUMBERS.get(amount[0], amount[0])
        is_code = any(s.start <= amount.start() < s.end and s.text != amount[0] for s in line.spans)
        is_default = _DEFAULT.search(before) or "by default" in (before + after).lower()
        if is_code or (_NOT_AS_IT_IS.search(before) and not _DEFAULT.search(before)):
            return
        cues = " ".join([*_cue_words(before)[-3:], *_cue_words(after)[:2]])
        claim = self._claim(line, *amount.span(), said=plain_value(spelled), role=spelled)
        named = [
            mention.text
            for mention in line.marked
            if first <= mention.start < last
            and re.fullmatch(r"(?:--)?[A-Za-z_][\w-]{2,80}", mention.text)
            if mention.alone
            or mention.text.startswith("--")
            or _SHAPED.search(mention.text[1:].replace("-", ""))
        ]
        bases = (*cues.split(), *["default"] * bool(is_default))
        for name in named if len(named) <= 2 else ():
            yield claim._replace(subject=name, name=name, form=_NEAR, bases=bases)
        if not named and cues and spelled not in ("0", "1") and line.mode == "prose":
            subject = amount[0] + "".join(re.findall(r"^(?:[ -]?[A-Za-z%]++)", after))
            yield claim._replace(subject=subject, name=f" {cues}", form=_UNNAMED)

    def words(self, name: str) -> Iterable[str]:
        return _constant_names(name) if name.startswith(" ") else words_in(name)

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        """`owner` is the function whose parameter it is, where the claim names only that."""
        stated, function = claim.role, ""
        if claim.form != _UNNAMED and not _is_set_to(tree, claim.name, stated):
            defaults = _defaults(tree, claim.name, stated) if claim.form == _NEAR else ()
            if not any(each.is_value(stated) for each in defaults):
                return None
        if claim.form == _UNNAMED:
            names = sorted(name for name in _constant_names(claim.name) if tree.holders(name))
            found = [s for name in names[:_MOST_PARSED] for s in _settings(tree, name, stated)]
            found = [setting for setting in found if setting.definition.kind == "constant"]
        else:
            found = _settings(tree, claim.name, stated)
        if claim.form == _NEAR and not found:
            cues, function = set(map(_stem, claim.bases)), claim.name
            found = [each for each in _defaults(tree, function, stated) if each.is_value(stated)]
            meant = [s for s in found if cues & set(map(_stem, parts_of(s.definition.name)))]
            found = meant or (found if "default" in claim.bases else [])
            if len(found) != 1:
                return None
        agreeing = [setting for setting in found if setting.is_value(stated)]
        if claim.form == _SAMPLED:
            agreeing = [setting for setting in agreeing if not is_settings(setting.path)]
        is_unanimous = len(agreeing) == len(found)
        # `debug = true` may show how to set it. If the code says nothing else, it quotes the code.
        if not agreeing or (claim.form != _SAID and not is_unanimous):
            return None
        path, best, value, rest, _ = min(agreeing, key=lambda s: s.definition.kind == "key")
        name = best.name if function or claim.form == _UNNAMED else claim.name
        seen = Resolution(path, name, best.line, value, rest, loose=not is_unanimous)
        return seen._replace(kind=best.kind, owner=function, example=claim.form == _UNNAMED)

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        names = _constant_names(claim.name) if claim.form == _UNNAMED else [claim.name.lstrip("-")]
        said = _as_searched(claim.said)
        for name in filter(past.lost.holders, names) if claim.form == _UNNAMED else names:
            if any(said in after for after in past.derive(_lost_settings, name)):
                return True
        if claim.form != _NEAR:
            return False
        # A default may stand on a line of its own.
        files = files_with(now, claim.name.lstrip("-"), is_product)
        is_flag = claim.name.startswith("--")
        return any(
            place.is_heading or (is_flag and place.before.endswith(("-", '"')))
            for path in files
            if re.search(rf"[=:(] ?{re.escape(said)}\b", past.lost.text(path))
            for place in places_in(now, path, claim.name.lstrip("-"))
        )

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        now = repo.now
        repo.depend_on(seen.path)

        def in_file(tree: Tree, path: str) -> list[Setting]:
            found = _in_file(tree, path, seen.name, seen.owner)
            return [setting for setting in found if setting.definition.kind == seen.kind] or found

        settings = in_file(now, seen.path)
        if not settings and (then := repo.then(seen)):
            paths = _files_setting(now, seen.name, _as_searched(seen.value))
            # A namesake that was always there, with a value of its own, is not where this went.
            settings = [
                setting
                for path in paths
                for setting in in_file(now, path)
                if setting.is_value(seen.value)
                or (seen.kind in ("", setting.definition.kind) and not in_file(then, path))
            ]
        for setting in settings:
            if setting.agrees_with(seen):
                repo.depend_on(setting.path)
                return self._holds(subject, setting.path, setting.definition.line)
        if not settings:
            return None
        path, definition, value, rest, _ = settings[0]

        def held(tree: Tree) -> bool:
            return any(s.agrees_with(seen) for p in {seen.path, path} for s in in_file(tree, p))

        change = repo.breaking_change(seen, held)
        if change and path == seen.path and _was_a_namesake(settings, in_file(change.before, path)):
            return None
        shown = redact(f"{seen.name}={value}").removeprefix(f"{seen.name}=")
        is_certain = shown == value and not seen.example and (path == seen.path or not seen.kind)
        is_certain &= all((s.value, s.rest) == (value, seen.form) for s in settings)
        whole = rest.replace("…", shown) if "…" in rest else f"{shown} {rest}".strip()
        name = f"`{seen.name}` " if seen.name != subject else ""
        if whole == seen.value:
            evidence = f"{name}is still {whole}, but what is made of it changed {when(change)}"
            edited = Finding(self.kind, subject, "changed", evidence=evidence, path=path)
            return edited._replace(commit=change and change.commit, path_line=definition.line)
        return Finding(
            self.kind,
            subject,
            "moved",
            now=shown if rest == seen.form else whole,
            evidence=f"{name}was {seen.value}; changed {when(change)}",
            commit=change.commit if change else None,
            path=path,
            path_line=definition.line,
            replacement=value if is_certain else None,
            was=seen.said,
        )


def _was_a_namesake(now: list[Setting], before: list[Setting]) -> bool:
    """Whether the one that was meant has only gone, and left others of its name as they were."""
    had = {(setting.definition.parent, setting.value) for setting in before}
    return len(before) > len(now) and all((s.definition.parent, s.value) in had for s in now)
