"""Finds the files that hold a word. One pass serves every word."""

import hashlib
from collections.abc import Iterable

_SEPARATORS = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256)
)
_FEW = 12  # Up to here, looking for each word beats splitting the file into words.


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


class WordFinder:
    def __init__(self) -> None:
        self.wanted: frozenset[bytes] = frozenset()
        self.found: dict[str, frozenset[bytes]] = {}  # By blob id.

    def expect(self, words: Iterable[str]) -> None:
        """Name every word that will be asked for, so that no file is read twice."""
        wanted = frozenset(word.encode(errors="replace") for word in words)
        scanned = self.found if wanted <= self.wanted else {}
        self.wanted, self.found = wanted, {blob: hits & wanted for blob, hits in scanned.items()}

    def include(self, word: bytes) -> None:
        if word not in self.wanted:
            self.wanted |= {word}
            self.found = {}

    def scan(self, blob: str, content: bytes) -> frozenset[bytes]:
        """The wanted words that the content may hold: never too few, sometimes too many."""
        if blob in self.found:
            return self.found[blob]
        if b"\0" in content[:1024]:
            hits: frozenset[bytes] = frozenset()
        elif len(self.wanted) <= _FEW:
            hits = frozenset([word for word in self.wanted if word in content])
        else:
            hits = self.wanted.intersection(content.translate(_SEPARATORS).split())
        self.found[blob] = hits
        return hits
