"""The parameters that a function is said to take."""

import re
from collections.abc import Iterator

from aimem.store.base.model import Finding
from aimem.store.base.redaction import redact
from aimem.store.verify.claims import Line
from aimem.store.verify.commits import Past
from aimem.store.verify.facts import Definition
from aimem.store.verify.kinds.values import files_declaring
from aimem.store.verify.names import defined_in, places, words_in
from aimem.store.verify.resolver import Claim, RepoState, Resolution, Resolver, when
from aimem.store.verify.trees import Tree

_CALL = re.compile(r"(?<![\w-])(?P<name>[A-Za-z_]\w{2,80}+)\((?P<parameters>[^\n]{1,300})")
_RECEIVER = re.compile(r"&?(?:mut )?(?:self|cls|this)\b")
_OPTIONAL = re.compile(r"=|\?\s*:|\\\\|^\*|\.\.\.|^&\w+$|^vararg |^params |^/$|^\w+:$")


def _parameters(text: str) -> list[str] | None:
    """Those before the bracket that closes the list. None if there is no such bracket."""
    found, depth, start = [], 0, 0
    for index, mark in enumerate(text.replace("->", "  ").replace("=>", "  ")):
        depth += (mark in "([{<") - (mark in ")]}>")
        if depth < 0 or (mark == "," and not depth):
            found.append(text[start:index].strip())
            start = index + 1
        if depth < 0:
            return [each for each in found if each and not _RECEIVER.match(each)]
    return None


def _parameters_of(function: Definition) -> list[str] | None:
    _, bracket, rest = function.signature.partition("(")
    return _parameters(rest) if bracket else None


def _functions(tree: Tree, path: str, name: str) -> list[tuple[Definition, list[str]]]:
    found = (each for each in defined_in(tree, path, name) if each.kind == "function")
    return [(each, listed) for each in found if (listed := _parameters_of(each)) is not None]


def _takes(parameters: list[str], count: int) -> bool:
    optional = [each for each in parameters if _OPTIONAL.search(each)]
    is_open = any(re.search(r"^\*\w|\.\.\.|^vararg |^params ", each) for each in optional)
    return len(parameters) - len(optional) <= count and (is_open or count <= len(parameters))


class Signatures(Resolver):
    """A function that is written with its own parameters, and now takes more or fewer."""

    kind = "signature"
    searches_code = True

    def claims(self, line: Line) -> Iterator[Claim]:
        for found in _CALL.finditer(line.text) if line.mode in ("prose", "code") else ():
            listed = _parameters(found["parameters"])
            is_named = listed and all(re.match(r"[&*]*+[A-Za-z_$]\w*+(?![.(])", p) for p in listed)
            if listed and is_named and (line.mode == "code" or line.is_quoted(found.start())):
                name, span = found["name"], (found.start(), found.end("name") + 1)
                yield self._claim(line, *span, subject=name, name=name, said=", ".join(listed))

    def words(self, name: str) -> list[str]:
        return [name]

    def locate(self, claim: Claim, tree: Tree) -> Resolution | None:
        written = [set(words_in(each)) for each in _parameters(f"{claim.said})") or ()]
        # One bare word is as often an argument that happens to be called so.
        if sum(map(len, written)) < 2:
            return None
        for path in files_declaring(tree, claim.name, *words_in(claim.said)):
            for each, listed in _functions(tree, path, claim.name):
                pairs = zip(written, listed, strict=False)
                if len(listed) == len(written) and all(w <= set(words_in(p)) for w, p in pairs):
                    seen = Resolution(path, claim.name, each.line, str(len(listed)))
                    return seen._replace(owner=each.parent)
        return None

    def is_worth_tracing(self, claim: Claim, now: Tree, past: Past) -> bool:
        if not now.holders(claim.name):  # Then it is the symbol that has gone.
            return False
        wrapped = (p for p in places(now, claim.name, past.has_changed) if p.after == "(")
        return any(p.is_declaration for p in wrapped) or any(
            place.is_heading for place in past.lost_lines(claim.name)
        )

    def judge(self, subject: str, seen: Resolution, repo: RepoState) -> Finding | None:
        def alike(tree: Tree) -> list[tuple[Definition, list[str]]]:
            return [f for f in _functions(tree, seen.path, seen.name) if f[0].parent == seen.owner]

        def held(tree: Tree) -> list[Definition]:
            return [each for each, listed in alike(tree) if _takes(listed, count)]

        count = int(seen.value) if seen.value.isdecimal() else 0
        repo.depend_on(seen.path)
        if fitting := held(repo.now):
            return self._holds(subject, seen.path, fitting[0].line)
        if not (found := alike(repo.now)):
            return None
        change, (function, listed) = repo.breaking_change(seen, held), found[0]
        now, evidence = redact(f"{subject}({', '.join(listed)})"), f"changed {when(change)}"
        moved = Finding(self.kind, subject, "moved", now, evidence=evidence, was=seen.said)
        return moved._replace(
            commit=change and change.commit, path=seen.path, path_line=function.line
        )
