"""Picks the line of a failed command's output that says why, and reduces it to a signature."""

import re
from functools import lru_cache
from typing import NamedTuple

from aimem.store.base.ids import text_key
from aimem.store.base.limits import KB
from aimem.store.base.text import head_and_tail, one_line, without_colours
from aimem.store.upkeep import shell
from aimem.store.upkeep.masking import masked, without_place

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
    if exit_code not in (1, None) or not shell.asks_a_question(command):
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
        essence += masked("".join(f" {' '.join(words[:needed])}" for words in shell.job(command)))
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
