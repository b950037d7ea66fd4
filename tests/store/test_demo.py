import os

from aimem.store.demo import open_demo


def test_the_demos_history_makes_notes_stale_and_the_verifier_finds_them():
    with open_demo() as store:
        memories = store.search(everything=True, limit=0)
    found = {(f.subject, f.status, f.now) for m in memories for f in m.check.problems}
    assert found >= {
        ("src/auth.py", "moved", "src/auth/core.py"),
        ("src/invoices.py", "gone", None),
        ("make migrate", "gone", None),
        ("compute_total", "moved", "basket_total"),
    }
    assert any(memory.check.status == "ok" for memory in memories)


def test_the_demo_has_a_cause_in_several_files_and_a_session_to_hand_off():
    with open_demo() as store:
        largest = store.origins.causes(store.review.verify().stale)[0]
        latest, _earlier = store.past.sessions()
        text = store.handoffs.preview(store.handoffs.draft("codex", session=latest.id)).text
    assert (largest.title, largest.extent) == ("Make auth a package", "4 lines in 3 files, 1 note")
    assert latest.goal in text and "never force a reset" in text


def test_the_demo_leaves_nothing_and_sees_nothing_of_the_users(home, tmp_path, monkeypatch):
    (home / ".claude").mkdir()
    (home / ".claude" / "CLAUDE.md").write_text("- A private zebraquartz note\n")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude"))
    environment = dict(os.environ)
    with open_demo() as store:
        assert store.search("zebraquartz") == []
    assert not store.root.exists() and not (tmp_path / "aimem").exists()
    assert dict(os.environ) == environment
