"""What a reader said of a statement, and whether that still stands.

An answer is kept as an anchor, so that it has a history, is undone and syncs as any change does.
Rewording or confirming a memory records its anchors anew, which drops the answer.
"""

from __future__ import annotations

from typing import NamedTuple

from aimem.store.base.errors import InvalidInput
from aimem.store.base.model import AUDIT, Anchor, Finding, Memory, text_key
from aimem.store.base.redaction import MARK, redacted_lines
from aimem.store.base.text import decode, split_lines
from aimem.store.verify.cache import digest
from aimem.store.verify.resolver import RepoState, is_commit_id
from aimem.store.verify.trees import Tree


class KeptAnswer(NamedTuple):
    verdict: str = ""
    author: str = ""
    commit: str = ""
    wording: str = ""  # The key of the text that was read.
    path: str = ""
    quote: str = ""
    why: str = ""
    text: str = ""
    files: str = ""  # With no quote: the files whose hunks were shown, one a line,
    contents: str = ""  # and the digest of what they held.

    @classmethod
    def of(cls, memory: Memory) -> KeptAnswer | None:
        """The last one on the memory as it is worded now. Another device may have written it."""
        for anchor in memory.anchors or ():
            if anchor.kind == AUDIT and anchor.seen.get("wording") == text_key(memory.text):
                said = {k: v for k, v in anchor.seen.items() if k in cls._fields and type(v) is str}
                kept = cls(**said)
                return kept if is_commit_id(kept.commit) else kept._replace(commit="")
        return None

    def as_anchor(self) -> Anchor:
        return Anchor(AUDIT, self.verdict, False, {k: v for k, v in self._asdict().items() if v})

    @property
    def paths(self) -> list[str]:
        return [self.path] if self.quote else self.files.splitlines()

    def stands(self, tree: Tree) -> bool:
        if self.quote:
            return quoted_line(tree, self.path, self.quote) is not None
        return bool(self.paths) and self.contents == contents_digest(tree, self.paths)

    def finding(self, memory: Memory, repo: RepoState) -> Finding | None:
        """None once it has lapsed, or if the reader could not tell."""
        for path in self.paths:
            repo.depend_on(path)
        if self.verdict not in ("holds", "false") or not self.stands(repo.now):
            return None
        finding = Finding(AUDIT, self.paths[0], "ok", evidence=f"{self.author} read it as true")
        finding = finding._replace(line=memory.source.line if memory.source else None)
        if self.quote:
            line = quoted_line(repo.now, self.path, self.quote)
            finding = finding._replace(path=self.path, path_line=line, was=self.quote)
        if self.verdict == "holds":
            return finding
        evidence = f"{self.author} read it as false" + (f": {self.why}" if self.why else "")
        return finding._replace(status="changed", evidence=evidence, now=self.text or None)


def contents_digest(tree: Tree, paths: list[str]) -> str:
    return digest(*map(tree.content, paths))


def quoted_line(tree: Tree, path: str, quote: str) -> int | None:
    """Where the file holds the quote, however it is indented or wrapped."""
    wanted = "".join(quote.split())
    try:
        text = tree.text(path) if quote.isascii() else ""
        text = text or decode(tree.content(path) or b"").text
    except InvalidInput:
        return None
    # What is kept has no secret, so it is compared with the file as it would be shown.
    lines = redacted_lines(text) if MARK in quote else split_lines(text)
    squeezed = ["".join(line.split()) for line in lines]
    offset = "".join(squeezed).find(wanted)
    for number, line in enumerate(squeezed if wanted and offset >= 0 else (), 1):
        if (offset := offset - len(line)) < 0:
            return number
    return None
