"""Reads a command line just far enough to tell what it runs. Nothing here runs one."""

import re
from itertools import dropwhile

_LONGEST = 2000
_WORD = r"""(?:"[^"]*"|'[^']*'|[<>]&|&>|[^\s|&;])+|[|&;\n]+"""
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
    for word in re.findall(_WORD, command[:_LONGEST]):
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


def job(command: str) -> list[list[str]]:
    """What the line is meant to do: its programs and their operands, without options."""
    return [
        [word for word in words if not word.startswith("-") or word in _ASKING]
        for words in stages(command)
    ]


def redoes(success: str, failure: str) -> bool:
    """Whether a command that succeeded did what one that failed was meant to do."""
    done, wanted = job(success), job(failure)
    if not wanted or success == failure:
        return success == failure
    if len(done) == len(wanted) == 1 and done[0] == wanted[0][:1]:
        return done == wanted or wanted[0][0] in _RUN_EVERYTHING
    # Only at the end of a line does a program's success decide the line's.
    return done[-len(wanted) :] == wanted
