"""Reads a failed command and its output for the cause, and reduces that to a signature."""

import re
from functools import lru_cache
from itertools import dropwhile
from typing import NamedTuple

from aimem.store.base.errors import KB
from aimem.store.base.model import text_key
from aimem.store.base.text import head_and_tail, one_line, without_colours

# Reads a command line just far enough to tell what it runs. Nothing here runs one.
_LONGEST = 2000
_SHELL_WORD = r"""(?:"[^"]*"|'[^']*'|[<>]&|&>|[^\s|&;])+|[|&;\n]+"""
_WRAPPERS = {"sudo", "env", "time", "nice", "command", "exec", "npx", "bunx", "uvx", "timeout", "!"}
_SHELLS = {"sh", "bash", "zsh", "dash"}
_PAIRED_WRAPPERS = {
    *((tool, "run") for tool in ("uv", "poetry", "pipenv", "pdm", "hatch")),
    *((tool, "exec") for tool in ("bundle", "pnpm", "npm")),
    ("python", "-m"),
}
_SET_UP = {"cd", "pushd", "export", "set", "source", "."}
_ASKING = {"--help", "--version", "--dry-run", "--collect-only"}
# Exit 1 from these is an answer: no match, a difference, false.
_QUESTIONS = {
    *("grep", "egrep", "fgrep", "rg", "ag", "pgrep", "diff", "cmp", "test", "[", "[[", "which"),
    *("git grep", "git diff", "git diff-index", "git check-ignore", "git merge-base"),
}
_LOOKING = _QUESTIONS | {
    *("ls", "cat", "head", "tail", "less", "find", "fd", "tree", "pwd", "echo", "printf", "wc"),
    *("stat", "file", "ps", "sort", "uniq", "cut", "awk", "jq", "nl", "sleep", "true", "lsof"),
    *("git status", "git log", "git show", "git blame", "git ls-files", "git rev-parse"),
    *("pip list", "pip show", "pip freeze", "npm ls", "npm view", "sed -n", "aimem"),
}
_RUN_EVERYTHING = {"pytest", "jest", "vitest", "mocha", "rspec", "mypy", "tsc", "eslint"}


def _program(word: str) -> str:
    name = word.replace("\\", "/").rpartition("/")[2].removesuffix(".exe")
    unversioned = name.rstrip("0123456789.")
    return unversioned if unversioned in ("python", "pip") else name


def _is_preamble(word: str) -> bool:
    """A variable's assignment, or a wrapper's own option or duration."""
    return word.startswith("-") or word[:1].isdigit() or bool(re.match(r"\w+=", word))


def _unwrapped(words: list[str]) -> list[str]:
    while words := list(dropwhile(_is_preamble, words)):
        words[0] = _program(words[0])
        if words[0] in _WRAPPERS:
            words = words[1:]
        elif tuple(words[:2]) in _PAIRED_WRAPPERS:
            words = words[2:]
        else:
            break
    return words


def stages(command: str) -> list[list[str]]:
    """The words of each program that the line runs, without wrappers, `cd` or `2>&1`."""
    groups: list[list[str]] = [[]]
    for word in re.findall(_SHELL_WORD, command[:_LONGEST]):
        if word[0] in "|&;\n":
            groups.append([])
        elif word not in ("2>&1", "2>/dev/null"):
            quoted = len(word) > 1 and word[0] == word[-1] and word[0] in "'\""
            groups[-1].append(word[1:-1] if quoted else word)
    found = []
    for words in filter(None, map(_unwrapped, groups)):
        if words[0] in _SHELLS and len(words) == 3 and words[1] in ("-c", "-lc"):
            found += stages(words[2])
        elif words[0] not in _SET_UP:
            found.append(words)
    return found


def _is_one_of(words: list[str], names: set[str]) -> bool:
    return words[0] in names or " ".join(words[:2]) in names


def asks_a_question(command: str) -> bool:
    """Whether the line's exit code may be that of grep, diff, test or their like."""
    run = stages(command)
    return any(_is_one_of(words, _QUESTIONS) for words in run) and (
        _is_one_of(run[-1], _QUESTIONS) or only_looks(command)
    )


def only_looks(command: str) -> bool:
    """Whether the line changes nothing, and so cannot be what fixed a failure."""
    return all(
        (_is_one_of(words, _LOOKING) or not _ASKING.isdisjoint(words))
        and not any(word.startswith(">") for word in words)
        for words in stages(command)
    )


def job_of(command: str) -> list[list[str]]:
    """What the line is meant to do: its programs and their operands, without options."""
    return [
        [word for word in words if not word.startswith("-") or word in _ASKING]
        for words in stages(command)
    ]


def redoes(success: str, failure: str) -> bool:
    """Whether a command that succeeded did what one that failed was meant to do."""
    done, wanted = job_of(success), job_of(failure)
    if not wanted or success == failure:
        return success == failure
    if len(done) == len(wanted) == 1 and done[0] == wanted[0][:1]:
        return done == wanted or wanted[0][0] in _RUN_EVERYTHING
    # Only at the end of a line does a program's success decide the line's.
    return done[-len(wanted) :] == wanted


# Takes out of an error message what differs between two runs that fail for one reason.
_FILE = r"(?:[A-Za-z]:)?[^\s:()]+"
# What tools put before a message: a log's time, progress, their own name, and the file and line.
_PLACE = (
    r"^(?:\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,:+Z-]*\]? +"
    r"|(?:\S*/)?(?:ba|z|da)?sh: (?:line \d+: |\d+: )?"
    r"|\S+: (?:line )?\d+: "
    r"|\w+ ?\.\.\. +"
    r"|\S*/(?=[\w.+-]+: )"
    r"|(?:FAILED|ERROR) \S+\.py\S* - "
    r"|g?make(?:\[\d+\])?: "
    rf"|{_FILE}(?:(?::\d+){{1,2}}(?::| -)|\(\d+,\d+\):|:\(\.\w[^\s)]*\):) "
    r")"
)
# A name such as `@scope/pkg` or `sys/x.h` is the very thing that is missing, not where it is.
_MISSING_NAME = r"(?:module|package|resolve|fatal error:) ['\"]?(?![/\\]|[A-Za-z]:)$"
_SOURCE = r"\.(?:c|cc|cpp):?$"  # A compiler misses these as it misses a header, but by their path.
_ABSENCE = r"no such|not found|not exist|cannot find|no rule|missing|no module|resolve|cannot open"
_FILE_NAME = (
    r"[\w.-]+\.(?:py|[cm]?[jt]sx?|[ch](?:pp)?|cc|go|rs|rb|java|kt|php|sh|o|sql|css|html|md|txt"
    r"|csv|log|json|ya?ml|toml|xml|db|zip|gz"
    r"|tgz|tar|whl|jar|ini|cfg|conf|lock|mk|env|bin|dat|tmp|pdf|png|jpe?g|svg|vue|swift|cs)\W?"
)
# A message like these quotes the data that it was given, which is as incidental as a number.
_BAD_DATA = (
    r"valueerror|invalid|not a valid|unexpected|convert|parse|malformed|duplicate|exists|\[errno "
)
_BAD_NAME = r"option|choice|command|keyword|argument|flag|syntax|token"
_QUOTED = r"(?<!\w)['\"‘“`][^'\"’”`]*['\"’”`]"
_STATUS = r"(?:http\S*|status(?: code)?|error|code|returned):? $"
_WORD = r"[^\s'\"`‘’“”()\[\]<>,;=]+"
_DATE = (
    r"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?(?:\d\d? )?"
    r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d+"
)
_HASH = r"\b(?:0x[0-9a-f]+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d)[0-9a-f]{7,})\b"
_NUMBER = r"(?<![a-z\d])v?\d[\d.:_tz+-]*(?:[mµnk]?s|[kmg]i?b|[mh])?"


def without_place(line: str) -> str:
    for _ in range(3):
        line, found = re.subn(_PLACE, "", line)
        if not found:
            break
    return line


def masked(line: str) -> str:
    """The line in lower case, with every path, number, time and hash made the same."""
    line = re.sub(_DATE, "0", line).lower()
    line = re.sub(r"(?<=['\"])(?:/|[a-z]:\\)[^'\"]*(?=['\"])", "/", line)  # It may hold spaces.
    line = re.sub(r"[;.]? \(?did you mean.*| imported from .*| \(from versions.*", "", line)
    line = re.sub(r"(?<=current branch )\S+", "/", line)
    if not re.search(_ABSENCE, line):  # Then a file's name is only where it happened.
        wording = re.sub(_QUOTED, "", line)
        is_data = re.search(_BAD_DATA, wording) and not re.search(_BAD_NAME, wording)
        what = "" if is_data else r"\b(?:path|directory|folder|file|branch|tag) "
        line = re.sub(f"({what}){_QUOTED}", r"\1/", line)
        line = re.sub(
            _WORD, lambda word: "/" if re.fullmatch(_FILE_NAME, word[0]) else word[0], line
        )
    line = re.sub(_WORD, lambda word: _mask(word[0], line[: word.start()][-20:]), line)
    return re.sub(r"['\"`‘’“”]", "", line).rstrip(".")


def _mask(word: str, before: str) -> str:
    if "://" in word and not word.startswith("file:"):
        word = word.split("/")[2]  # Which server it was does matter.
    elif _is_path(word) and (re.search(_SOURCE, word) or not re.search(_MISSING_NAME, before)):
        return "/"
    elif re.fullmatch(r"[45]\d\d\W?", word) and re.search(_STATUS, before):
        return word
    return re.sub(_NUMBER, "0", re.sub(_HASH, "0", word))


def _is_path(word: str) -> bool:
    if re.search(r"\.\w+:\d+(?::\d+)?\W?$", word) and not re.match(r"[\d.:]+\W?$", word):
        return True
    return ("/" in word or "\\" in word) and not word.startswith("@")


# Picks the line of a failed command's output that says why, and reduces it to a signature.
_READ = 32 * KB
_LONGEST_LINE = 400
_VAGUE_BELOW, _SENTENCE = 3, 6  # Words.
_INTERRUPT_CODES = (130, 143, -2, -15, 0xC000013A)  # SIGINT and SIGTERM; Ctrl+C on Windows.
_INTERRUPT = r"KeyboardInterrupt|\^C$|\*\*\* .*\] Interrupt$|^Interrupted$|\bsignal SIGINT\b"
_ASSERTION = (
    r"AssertionError|AssertionFailedError|ERR_ASSERTION|^E +assert |^FAILED .* - assert "
    r"|\bexpect\(.*\)\.|^--- FAIL: |[Aa]ssertion\b.* failed|^Failure/Error: |Failed: DID NOT RAISE"
)
# Lines that report that something failed, or where, or what to try, but not why.
_NOISE = (
    r"(?i)^(?:(?:\S+ )?(?:warn(?:ing)?|hint|note|notice|help|info|debug)\b|at |file \"|from \S+:\d"
    r"|traceback |raise |throw |except |return |if |[>|=^+$#]|___|!!|\d+ +\|"
    r"|(?:failed|error) \S+\.py\b"
    r"|during handling|the above exception|importerror while |for more information"
    r"|found \d+ error|\d+ (?:errors?|failed)\b|node\.js v)"
    r"|\busage: |: (?:warning|note): |\w*warning: |\*\*\* \[.*\] error \d|ld returned \d"
    r"|a complete log of|could not compile|aborting due to|failed to push some refs"
    r"|subprocess-exited-with-error|did not run successfully|command failed|lifecycle script"
    r"|exit(?:ed with)? (?:code|status):? \d+\.?$|compilation terminated"
    r"|^npm (?:error|err!)(?: (?:code|errno|syscall|path|command|workspace|location)\b|$)"
)
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_TEST_COUNT = r"^(?:=+ |Tests: +)?\d+ fail(?:ed|ing)\b"
_EXCEPTION = r"(?:E +|Uncaught |Caused by: |Exception in thread \S+ )?[\w.$]*"
_EXCEPTION += r"(?:Error|Exception|NotFound|DoesNotExist|Timeout|Expired)(?: \[\w+\])?: \S"
# From the most telling kind of line to the least.
_RANKS = (
    rf"^{_EXCEPTION}|^E {{1,7}}[\w.]+(?:: | '.*' not found)",
    r"undefined reference to|multiple definition of|^CONFLICT |^! \[.*rejected\]|\*\*\* \w"
    r"|(?i:^(?:[^\s:]+:? ){0,2}(?:fatal|error|panic|err!)(?:\[\w+\]| [A-Z]+\d+)?[: ])",
    r"(?i)not found|no such |no module named|denied|refused|already in use|cannot |can't "
    r"|could not |couldn't |unable to |not recognized|segmentation fault|timed out",
    r"(?i)error|fail|fatal|invalid|missing|unknown|unexpected|not a ",
)


class Cause(NamedTuple):
    line: str  # As the tool printed it.
    signature: str | None  # Equal for failures with one cause; None for ordinary work.


def is_no_failure(command: str, output: str, exit_code: int | None) -> bool:
    """Whether the command was interrupted, or answered a question with exit 1."""
    if exit_code in _INTERRUPT_CODES:
        return True
    if any(re.search(_INTERRUPT, line) for line in _lines(output[-KB:])[-4:]):
        return True
    if exit_code not in (1, None) or not asks_a_question(command):
        return False
    # With no exit code to go by, a program's own complaint is what tells 2 from 1.
    complains = r"(?m)^(?:[ef]?grep|rg|diff|cmp|test|fatal|\w*sh): "
    return exit_code == 1 or not re.search(complains, output[:KB])


@lru_cache(maxsize=4)  # A server asks to answer, again to store, and again at the next event.
def find_cause(command: str, output: str, exit_code: int | None = None) -> Cause:
    lines = _lines(output)
    assertions = [line for line in lines if re.search(_ASSERTION, line)]
    # Beside a failed assertion, only an exception shows that something else is wrong too.
    last_link = max((n for n, line in enumerate(lines) if line.startswith(_CHAINED)), default=0)
    ranks = _RANKS[:1] if assertions else _RANKS
    telling = _last_raised(lines) or _most_telling(lines[last_link:], ranks)
    if assertions and not telling:
        return Cause(_shown(assertions[0]), None)
    line = _shown(telling or (lines[-1] if lines else "no output"))
    if is_no_failure(command, output, exit_code) or re.search(_TEST_COUNT, line):
        return Cause(line, None)
    essence = masked(line)
    length = len(essence.split())
    if not telling or length < _VAGUE_BELOW:
        # It needs its command to stand. A whole sentence needs only the program and its verb.
        needed = 2 if length >= _SENTENCE else None
        essence += masked("".join(f" {' '.join(words[:needed])}" for words in job_of(command)))
    return Cause(line, text_key(essence)[:16])


def _lines(output: str) -> list[str]:
    plain = without_colours(head_and_tail(output, _READ))
    return [line for raw in plain.splitlines() if (line := raw.strip()[:_LONGEST_LINE])]


def _most_telling(lines: list[str], ranks: tuple[str, ...]) -> str | None:
    bare = [without_place(line) for line in lines]
    for rank in map(re.compile, ranks):
        for n, line in enumerate(bare):
            if rank.search(line) and not (re.search(_NOISE, line) or re.search(_ASSERTION, line)):
                # A short line such as "Build failed:" leaves the reason to the next.
                continues = line.endswith(":") and len(line.split()) < 6
                return " ".join(bare[n : n + 1 + continues])
    return None


def _last_raised(lines: list[str]) -> str | None:
    """What ended Python's last traceback, whatever the exception's class is called."""
    frames = [n for n, line in enumerate(lines) if line.startswith('File "')]
    for n in range(frames[-1] + 1, min(frames[-1] + 6, len(lines))) if frames else ():
        if re.match(r"(?:[a-z_][\w.]*\.\w+|[A-Z]\w*[a-z]\w*): \S", lines[n]):
            return None if re.search(_ASSERTION, lines[n]) else lines[n]
    return None


def _shown(line: str) -> str:
    return one_line(without_place(re.sub(r"^E +", "", line)))
