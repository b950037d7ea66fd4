"""How a program is run: its subcommands and their flags.

Each library for command lines is a few rows of `_RULES`.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from aimem.store.verify.syntax import ARGUMENT, DEEPEST, Deadline, Range, Source, Span

_REACH = 300  # Characters read before or after a match.
_LONGEST_CALL = 4000
_NAME = r"""["'`](?P<name>\w[\w:.-]*+)(?=["'` |])"""
_DASHED = r"""["'](?:-\w[, |]{1,2})?--?[\w\[]"""
_JS = "javascript typescript tsx"


class _Rule(NamedTuple):
    """The pattern finds a call, and may find its `name`. `reach` says what belongs to it.

    That is the "call", the "chain" of calls that it starts, the "next" definition, the definition
    that it stands "within", or the "rest" of the text up to the next function's end.
    """

    languages: str
    hint: str  # The rule is for files that hold this.
    kind: str
    pattern: str
    reach: str = "call"


_RULES = (
    # argparse, Click and Typer
    _Rule("python", "add_parser", "command", rf"\.add_parser\(\s*+(?:name=)?{_NAME}", "chain"),
    _Rule("python", "add_typer", "command", rf"\.add_typer\(\s*+(?P<holder>\w++),\s*+name={_NAME}"),
    _Rule(
        "python", "@", "command", rf"@[\w.]*\b(?:command|group)\(\s*+(?:(?:name=)?{_NAME})?", "next"
    ),
    _Rule("python", "--", "flag", rf"\.?\b(?:add_argument|add_?option|option)\((?=\s*+{_DASHED})"),
    _Rule("python", "typer", "flag", r"\bOption\(", "within"),
    # Commander, cac, yargs and gunshi
    _Rule(_JS, "ommand(", "command", rf"\.command\(\s*+\[?{_NAME}", "chain"),
    _Rule(_JS, "Command(", "command", rf"new Command\(\s*+{_NAME}", "chain"),
    _Rule(_JS, "yargs", "command", rf"\{{\s*+command: \[?{_NAME}"),
    _Rule(_JS, "gunshi", "command", rf"\bdefine\(\{{\s*+name: {_NAME}"),
    _Rule(_JS, "--", "flag", rf"(?:\.(?:requiredO|o)ption|new Option)\((?=\s*+{_DASHED})"),
    _Rule(_JS, "yargs", "flag", rf"\.option\(\s*+{_NAME}"),
    # Cobra, urfave/cli, Kong and the standard library
    _Rule("go", "cobra", "command", rf"cobra\.Command\{{[^{{}}]{{0,400}}?\bUse:\s*+{_NAME}"),
    _Rule("go", "urfave", "command", rf"(?:cli\.Command|(?<=\s))\{{\s*+Name:\s*+{_NAME}"),
    _Rule("go", 'cmd:"', "command", r'(?<=\w) ++(?=`[^`\n]{0,200}\bcmd:")', "within"),
    _Rule("go", "NewFlagSet", "flagset", rf"\.NewFlagSet\({_NAME}"),
    _Rule("go", "urfave", "flag", rf"cli\.\w+Flag\{{\s*+Name:\s*+{_NAME}"),
    _Rule(
        "go",
        "lag",
        "flag",
        r"(?:Flags\(\)|(?<![\w.])(?=p?flag\.|fs\.|f\.|\w{0,20}[fF]lag(?:s|[sS]et)\.)\w++)"
        r"\.(?:String|Bool|U?[Ii]nt|Float|Duration|Count|Var|Func|Text)\w*+"
        rf'\(\s*+(?:[^",\n]{{1,80}},\s*+)?{_NAME}(?:",\s*+(?:"(?P<short>\w?)",\s*+(?=.*,))?'
        rf"(?P<default>{ARGUMENT})(?=,))?",
    ),
    # clap
    _Rule("rust", "subcommand(", "command", rf"\.subcommand\(\s*+[\w:]*(?:new|name)\({_NAME}"),
    _Rule("rust", ".long(", "flag", rf"\.long\({_NAME}"),
    _Rule("rust", "long", "flag", r"#\[(?:arg|clap|structopt)\((?=[^\]]{0,400}\blong\b)", "next"),
    # picocli and Clikt
    _Rule(
        "java kotlin", "Command(", "command", rf"@[\w.]*Command\([^()]*?name ?= ?{_NAME}", "next"
    ),
    _Rule("java kotlin", "--", "flag", r"@[\w.]*(?:Option|Parameter)\("),
    _Rule(
        "kotlin", "Clikt", "command", rf": \w*CliktCommand\(\s*+(?:(?:name = )?{_NAME})?", "within"
    ),
    _Rule("kotlin", "clikt", "flag", r"\bby option\(", "within"),
    # System.CommandLine and Spectre.Console
    _Rule(
        "c#",
        "Command",
        "command",
        rf"(?:new Command|\.Add(?:Command|Branch)(?:<[\w.]++>)?)\({_NAME}",
    ),
    _Rule(
        "c#", "--", "flag", rf"(?:new Option<.{{1,40}}?>|CommandOption)\((?=[^;]{{0,30}}{_DASHED})"
    ),
    # Swift Argument Parser
    _Rule("swift", "ParsableCommand", "command", r"[:,] (?:Async)?ParsableCommand\b", "within"),
    _Rule("swift", "ArgumentParser", "flag", r"@(?:Option|Flag)\b\(?", "within"),
    # Thor and OptionParser
    _Rule("ruby", "Thor", "command", rf"\bdesc[ (]{_NAME}", "rest"),
    _Rule(
        "ruby", "Thor", "flag", r"""(?<![\w.])(?:method_|class_)?option[ (][:"'](?P<name>[\w-]++)"""
    ),
    _Rule("ruby", "--", "flag", rf"\.on(?:_tail|_head)?[ (](?=\s*+{_DASHED})"),
    # Symfony Console and Artisan
    _Rule(
        "php",
        "Command",
        "command",
        rf"(?:->setName\(|AsCommand\(\s*+(?:name: )?|\$(?:signature|defaultName) = ){_NAME}",
        "rest",
    ),
    _Rule("php", "addOption", "flag", rf"->addOption\(\s*+{_NAME}"),
    # getopt_long and CLI11
    _Rule("c c++", "_argument", "flag", rf'\{{\s*+{_NAME}(?=",\s*+\w+_argument\b)'),
    _Rule("c++", "add_subcommand", "command", rf"(?:\.|->)add_subcommand\({_NAME}", "chain"),
    _Rule("c++", "--", "flag", rf"(?:\.|->)add_(?:option|flag|argument)\((?={_DASHED})"),
    # Lua's argparse
    _Rule("lua", "argparse", "command", rf":command[ (]{_NAME}"),
    _Rule("lua", "argparse", "flag", rf":(?:flag|option)[ (](?={_DASHED})"),
)
# Tables whose keys are flags or subcommands: a hint, the table's name, and what its keys are.
_TABLES = (
    ("parseArgs( meow( @oclif citty gunshi", ("options", "flags", "args"), "flag"),
    ("citty gunshi", ("subCommands",), "command"),
    ("OptionParser.parse", ("strict", "switches"), "flag"),
)
_FLAG = re.compile(r"""(?<=["' ,|/])(--(?:\[no-\])?\w[\w-]*+|-\w(?![\w-]))""")
_FLAG_STRING = re.compile(r"""["']-[^"'\n]*+["']""")
_RENAMED = re.compile(rf"\b(?:name|long|commandName|customLong) ?[=:(] ?{_NAME}")
_ALIASES = re.compile(
    r"""(?i)(?:\b|visible_)alias(?:es)? ?[=:(]\s*+(?:\[\]string)?[\[{(]?"""
    r"""((?:\s*+["'][\w-]++["'],?)++)"""
)
_DEFAULT = re.compile(rf"(?:\bdefault(?:_value(?:_t)?|Value)?|\bValue) ?[=:]\s*+({ARGUMENT})")
_HELD = re.compile(r"(\w++)(?:: ?[\w.]++)?\s*+:?=\s*+&?[\w.\s]*+$")
# A pattern that opens with a fixed character is searched for many times quicker.
_MAKES_A_PART = re.compile(r"\.(?:add_subparsers|add_\w+_group|(?:Persistent)?Flags)\((?!\)\.)")
_PART_OF = re.compile(rf"\b(\w++) :?= (\w++){_MAKES_A_PART.pattern}")
_ADDS = re.compile(r"\.(?:AddCommand|addCommand|add_command|AddOption|Subcommands\.Add)\(")
_ADDED = re.compile(rf"\b(\w++){_ADDS.pattern}")
_LINK = re.compile(r"\s*+\.(?!command\()\w++\(")
_COMMAND_LIKE = re.compile(r"(?i:command|cmd|\bverb\b|arg[sv]?\b|positionals?\b)|\$\{?1\b")
_LABEL = r"""(?:Some\(|\[)?(?:"[\w:=*-]++"|'[\w:=*-]++')\)?"""
_LABELS = re.compile(rf"(?:(?:case |when )?\s*+{_LABEL}\s*+(?:[,|]|:(?=\s*+case )|or )?\s*+)++")
_SHELL_LABELS = re.compile(r"""\(?[\w"'|=* :-]++(?=\))""")
_BEFORE_A_LABEL = re.compile(r"""(?:\b(?:case|when) |== |strcmp).*["']$""")
_AFTER_A_LABEL = re.compile(r"""["'].{0,60}[=-]>|["']?(?:=\*)?(?: ?\|[\w"'|=* -]++)?\)(?:$| )""")
_COMPARED = re.compile(r"""(?:===?|,) ["'](?P<name>[a-z][\w:-]*+)["']""")
_TESTED = re.compile(r"(strcmp\()?\b(?:(?i:(?:sub_?)?(?:command|cmd))|[Aa]rg[sv]\[[012]\]) ?$")


def find_usage(source: Source, deadline: Deadline) -> Iterator[Span]:
    """Raises `TimeoutError` once the deadline has passed."""
    if source.is_program:
        yield from _CommandLine(source, deadline).spans()
        yield from _cases(source)


def uses_a_parser(language: str, text: str) -> bool:
    """This and `tests_for` say quickly that a file defines no command or flag, with no parse."""
    if any(hint in text for hint in ("Subcommand", *" ".join(row[0] for row in _TABLES).split())):
        return True
    is_script = text.startswith("#!")  # Its path may not tell its language.
    rules = (rule for rule in _RULES if is_script or language in rule.languages.split())
    return any(rule.hint in text and _compiled(rule).search(text) for rule in rules)


def tests_for(text: str, name: str) -> bool:
    """Whether a line could be one that picks the subcommand or flag by hand."""
    for found in re.finditer(rf"""{re.escape(name)}(?=["'|)= ])""", text):
        before = text[max(found.start() - 80, 0) : found.start()].rpartition("\n")[2]
        after = text[found.end() : found.end() + 80].partition("\n")[0]
        if _BEFORE_A_LABEL.search(before) or (_AFTER_A_LABEL.match(after) and "//" not in before):
            return True
    return False


def _kebab(name: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_", "-", name).strip("-").lower()


def _last_word(text: str) -> str:
    found = re.match(r"\w++", text[::-1])
    return found[0][::-1] if found else ""


@cache
def _compiled(rule: _Rule) -> re.Pattern[str]:
    return re.compile(rule.pattern)


@dataclass
class _Item:
    """A command or a flag, before it is known whose it is."""

    kind: str
    names: list[str]
    at: int
    reach: Range
    default: Range = (0, 0)
    above: "_Item | None" = None

    def path(self) -> str:
        names: list[str] = []
        item: _Item | None = self
        while item and len(names) < DEEPEST:
            names.insert(0, item.names[0])
            item = item.above
        return " ".join(names)


class _CommandLine:
    def __init__(self, source: Source, deadline: Deadline) -> None:
        self._source, self._deadline, self._live = source, deadline, source.live
        self._holders: dict[str, list[tuple[int, _Item | str]]] = {}

    def spans(self) -> Iterator[Span]:
        items = sorted([*self._by_rules(), *self._derived(), *self._tabled()], key=lambda i: i.at)
        if items:
            self._link(items)
        for item in items:
            parent = item.above.path() if item.above else ""
            start, end = min(item.reach[0], item.at), max(item.reach[1], item.at)
            spelling = re.escape(item.names[0].lstrip("-")).replace(r"\-", "[-_]?")
            written = re.compile(rf"(?i)\b{spelling}\b").search(self._live, item.at, end)
            name_at = written.span() if written else (item.at, item.at)
            for name in item.names if item.kind != "flagset" else ():
                yield Span(item.kind, start, end, name, name_at, parent, item.default)

    def _by_rules(self) -> Iterator[_Item]:
        for rule in _RULES:
            if self._source.language in rule.languages.split() and rule.hint in self._live:
                for found in _compiled(rule).finditer(self._live):
                    self._deadline.check()
                    if self._source.is_code(found.start()) and (item := self._item(rule, found)):
                        yield item

    def _item(self, rule: _Rule, found: re.Match[str]) -> _Item | None:
        groups, start = found.groupdict(), found.start()
        call = (start, self._call_end(found))
        target = self._target(rule.reach, call)
        reach = (min(start, target.start), target.end) if target else call
        while rule.reach == "chain" and (link := _LINK.match(self._source.bare, reach[1])):
            reach = (start, self._source.partners.get(link.end() - 1, link.end()) + 1)
        if rule.reach == "rest" and self._source.language == "php":
            reach = (0, len(self._live))  # A command is a class, and a class is a file.
        name = groups.get("name")
        if not name and target:
            said = call if rule.reach == "next" else reach
            renamed = _RENAMED.search(self._live, said[0], min(said[1], said[0] + _REACH))
            name = renamed["name"] if renamed else _kebab(target.name)
            if rule.kind == "command" and not renamed:
                name = re.sub(r"-(?:command|cmd|group|grp)$", "", name)
        item = _Item(rule.kind, [name] if name else [], start, reach)
        if rule.kind == "flag":
            self._read_flag(item, found, call, target)
        elif name:
            own = reach if rule.reach == "chain" else call
            item.names += self._aliases(*own)
            held = _HELD.search(self._source.bare, max(start - 80, 0), start)
            holder = groups.get("holder") or (target.name if target else held[1] if held else "")
            maker = self._target("function", call)  # As in `func newAddCmd() *cobra.Command`.
            for each in filter(None, (holder, f"{maker.name}(" if maker else "")):
                self._holders.setdefault(each, []).append((start, item))
        return item if item.names else None

    def _read_flag(
        self, item: _Item, found: re.Match[str], call: Range, target: Span | None
    ) -> None:
        groups, text = (
            found.groupdict(),
            self._live[call[0] : min(call[1], call[0] + _LONGEST_CALL)],
        )
        head = re.split(r"\b(?:help|default\w*|description) ?[=:]", text)[0]
        written = [flag for string in _FLAG_STRING.findall(head) for flag in _FLAG.findall(string)]
        if groups.get("name") or (item.names and not any(f.startswith("--") for f in written)):
            name = (
                item.names[0].replace("_", "-")
                if self._source.language == "ruby"
                else item.names[0]
            )
            short = groups.get("short") or "".join(re.findall(r"\bshort = '(\w)'", text)[:1])
            written = [
                f"--{name}" if name[1:] else f"-{name}",
                *[f"-{short}"] * bool(short),
                *written,
            ]
            written += [f"--{alias}" for alias in self._aliases(*call)]
        spelled = ([f.replace("[no-]", ""), f.replace("[no-]", "no-")] for f in written)
        item.names = list(dict.fromkeys(flag for forms in spelled for flag in forms))
        if groups.get("default"):
            item.default = found.span("default")
        elif default := _DEFAULT.search(self._live, call[0], call[0] + len(text)):
            item.default = default.span(1)
        elif target and not target.value[0] <= call[0] < target.value[1]:
            item.default = target.value

    def _aliases(self, start: int, end: int) -> list[str]:
        """Those that are given before any flag or inner command could have some of its own."""
        head = re.split(r"(?i)[.\s](?:option|flags|arg)\w*[(:]", self._live[start:end][:_REACH])[0]
        return [name for listed in _ALIASES.findall(head) for name in re.findall(r"[\w-]+", listed)]

    def _call_end(self, found: re.Match[str]) -> int:
        opening = re.compile(r"(?!\(\))[({\[]|\(\)(?!\.)").search(self._source.bare, *found.span())
        if opening:
            return self._source.partners.get(opening.start(), found.end() - 1) + 1
        line_end = self._live.find("\n", found.end(), found.end() + _REACH)
        return max(line_end, found.end())

    @cached_property
    def _starts(self) -> list[int]:
        return [span.name_at[0] for span in self._definitions]

    @cached_property
    def _definitions(self) -> list[Span]:
        named = (span for span in self._source.spans if span.kind != "key")
        return sorted(named, key=lambda span: span.name_at[0])

    def _target(self, reach: str, call: Range) -> Span | None:
        """The definition that a call decorates, or stands in."""
        index = bisect_left(self._starts, call[1])
        if reach in ("next", "rest"):
            following = self._definitions[index : index + 1]
            return following[0] if following else None
        if reach not in ("within", "function"):
            return None
        near = self._definitions[max(index - DEEPEST, 0) : index + 1]
        around = [span for span in near if span.start <= call[0] < span.end]
        around = [span for span in around if reach == "within" or span.kind == "function"]
        return around[-1] if around else None

    def _derived(self) -> Iterator[_Item]:
        """clap makes a subcommand of each variant, whose flags may be the fields of a struct."""
        if self._source.language != "rust" or "Subcommand" not in self._live:
            return
        for found in re.finditer(r"#\[derive\([^()]{0,200}\bSubcommand\b", self._source.bare):
            if not (enum := self._target("next", found.span())):
                continue
            start = enum.name_at[1]
            for span in self._definitions[bisect_right(self._starts, enum.name_at[0]) :]:
                self._deadline.check()
                if span.start >= enum.end:
                    break
                attributes, start = (start, span.start), max(start, span.end)
                if span.kind != "variant" or re.search(
                    r"\b(?:flatten|external_subcommand)\b", self._source.bare[slice(*attributes)]
                ):
                    continue
                renamed = _RENAMED.search(self._live, *attributes)
                names = [renamed["name"] if renamed else _kebab(span.name)]
                names += self._aliases(*attributes)
                item = _Item("command", names, span.start, (span.start, span.end))
                for type in re.findall(r"[(:] ?([A-Z]\w*+)", self._live[span.start : span.end]):
                    self._holders.setdefault(f"type {type}", []).append((0, item))
                yield item

    def _tabled(self) -> Iterator[_Item]:
        keys = [span for span in self._source.spans if span.kind == "key"]
        for hint, tables, kind in _TABLES if keys else ():
            if not any(word in self._live for word in hint.split()):
                continue
            for key in keys:
                if key.parent.rpartition(".")[2] in tables:
                    spellings = dict.fromkeys([_kebab(key.name), key.name.replace("_", "-")])
                    names = [f"--{name}" for name in spellings] if kind == "flag" else [key.name]
                    default = _DEFAULT.search(self._live, *key.value) if kind == "flag" else None
                    place = (key.start, key.end)
                    yield _Item(
                        kind, names, key.start, place, default.span(1) if default else (0, 0)
                    )

    def _link(self, items: list[_Item]) -> None:
        """Finds each one's command: that which it is called on, or else that around it."""
        bare = self._source.bare
        for part in _PART_OF.finditer(bare) if _MAKES_A_PART.search(bare) else ():
            self._holders.setdefault(part[1], []).append((part.start(), part[2]))
        for held in self._holders.values():
            held.sort(key=lambda pair: pair[0])
        commands = [item for item in items if item.kind != "flag"]
        for item in items:
            self._deadline.check()
            around = [c for c in commands if c is not item and c.reach[0] <= item.at < c.reach[1]]
            around = [c for c in around if item.kind == "flag" or c.reach != item.reach]
            receiver = self._held(self._receiver(item.at), item.at)
            is_inner = around and not (receiver and receiver.at > around[-1].at)
            above = around[-1] if is_inner else receiver or self._by_type(item)
            item.above = None if above is item else above
        for added in _ADDED.finditer(bare) if _ADDS.search(bare) else ():
            self._deadline.check()
            parent, end = (
                self._held(added[1], added.start()),
                self._source.partners.get(added.end() - 1),
            )
            for name in re.findall(r"\w++\(?", bare[added.end() : end or 0][:_LONGEST_CALL]):
                if (child := self._held(name, added.start())) and child is not parent:
                    child.above = parent

    def _by_type(self, item: _Item) -> _Item | None:
        if self._source.language != "rust":
            return None
        index = bisect_right(self._starts, item.at)
        before = self._definitions[max(index - _REACH, 0) : index]
        types = [s for s in before if s.kind in ("type", "enum") and item.at < s.end]
        users = self._holders.get(f"type {types[-1].name}", []) if types else []
        return self._held(f"type {types[-1].name}", 0) if len(users) == 1 else None

    def _receiver(self, offset: int) -> str:
        """The variable at the head of the chain of calls that goes on at the offset."""
        bare = self._source.bare
        if own := re.compile(r"@?(\w++)\.").match(bare, offset):
            return own[1]
        for _ in range(_REACH):
            before = bare[max(offset - _REACH, 0) : offset]
            stripped = before.rstrip().removesuffix(".").rstrip()
            offset -= len(before) - len(stripped)
            if stripped.endswith(("(", ")")):  # A link of the chain, or the call that takes it.
                offset = min(self._source.partners.get(offset - 1, offset), offset - 1)
                offset -= len(_last_word(bare[max(offset - 80, 0) : offset]))
                offset -= bare[offset - 1 : offset] == "."
            else:
                return _last_word(stripped[-80:])
        return ""

    def _held(self, name: str, offset: int) -> _Item | None:
        """The command that a variable was last given before the offset, or else is first given."""
        for _ in range(DEEPEST):
            if not (held := self._holders.get(name)):
                break
            offset, holder = held[max(bisect_left(held, offset, key=lambda pair: pair[0]) - 1, 0)]
            if isinstance(holder, _Item):
                return holder
            name = holder
        return None


def _cases(source: Source) -> Iterator[Span]:
    """Subcommands and flags that the code picks by comparing strings."""
    live, marks = source.live, source.marks
    places = [(*place, mark) for mark in ("switch", "arm") for place in marks.get(mark, ())]
    around: list[tuple[int, bool, str]] = []  # Where it ends, if it picks commands, and its label.
    for start, end, mark in sorted(places, key=lambda place: (place[0], -place[1])):
        while around and around[-1][0] <= start:
            around.pop()
        if mark == "switch":
            subject = live[start : start + _REACH].partition("\n")[0]
            around.append((end, bool(_COMMAND_LIKE.search(subject)), ""))
            continue
        pattern = _SHELL_LABELS if source.language == "shell" else _LABELS
        labels = pattern.match(live, start, start + _REACH)
        names = re.findall(
            r"(?<![\w-])(?!case |when |or |Some\()-{0,2}\w[\w-]*+(?::[\w-]++)*+",
            labels[0] if labels else "",
        )
        picks_commands = bool(around) and around[-1][1]
        parent = " ".join(label for _, _, label in around[:DEEPEST] if label)
        commands = [name for name in names if picks_commands and name[0].isalpha()]
        for name in names:
            if name in commands or (name.startswith("-") and not name[1:].isdigit()):
                kind = "case" if name in commands else "flag"
                yield Span(
                    kind, start, end, name, (start, labels.end() if labels else start), parent
                )
        around.append((end, False, commands[0] if commands else ""))
    for found in _COMPARED.finditer(live):
        tested = _TESTED.search(live, max(found.start() - 20, 0), found.start())
        if tested and bool(tested[1]) == found[0].startswith(",") and source.is_code(found.start()):
            yield Span("case", *found.span(), found["name"], found.span("name"))
