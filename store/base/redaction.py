"""Removes secrets, and what stands between `<private>` tags, before text is written anywhere.

Every write passes through here, so each kind of secret has a cheap clue, and its pattern is
compiled and tried only on text that shows the clue.
"""

import re
from collections.abc import Iterator, Sequence

from aimem.store.base.text import compiled, head_and_tail, split_lines, without_colours

MARK = "[redacted]"

Span = tuple[int, int]


# A tag alone in a code span is spoken of, not used. `<private key>` is a placeholder.
_PRIVATE_TAG = (
    r"""(?i)`</?private>`|<(/)? ?private(?:\s+[\w-]{1,40}=(?:"[^"<]*+"|'[^'<]*+'))*+\s*+>"""
)
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]|-(?!----))*+-----END [A-Z0-9 ]{0,50}-----"
    r"|(?:(?:\s|\\n)*+[A-Za-z0-9+/=]{16,}+)++)"  # Output that was cut has no last line.
)
_URL_PASSWORD = r"""://[^\s/:@\[]*+:(?!\d++[?#,;)])([^\s/"'`]+)@"""
_URL_SECRETS = (
    _URL_PASSWORD,
    # Outside the web, a slash before the @ is part of the password and not of a path.
    r"""(?<!http)(?<!https)://\w[\w.-]*+:(?!\d++/)([^\s"'`@]{1,100}+)(?<!/)@""",
    r"://((?=[\w-]{0,40}\d)[\w-]{32,}+)@",  # A token in place of the user's name.
)
_COOKIE = (
    r"(?ai)\bcookie: ?[\w.-]{1,60}=(?=[\w%.+/=-]{16})([^\s\"'`;]++(?:; ?[\w.-]++=[^\s\"'`;]++)*+)"
)
# Every vendor's token holds a long word. Finding one by `translate` is far quicker than a regex.
_AS_WORDS = bytes(ord("w") if chr(n).isalnum() or chr(n) in "_-" else 0 for n in range(128)) * 2
_LONG_WORD = b"w" * 20
_VENDOR_TOKENS = (
    r"(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])",  # AWS
    r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}",
    r"gl(?:pat|ptt|rt|dt|cbt|oas)-[\w-]{20,}",  # GitLab
    r"sk-(?:ant|proj|svcacct|admin|or|live|test)-[\w-]{16,}",  # Anthropic, OpenAI, OpenRouter
    r"sk-(?=[a-z_-]{0,40}[A-Z0-9])[\w-]{0,12}[A-Za-z0-9]{16}[\w-]*|sk-[a-z]{32,}",
    r"\d{8,10}:AA[\w-]{33}",  # Telegram
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/=]{24,}",  # Stripe
    r"xox[abeoprs]-\d[\w-]{9,}|xapp-\d-[\w-]{16,}",  # Slack
    r"(?<=hooks\.slack\.com/services/)T[A-Z0-9]{6,14}/B[A-Z0-9]{6,14}/\w{20,}",
    r"AIza[\w-]{30,}|GOCSPX-[\w-]{20,}|ya29\.[\w.-]{20,}[\w-]",  # Google
    r"(?:npm|hf|gsk|r8|lin_api|ntn|sbp|shp(?:at|ca|pa|ss)|do[opr]_v1)_[A-Za-z0-9]{30,}",
    r"(?:xai|pplx)-[A-Za-z0-9]{40,}|pypi-AgE[\w-]{30,}|dapi[0-9a-f]{32,}",
    r"(?:dckr_pat_|glsa_|sntry[su]_|hv[sb]\.)[\w-]{24,}",  # Docker, Grafana, Sentry, Vault
    r"SG\.[\w-]{20,24}\.[\w-]{30,}|AGE-SECRET-KEY-1[A-Z0-9]{40,}",  # SendGrid, age
    r"(?<![_-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}",  # JSON Web Token
)
# Inside a JSON string, a token can follow an escaped line end.
_VENDOR_TOKEN = rf"(?a)(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:{'|'.join(_VENDOR_TOKENS)})"
_AUTHORIZATION = (
    r"""(?ai)(?:authorization["']?\s{0,3}[:=]\s{0,3}["']?(?:bearer|basic|token) +"""
    r"(?=[\w.~+/=-]{8})|\bbearer +(?=[\w.~+/-]{20})(?=[a-z_.-]{0,40}\d))([\w.~+/=-]*[\w=])"
)
_COMMAND_PASSWORD = (
    r"""\b(?:curl\b[^\n]{0,300}? (?:-u|--user) ?["']?[\w.@-]{1,80}:"""
    r"""|(?:mysql|mariadb)[a-z]{0,8} (?:[^\n]{0,200}? )?-p["']?|sshpass -p ?["']?)([^\s"'`]+)"""
)

_NAME_CLUES = ("pass", "pwd", "secret", "token", "key", "credential")
_KEY_USES = "api|access|secret|private|signing|encryption|master|license|auth|account|app|service"
_BEFORE_KEY = max(map(len, _KEY_USES.split("|"))) + 1
# The end of a secret's name, and what joins it to its value.
_NAMED = (
    r"(?ai)(?:(?P<password>pass(?:word|wd|phrase)|(?<=[_.-])(?:pass|pwd)|(?<=;)pwd)"
    r"|(?P<hump>(?-i:(?<=[a-z])P(?:ass|wd)))"
    rf"|secret_key_base|(?:{_KEY_USES})[ _-]?key|secret|token|credentials?|(?-i:(?<=[A-Z]_)KEY))"
    r"(?P<suffix>\d{1,3}|(?:[_-][a-z0-9]{1,20}+|(?-i:(?<=[a-z0-9])[A-Z][a-z0-9]{1,20}+)){1,3})??"
    r"""(?:\\?["'`]|\*\*)?\]?"""
    r"""(?P<joint>(?:: ?str)?[ \t]{0,20}(?::=|=>|=(?!=)|:(?!:)(?:\*\*(?= ))?)"""
    r"[ \t]{0,20}| is:? | |>)"
)
# Words after a secret's name that make it the name of something else: `TOKEN_URL`, `secretName`.
_ABOUT_A_SECRET = (
    r"(?i)(?:ids?|name|arn|ref|file|path|dir|url|uri|endpoint|host|port|env|var|field|header|type"
    r"|prefix|pattern|regex|format|algo(?:rithm)?|alg|method|mode|version|hash(?:er)?|sha\d*|policy"
    r"|ttl|expir\w*|timeout|age|at|time|date|days|seconds|ms|size|len(?:gth)?|limit|count|budget"
    r"|usage|cost|min|max|scopes?|user(?:name)?|email|label|hint|error|address|model|provider"
    r"|commit|public|issuer|region)\d*"
)
_VALUE = r"""\\?(["'`])((?:(?!\\?\1)[^\n]|(?<=[^\\])\\\1(?=\w))*+)|[^\s"'`]++"""
_LONGER_THAN_WORDS = 16
_JUDGED_BY = 200  # Characters of a value: reading on would make hostile text quadratic.
_PLACEHOLDER = (
    r"\$(?:[{(]|[A-Z_][A-Z0-9_]*\b|[a-z_]+\b|env:|\d$)|%[(\w]\w*[%)]|%s|[<{\[(]|\*\*|\.\.\.|…"
    r"|(?i:xxx|your[ _-]|<?redacted)|[\w-]{1,12}(?:\.\.\.|…|\*\*\*)|[\W_]*$|\^[A-Z]+\^$|path/to/"
)
# A value that only says what belongs there, as in `user:password@host`.
_SELF_NAMED = (
    r"pass(?:word|wd|phrase|wort)?|contraseña|senha|wachtwoord|mot_de_passe|hasło|parola|şifre"
    r"|(?:\w+_)?(?:пароль|密码|密碼|パスワード|비밀번호|암호)"
)
# Joined words that say how a secret is kept, or what it must be like. A passphrase has none.
_DESCRIPTION = (
    r"(?=[a-z0-9-]*$)(?:[a-z0-9]+-){0,5}(?:(?:hash|salt|encrypt|encod|rotat|stor|generat|requir"
    r"|provid|suppli|inject|manag|protect|logg|expir|sign|bas|scop|issu|deriv|mask)(?:e|es|ed)?"
    r"|min(?:imum)?|max(?:imum)?|least|char(?:acter)?s|digits|bytes|bits?|every|never|only|see|ask"
    r"|(?:minute|hour|day|week|month)s)(?:-[a-z0-9]+){0,5}"
)
# What stands where a value would, in code and prose that hold no secret.
_HARMLESS = (
    r"(?i:true|false|none|null|nil|undefined|yes|no|on|off|str|string|text|bytes|int|bool|any"
    r"|required|optional|include|omit|same-origin|hashed|unset|empty|missing|invalid|expired"
    r"|argon2\w*|[bs]crypt|pbkdf2|(?:sha|md|hs|rs|es|aes|rsa|ed|base|utf|oauth)-?\d+)"
    r"|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|(?:~|\.{1,2})?/[a-z._-]+(?:/[\w.-]*)*|\w+://.*"
    r"|@[\w.-]*/.*|[\w./-]+\.(?:pem|key|json|ya?ml|toml|txt|env|py|[jt]s)"
)
_SETTING = r"(?i)(?:en|dis)abled?|default|always|never|strict|strong|medium|prompt|\d+[a-z]+"
_WORD = r"(?:(?:[A-Z]?[a-z]++|[A-Z]++)\d{0,2}|\d{1,4})"
_JOINED_WORDS = rf"{_WORD}(?:[_./: -]++{_WORD})+"
_CODE = r"[A-Za-z_][\w.:]*[(\[<].*|[A-Za-z_]\w*(?:\.[A-Za-z_]+\d?)+|[a-z]+(?:_[a-z]+\d?)+"


def redact(text: str) -> str:
    """The text with `MARK` for each secret; the same object if it holds none."""
    return _marked(text, secret_spans(text))


def without_private(text: str) -> str:
    """For a text that is about to be cut up, which could part a tag from what it hides."""
    return _marked(text, _private_spans(text))


def is_all_redacted(text: str) -> bool:
    return MARK in text and not any(map(str.isalnum, text.replace(MARK, "")))


def is_all_private(text: str) -> bool:
    return (rest := without_private(text)) is not text and is_all_redacted(rest)


def redacted_excerpt(output: str, size: int) -> str:
    """At most `size` bytes of captured text, redacted before a cut could halve a secret."""
    part = head_and_tail(without_private(output), 4 * size)
    return head_and_tail(redact(without_colours(part)), size).strip()


def _marked(text: str, spans: Sequence[Span]) -> str:
    if not spans:
        return text
    kept_from = [0, *(end for _, end in spans)]
    kept_to = [*(start for start, _ in spans), len(text)]
    return MARK.join(text[start:end] for start, end in zip(kept_from, kept_to, strict=True))


def _private_spans(text: str) -> list[Span]:
    """The outermost pairs of tags. A tag that is never closed hides all that follows it."""
    spans: list[Span] = []
    opened: list[int] = []
    for tag in compiled(_PRIVATE_TAG).finditer(text) if "<" in text else ():
        if tag[0].startswith("`"):
            continue
        if not tag[1]:
            opened.append(tag.start())
        elif opened:
            start = opened.pop()
            while spans and spans[-1][0] > start:
                spans.pop()
            spans.append((start, tag.end()))
    # `Key<Private>` is a type.
    is_type = compiled(r"(?<=\w)<Private>").match
    unclosed = next((start for start in opened if not is_type(text, start)), None)
    if unclosed is None:
        return spans
    return [*(span for span in spans if span[0] < unclosed), (unclosed, len(text))]


def secret_spans(text: str) -> list[Span]:
    """Where the secrets are: in order, and not overlapping."""
    found = _found(text)
    if len(found) < 2:
        return found
    merged: list[Span] = []
    for start, end in sorted(found):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _found(text: str) -> list[Span]:
    lowered = text.lower()
    spans = _private_spans(text) if "private" in lowered else []
    if "private key" in lowered:
        spans += (match.span() for match in compiled(_PRIVATE_KEY).finditer(text))
    if _LONG_WORD in text.encode("ascii", "replace").translate(_AS_WORDS):
        spans += (match.span() for match in compiled(_VENDOR_TOKEN).finditer(text))
    if "@" in text and "://" in text:
        for pattern in _URL_SECRETS:
            spans += _unless_placeholders(pattern, text)
    if "cookie:" in lowered:
        spans += _unless_placeholders(_COOKIE, text)
    if "bearer" in lowered or "authorization" in lowered:
        spans += _unless_placeholders(_AUTHORIZATION, text)
    if " -p" in text or "curl" in text:
        spans += _unless_placeholders(_COMMAND_PASSWORD, text)
    for clue in _NAME_CLUES:
        if clue in lowered:
            spans += _assigned(text)
            break
    return spans


def _unless_placeholders(pattern: str, text: str) -> Iterator[Span]:
    return (m.span(1) for m in compiled(pattern).finditer(text) if not _is_placeholder(m[1]))


def _is_placeholder(value: str) -> bool:
    if MARK in value or compiled(_PLACEHOLDER).match(value):
        return True
    return len(value) <= _JUDGED_BY and compiled(_SELF_NAMED).fullmatch(value) is not None


def _assigned(text: str) -> Iterator[Span]:
    """The values given to names such as `password` and `API_KEY`."""
    position = 0
    for place in _near_clues(text):
        if place < position or not (name := compiled(_NAMED).match(text, place)):
            continue
        position = name.end()
        start, end = _value_span(name, position + _JUDGED_BY)
        if start < end and _is_secret(name, text[start:end], quoted=start > position):
            start, position = _value_span(name, len(text))
            yield start, position
        elif name["suffix"]:  # It may end in a name of its own, as `SECRET_API_KEY` does.
            position = name.start("suffix")


def _near_clues(text: str) -> list[int]:
    """Where such a name may begin. To try `_NAMED` at every character takes ten times as long."""
    lowered, places = text.encode("ascii", "replace").lower(), set[int]()
    for clue in _NAME_CLUES:
        before, found = _BEFORE_KEY * (clue == "key"), -1
        while (found := lowered.find(clue.encode(), found + 1)) >= 0:
            places.update(range(max(found - before, 0), found + 1))
    return sorted(places)


def _value_span(name: re.Match[str], limit: int) -> Span:
    text, start = name.string, name.end()
    value = compiled(_VALUE).match(text, start, limit)
    if not value:
        return start, start
    if value[1]:  # A quote with a space after it closes the text around the name.
        return (start, start) if value[2][:1].isspace() else value.span(2)
    bare = compiled(r"</|[&;,]\w{1,40}=|\\n").split(value[0], maxsplit=1)[0]
    return start, start + len(bare if bare.endswith(MARK) else bare.rstrip(".,;:)]}\\"))


def _is_secret(name: re.Match[str], value: str, *, quoted: bool) -> bool:
    if _is_placeholder(value) or compiled(_HARMLESS).fullmatch(value):
        return False
    text, joint, is_password = name.string, name["joint"], bool(name["password"])
    is_variable = joint == "=" and name[0].isupper()  # Such as DB_PASSWORD=..., never code.
    is_code_span = text[name.end()] == "`"
    is_prose = "=" not in joint and (is_code_span or not quoted)
    if is_prose and "-" in value and compiled(_DESCRIPTION).fullmatch(value):
        return False
    if name["suffix"] or name["hump"]:
        return _is_qualified_secret(name, value, is_literal=quoted or is_variable)
    if not quoted and not is_variable and compiled(_CODE).fullmatch(value):
        return is_password and joint == "=" and _is_passphrase(value, text, name.end())
    generated = _looks_generated(value, shortest=6 if is_password or is_variable else 12)
    if joint == " ":
        is_option = compiled(r"--[\w-]*$").search(text[max(name.start() - 30, 0) : name.start()])
        return generated and is_option is not None
    if joint == ">":
        return text.startswith("</", name.end() + len(value)) and (is_password or generated)
    if joint.startswith(" is") or (":" in joint and is_code_span):  # Prose.
        return generated
    if name[0].startswith("KEY"):  # Most such keys are not secret: SORT_KEY, CACHE_KEY.
        return generated and len(value) >= 20 and not compiled("[0-9a-f]{40,64}").fullmatch(value)
    if quoted or is_variable:
        return is_password or generated or (len(value) >= 8 and " " not in value)
    if not is_password or any(word in value.lower() for word in ("pass", "pwd")):
        return generated
    # A plain word is a password when it is all there is to the line, not the start of a sentence.
    rest = text[name.end() + len(value) :][:1]
    return generated or joint == "=" or (":" in joint and rest in ("", "\r", "\n"))


def _is_qualified_secret(name: re.Match[str], value: str, *, is_literal: bool) -> bool:
    """For names such as `API_KEY_2` and `dbPass`. Many like them hold none: the value must tell."""
    qualifiers = compiled(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+").findall(name["suffix"] or "")
    if name["joint"] in (" ", ">") or any(map(compiled(_ABOUT_A_SECRET).fullmatch, qualifiers)):
        return False
    if not any(map(str.isalpha, value)) or (not is_literal and compiled(_CODE).fullmatch(value)):
        return False
    if name["password"] and name["joint"] == "=" and name[0].isupper():
        return len(value) >= 6 and compiled(_SETTING).fullmatch(value) is None
    if compiled(_JOINED_WORDS).fullmatch(value):
        return False
    shortest = 20 if name[0].startswith("KEY") else 6 if name["password"] else 12
    return _looks_generated(value, shortest=shortest)


def _is_passphrase(value: str, text: str, start: int) -> bool:
    """Words joined as in a name, yet neither a call's argument nor named for a password."""
    is_argument = text.startswith((",", ")"), start + len(value))
    return not (is_argument or compiled(r"(?i)[(\[<]|pass|pwd|secret|^self\.").search(value))


def _looks_generated(value: str, *, shortest: int) -> bool:
    if len(value) < shortest or " " in value:
        return False
    if len(value) >= _LONGER_THAN_WORDS and value.isalpha() and value.isascii() and value.islower():
        return True
    humps = len(compiled("[a-z][A-Z]").findall(value))
    return bool(compiled(r"[\d!@#$%^&*+]").search(value)) or humps > len(value) / 5


def redacted_lines(text: str) -> list[str]:
    """Secrets are sought in the whole text, as a key spans lines. Each line keeps its number."""
    parts, position = [], 0
    for start, end in secret_spans(text):
        breaks = len(split_lines(text[start:end] + ".")) - 1
        # A mark on a line of its own would join the statement above it, or lead into the next.
        mark = "" if _is_private_block(text, start, end) else MARK
        parts += [text[position:start], mark, "\n" * breaks]
        position = end
    return split_lines("".join(parts) + text[position:])


def _is_private_block(text: str, start: int, end: int) -> bool:
    """Whether private text has its lines to itself."""
    before = text[max(start - _JUDGED_BY, 0) : start].rstrip(" \t")
    ends_a_line = compiled(r"[ \t]*+(?:[\r\n]|\Z)").match(text, end)
    return text[start] == "<" and before[-1:] in "\r\n" and ends_a_line is not None
