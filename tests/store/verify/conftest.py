import pytest


@pytest.fixture
def drift(repo, store):
    """Commits files with a CLAUDE.md, then each change. Gives the findings that are not ok."""

    def findings(notes, files, *changes):
        repo.commit(files | {"CLAUDE.md": notes + "\n"})
        for change in changes:
            repo.commit(change)
        report = store.review.verify()
        return [f for memory in report.memories for f in memory.check.findings if f.status != "ok"]

    return findings
