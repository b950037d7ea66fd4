"""Memory ids, and the key by which two texts count as the same."""

import hashlib
import os
import unicodedata

PREFIX = "ctx_"
_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"  # Crockford's: no i, l, o or u to misread.
_LENGTH = 12  # 60 bits.


def _encode(entropy: bytes) -> str:
    number = int.from_bytes(entropy[:8])
    return "".join([_ALPHABET[(number >> shift) & 31] for shift in range(0, 5 * _LENGTH, 5)])


def random_token() -> str:
    return _encode(os.urandom(8))


def new_id() -> str:
    return PREFIX + random_token()


def derived_id(*parts: str) -> str:
    """The same id wherever and whenever the parts are the same."""
    return PREFIX + _encode(hashlib.sha256("\0".join(parts).encode(errors="replace")).digest())


def is_id(text: str) -> bool:
    body = text.removeprefix(PREFIX)
    return text != body and _LENGTH <= len(body) <= 64 and body.isascii() and body.isalnum()


def text_key(text: str) -> str:
    """Equal for texts that differ only in white space or Unicode composition."""
    plain = unicodedata.normalize("NFC", " ".join(text.split()))
    return hashlib.sha256(plain.encode(errors="replace")).hexdigest()[:32]
