"""Removes secrets from text before it is written anywhere."""

import re

MARK = "[redacted]"
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/@]+(?=@)")


def redact(text: str) -> str:
    return _URL_PASSWORD.sub(rf"\1{MARK}", text)
