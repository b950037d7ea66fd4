import json

import pytest

PACKAGE = json.dumps({"scripts": {"test": "vitest"}, "engines": {"node": ">=20"}})


@pytest.mark.parametrize(
    ("files", "facts"),
    [
        (
            {"package.json": PACKAGE.encode("utf-8-sig"), "pnpm-lock.yaml": "", ".nvmrc": "v22"},
            ["package manager is pnpm.", "`pnpm run test`.", "needs Node >=20."],
        ),
        (
            {
                "pyproject.toml": '[project]\nrequires-python = ">=3.11"\n[tool.pytest]',
                "uv.lock": "",
            },
            ["package manager is uv.", "`uv run pytest`.", "needs Python >=3.11."],
        ),
        (
            {"go.mod": "go 1.22\n", "Makefile": "test: all\nlint-all:\nbuild := 1\n"},
            ["`make test`.", "needs Go 1.22."],
        ),
        ({"Cargo.toml": '[package]\nrust-version = "1.80"'}, ["`cargo test`.", "Rust 1.80."]),
        ({"Gemfile": "gem 'rspec'"}, ["is Bundler.", "`bundle exec rspec`."]),
        ({"pom.xml": "<java.version>21</java.version>"}, ["`mvn test`.", "Java 21."]),
        ({"package.json": "[1", "pyproject.toml": "= broken", ".nvmrc": "a\nb"}, []),
    ],
)
def test_manifests_give_facts(repo, store, files, facts):
    repo.write(files)
    offered = [suggestion.text for suggestion in store.sources.suggestions()]
    assert len(offered) == len(facts)
    assert all(text.endswith(fact) for text, fact in zip(offered, facts, strict=True))


def test_accepted_facts_are_anchored_offered_once_and_undone_together(repo, store):
    repo.commit({"go.mod": "module shop\n\ngo 1.22\n"})
    added = store.sources.accept(store.sources.suggestions())
    assert [[a.subject for a in memory.anchors if a.given] for memory in added] == [["go.mod"]] * 2
    assert store.sources.suggestions() == []
    store.history.undo()
    assert store.search() == []
