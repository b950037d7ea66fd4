"""A file's lines as they may be stored or shown."""

from aimem.store.base.encoding import split_lines
from aimem.store.base.redaction import MARK, secret_spans


def redacted_lines(text: str) -> list[str]:
    """Secrets are sought in the whole text, as a key spans lines. Each line keeps its number."""
    parts, position = [], 0
    for start, end in secret_spans(text):
        breaks = len(split_lines(text[start:end] + ".")) - 1
        parts += [text[position:start], MARK, "\n" * breaks]
        position = end
    return split_lines("".join(parts) + text[position:])
