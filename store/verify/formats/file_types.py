"""What a file is for, as far as its path tells."""

import re
from functools import lru_cache

_PATHS_KEPT = 2**16
NOT_OURS = frozenset(
    {".git", ".hg", ".svn", ".venv", "venv", "node_modules", "vendor", "third_party"}
    | {"__pycache__", "site-packages", ".tox", ".cache", ".mypy_cache", ".yarn"}
)
_PROSE = frozenset(
    "md mdx mdc markdown rst adoc txt cursorrules windsurfrules clinerules".split()  # noqa: SIM905
)
# A word in one of these is talk about code, or a record of it, and proves nothing.
_NOT_CODE = _PROSE | frozenset(
    """log lock sum snap map patch diff csv tsv jsonl ndjson golden po pot svg png jpg jpeg gif
    webp ico pdf zip gz jar woff woff2 ttf mp4 mp3 wasm ipynb""".split()  # noqa: SIM905
)
_GENERATED = ("-lock.json", "-lock.yaml", ".min.js", ".min.css", "shrinkwrap.json")
_SETTINGS = frozenset(
    "json jsonc json5 yaml yml toml ini cfg conf properties env xml plist".split()  # noqa: SIM905
)
_SAMPLES = re.compile(
    r"(?:^|/)_*(?:fixtures?|testdata|test[-_]data|examples?|samples?|snapshots|cassettes)_*/"
)
_TESTS = re.compile(
    r"(?:^|/)_*(?:tests?|specs?|e2e|benches)_*/|(?:^|/)(?:test_|conftest)|[._](?:test|spec)\.|Tests?\."
)


@lru_cache(maxsize=_PATHS_KEPT)
def extension(path: str) -> str:
    name = path.rpartition("/")[2]
    return "env" if name.startswith(".env") else name.rpartition(".")[2].lower()


def is_ours(path: str) -> bool:
    return NOT_OURS.isdisjoint(path.split("/"))


@lru_cache(maxsize=_PATHS_KEPT)
def is_searched(path: str) -> bool:
    """Whether a name in this file can make a memory hold."""
    is_code = extension(path) not in _NOT_CODE or path.endswith("CMakeLists.txt")
    return is_code and not path.endswith(_GENERATED) and is_ours(path)


def is_prose(path: str) -> bool:
    return extension(path) in _PROSE


def is_settings(path: str) -> bool:
    return extension(path) in _SETTINGS


@lru_cache(maxsize=_PATHS_KEPT)
def is_sample(path: str) -> bool:
    """Whether it imitates a project, where the rest of the tree is one."""
    # Java packages are often named com/example.
    return bool(_SAMPLES.search(path.replace("/com/example/", "/").replace("/org/example/", "/")))


@lru_cache(maxsize=_PATHS_KEPT)
def is_test(path: str) -> bool:
    return bool(_TESTS.search(path)) or is_sample(path)


def is_product(path: str) -> bool:
    return not is_test(path)
