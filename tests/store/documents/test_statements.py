import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aimem.store.base.text import BRIEF_BEGIN, BRIEF_END, split_lines
from aimem.store.documents.forms import read as split
from aimem.store.documents.tidy import _Fence

CLEAN = """\
# Shop

## Testing

- Run `make test` first
  - Slow tests need Docker
- Keep tests small

Prices are stored in cents.
"""


def texts(text):
    return [statement.text for statement in split(text).statements]


def meaning(text):
    return [(statement.text, statement.topics) for statement in split(text).statements]


def test_a_bullet_keeps_its_children_and_headings_become_topics():
    assert [(s.text, s.line, s.end_line, s.topics) for s in split(CLEAN).statements] == [
        ("Run `make test` first\n- Slow tests need Docker", 5, 6, ("Shop", "Testing")),
        ("Keep tests small", 7, 7, ("Shop", "Testing")),
        ("Prices are stored in cents.", 9, 9, ("Shop", "Testing")),
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("- Keep tests small", "\x1b[32m- Keep tests small\x1b[0m"),
        CLEAN + "\0",
        CLEAN.replace("\n", "  \n"),
        CLEAN.replace("  - ", "\t- "),
        CLEAN.replace("  - ", "\t\t-\t"),
        CLEAN.replace("\n  - ", "\n      - ").replace("\n- ", "\n    - "),
        CLEAN.replace("# Shop", "Shop\n====").replace("## Testing", "Testing\n-------"),
        CLEAN.replace("## Testing", "## 2. 🧪 **Testing**: ##"),
        CLEAN.replace("## Testing", "##Testing"),
        CLEAN.replace("- ", "-\xa0"),
        CLEAN.replace("stored in", "stored\nin"),
        CLEAN.replace("small", "small <!-- aimem: ignore -->"),
        "<!-- Drafted\n\n- by a script -->\n" + CLEAN,
        '---\nglobs: *.ts,*.tsx\nnote: a: "b\n---\n' + CLEAN,
        "+++\ntitle = 'Shop'\n+++\n" + CLEAN,
        f"<rules>\n{CLEAN}</rules>\n",
        *(
            CLEAN.replace("- ", f"{mark} ")
            for mark in ("*", "+", "•", "–", "1.", "12)", "(a)", "i.")
        ),
    ],
)
def test_ordinary_variants_give_the_same_statements(text):
    assert meaning(text) == meaning(CLEAN)
    assert split(text).flaws == ()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Never commit:\n- keys\n- dumps", ["Never commit: keys", "Never commit: dumps"]),
        ("**Linters**\n\n- ruff", ["**Linters**: ruff"]),
        ("Be brief. Skip these:\n- logs", ["Be brief. Skip these:", "Skip these: logs"]),
        ("## Don't\n- Mock the database", ["Don't: Mock the database"]),
        ("## Do's and don'ts\n- Write tests", ["Write tests"]),
        ("## Stack\n- Postgres\n- Redis holds jobs", ["Stack: Postgres", "Redis holds jobs"]),
        ("|Job|Run|\n|-|-|\n|Lint|`a\\|b`|\n|Test||", ["Job: Lint; Run: `a|b`", "Job: Test"]),
        ("To build:\n\n~~~sh\nmake\n\n# all\n~~~", ["To build:\n```sh\nmake\n\n# all\n```"]),
        ("## Build\n\n    make all", ["Build:\n```\nmake all\n```"]),
        ("1. Build:\n```\nmake\n```\n2. Ship it", ["Build:\n```\nmake\n```", "Ship it"]),
        ("1. Build:\n   ```\n   a\n     b\n   ```", ["Build:\n```\na\n  b\n```"]),
        (f"{'So ' * 60}do:\n* a\n* b", [f"{'So ' * 60}do:\n- a\n- b"]),
        ("Sign off with:\n\n> Thanks", ["Sign off with:\nThanks"]),
        ("Use pnpm.\n\n**Why:** It is fast.", ["Use pnpm.\n**Why:** It is fast."]),
        ("# Always run the tests before a push", ["Always run the tests before a push"]),
        ("# Never push to main", ["Never push to main"]),
        ("# Shop\n## Ask first\n## Tests\n- Run them all", ["Ask first", "Run them all"]),
        ("|Job|Run|\n|-|-|\n|Count|`ls | wc`|", ["Job: Count; Run: `ls | wc`"]),
        ("|Job|Run|\n|-|-|\n|Lint|ruff|daily|", ["Job: Lint; Run: ruff; daily"]),
        ("|Mark|Use|\n|-|-|\n| ` | code |\n| ` | ` |", ["Mark: `; Use: code", "Mark: `; Use: `"]),
        ("|Job|Run|\n|-|-|", ["Job; Run"]),
        ("[runbook]: docs/deploy.md", ["[runbook]: docs/deploy.md"]),
        ("We moved in\n2024. It went well.", ["We moved in 2024. It went well."]),
        ("Write `<!-- x -->` there", ["Write `<!-- x -->` there"]),
        ("---\n\nA rule above.\n\n---\n\nOne below.", ["A rule above.", "One below."]),
    ],
)
def test_statements_make_sense_alone(text, expected):
    assert texts(text) == expected


@pytest.mark.parametrize(
    ("text", "context"),
    [
        ("# Shop\n## ❌ Examples\n### Tests\n- Mock it", ("Shop", "❌ Examples", "Tests")),
        ("# CLAUDE.md\n## Никогда\nMock it", ("Никогда",)),
        ("## Old\n### Deep\n- a b\n## New\n- Mock it", ("New",)),
        ("Never do these:\n\n- Mock it", ("Never do these:",)),
        ("These break the build. Examples:\n- Mock it", ("These break the build. Examples:",)),
        ("Be brief. Never do any of these:\n- Mock it", ("Never do any of these:",)),
        ("Avoid the following.\n\n- Mock it", ("Avoid the following.",)),
        ("绝对不要做\n\n- Mock it", ("绝对不要做",)),
        ("The build takes an hour.\n\n- Mock it", ()),
        ("Never:\n\nIn CI:\n- a b\n\nAt home:\n- Mock it", ("Never:", "At home:")),
        ("**Bad**\n\nIn CI:\n- a b\n\n**Good**\n- Mock it", ("**Good**",)),
        ("Never:\n\nIn CI:\n- a b\n\nThat is all.\n\nDo:\n- Mock it", ("Do:",)),
        ("Never run:\n```\na\n```\n```\nMock it\n```", ("Never run:",)),
        ("<bad-example>\n- Mock it\n</bad-example>", ("<bad-example>",)),
        ("<bad-example>\n- a b\n</bad-example>\n<div>\n\nMock it\n</div>", ()),
        ("<details><summary>Old</summary>\n\n- a b\n\nMock it\n</details>", ("Old:",)),
        (f"- These are banned.\n  - {'word ' * 300}\n\n  Mock it", ("These are banned.",)),
    ],
)
def test_a_statement_stands_under_its_headings_tags_and_lead_ins(text, context):
    last = split(text).statements[-1]
    assert "Mock it" in last.words
    assert last.context == context


@pytest.mark.parametrize(
    ("text", "context"),
    [
        ("Never run them. These are the worst:\n- a", ("Never run them. These are the worst:",)),
        ("Nie. Es ging schon oft schief:\n- a", ("Nie. Es ging schon oft schief:",)),
        (
            "Avoid these. They all break the build.\n\n- a",
            ("Avoid these. They all break the build.",),
        ),
        ("Folgendes ist verboten.\n\n- a", ("Folgendes ist verboten.",)),
        ("Never:\n\n- a\n\n```\nx\n```\n\n- b", ("Never:",)),
        ("Never:\n\n- a\n\n```\nx\n```\n\nIt is slow.\n\n- b", ()),
        ("**Never**\n\nWe learned it late.\n\n- a", ("**Never**",)),
        ("**Never**\n\nPush to main.\n\nSkip hooks.", ("**Never**",)),
        ("**Never**\n\nPush to main.\n\n**Always**\n\n- a", ("**Always**",)),
        ("**Never**\n\n- a\n\nRun the tests.", ()),
        ("Never run:\n\n> a\n\n> b", ("Never run:",)),
        ("Never run:\n\n> a\n\nRun the tests.", ()),
        ("> Never do these:\n\n- a", ("Never do these:",)),
        ("<h2 id=n>Never</h2>\n\n- a\n\nSkip hooks.", ("Never",)),
        ("- Never:\n- a\n- b", ("Never:",)),
        ("1. Always:\n- a\n2. Never:\n- b", ("Never:",)),
        ("1. Never:\n- a\n2. Ship it", ()),
        ("## A\n\nThe log follows a standard.\n\n### B\n- b", ("A", "B")),
        ("## A\n\nNever:\n\n### B\n- b\n### C\n- c", ("A", "Never:", "C")),
        ("## A\n\nNever:\n\n### B\n- b\n## C\n- c", ("C",)),
    ],
)
def test_a_lead_in_reaches_as_far_as_a_reader_takes_it(text, context):
    assert split(text).statements[-1].context == context


CONFLICT = "<<<<<<< HEAD\n{}\n=======\n{}\n>>>>>>> main\n"


@pytest.mark.parametrize(
    "middle",
    [
        CONFLICT.format("Use npm.", "Use pnpm."),
        CONFLICT.format("- Use npm.\n||||||| base\n- Use yarn.", "- Use pnpm."),
        "Never\n" + CONFLICT.format("use npm", "use pnpm") + "in CI.\n",
        CONFLICT.format("## Always", "## Never") + "- Use npm.\n",
        "<<<<<<< HEAD\nUse npm.\n=======\nUse pnpm.\n",
    ],
)
def test_nothing_that_a_merge_conflict_reaches_is_a_statement(middle):
    text = f"First words.\n\n{middle}\n## End\nLast words."
    assert texts(text) == ["First words.", "Last words."]
    (flaw,) = split(text).flaws
    assert "merge conflict" in flaw.cause
    assert split_lines(text)[flaw.line - 1] == "<<<<<<< HEAD"


def test_a_fenced_sample_of_a_conflict_is_none():
    document = split(f"It looks like:\n```\n{CONFLICT.format('a', 'b')}```")
    assert document.flaws == () and "=======" in document.statements[0].text


@pytest.mark.parametrize(
    ("status", "state"),
    [
        ("**Status:** ~~Accepted~~ Superseded by 0002", "superseded"),
        ("## Status\n\n<del>Accepted</del> Deprecated", "expired"),
        ("Status: Accepted (superseded by [0002](0002.md))", "superseded"),
        ("Status: Accepted → Withdrawn", "expired"),
        ("| | |\n|-|-|\n| Status | Rejected |", "expired"),
        ("- Status: Accepted\n- Superseded by: 0002", "superseded"),
        ("- Status: Accepted\n- Superseded by: none", None),
        ("Status: Accepted; supersedes 0001", None),
        ("Status: Accepted, partially superseded by 0002", None),
        ("Status: ~~Proposed~~ Accepted", None),
    ],
)
def test_a_decision_record_has_the_status_that_stands(status, state):
    text = f"# 1. Queue\n\n{status}\n\n## Decision\n\nUse Redis.\n"
    (decision,) = split(text, "decision-record").statements
    assert (decision.text, decision.traits["state"]) == ("Queue: Use Redis.", state)


def test_the_parts_of_a_decision_keep_their_headings():
    text = "# Queue\n## Decision\n### Chosen\n- Redis Streams\n### Rejected\n- Apache Kafka\n"
    (decision,) = split(text, "decision-record").statements
    assert decision.words == "Chosen:\n- Redis Streams\nRejected:\n- Apache Kafka"


def test_a_lead_in_that_names_code_lies_in_the_first_item_only():
    first, second = split("Modules in `src/`:\n- cart\n- tax\n").statements
    assert [(first.line, first.end_line), (second.line, second.end_line)] == [(1, 2), (3, 3)]


def test_a_long_bullet_is_taken_apart():
    children = [f"Service {n} {'does its work ' * 10}well" for n in range(20)]
    found = texts("- Services:\n" + "".join(f"  - {child}\n" for child in children))
    assert found == [f"Services: {child}" for child in children]


def test_a_title_that_names_the_file_is_no_topic():
    assert meaning("# CLAUDE.md\n## Style\nBe brief.") == [("Be brief.", ("Style",))]


def test_a_table_of_contents_holds_no_statement():
    contents = "1. [Setup](#setup)\n   - [On a Mac](#on-a-mac)\n2. [Tests](#tests)\n"
    rule = "Read [Tests](#tests) before a commit"
    assert texts(f"## Contents\n\n{contents}\n{rule}\n") == [rule]


def test_a_brief_is_skipped_and_lines_keep_their_numbers():
    (statement,) = split(f"{BRIEF_BEGIN}\n- Served\n```\n{BRIEF_END}\n- Written here").statements
    assert (statement.text, statement.line) == ("Written here", 5)


def test_a_fence_may_show_another():
    text = "Write:\n```markdown\n```sh\nmake\n```\n```\n\nThen push."
    assert texts(text) == ["Write:\n````markdown\n```sh\nmake\n```\n````", "Then push."]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("Build:\n```sh\nmake\n\n- Last words", 2, "fence is never closed"),
        ("```sh\nmake\n\n- Last words\n\n```sh\nls\n```", 1, "fence is never closed"),
        ("---\nname: x\n\n- Last words", 1, "front matter is never closed"),
        ("---\nname: x\n\nFirst words\n\n---\n\nLast words", 1, "front matter is never closed"),
        ("Text\n<!-- to do\n\n- Last words", 2, "comment is never closed"),
        (f"{BRIEF_BEGIN}\n- Last words", 1, "brief has no end"),
    ],
)
def test_what_is_never_closed_is_reported_and_swallows_nothing(text, line, cause):
    (flaw,) = split(text).flaws
    assert flaw.line == line and cause in flaw.cause
    assert "Last words" in texts(text)


def test_front_matter_need_not_be_yaml():
    lines = ["---", "Globs: *.{ts,tsx}", "empty:", "tags: [a, 'b c']", "paths:", '- "src/**"']
    lines += ["about: >", "  see: two", "  lines", "metadata:", "  type: user", "---"]
    assert split("\n".join(lines)).values == {
        "globs": "*.{ts,tsx}",
        "tags": ["a", "b c"],
        "paths": ["src/**"],
        "about": "see: two lines",
        "metadata.type": "user",
    }


@pytest.mark.parametrize(
    "nested",
    [
        ">" * 5000 + " deep",
        "- " * 5000 + "deep",
        "".join(f"{'  ' * n}- deep\n" for n in range(200)),
    ],
)
def test_deep_nesting_loses_nothing(nested):
    found = texts(f"{nested}\n\nLast words")
    assert "".join(found).count("deep") == nested.count("deep")
    assert found[-1] == "Last words"


PIECES = [*"\n\n\n \t:|>#`*", "- ", "1. ", "word", "```", "---\n", "|-|-|\n", "<!--", "-->", "\r"]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*PIECES, "  ", "a: ", BRIEF_BEGIN, BRIEF_END])).map("".join)
    | st.text()
)
def test_any_text_gives_statements_in_order_and_within_the_file(text):
    last = 0
    for statement in split(text).statements:
        assert statement.text.strip()
        assert last < statement.line <= statement.end_line <= len(split_lines(text))
        last = statement.end_line


def test_unclosed_fences_are_not_each_sought_to_the_end_of_the_page(monkeypatch):
    compared, answers = [], _Fence.answers
    monkeypatch.setattr(_Fence, "answers", lambda *two: compared.append(1) or answers(*two))
    split("````a\n\n```\n\n" * 1000)
    assert len(compared) < 100_000
