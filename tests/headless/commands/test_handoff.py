def test_it_prints_what_the_agent_will_get(aimem):
    aimem("add", "Use argon2id", "--tier", "decision")
    result = aimem("handoff", "--to", "claude-code", "--note", "-", stdin="Migrate old hashes")
    assert result.out == aimem.print("--agent", "claude")
    assert "Migrate old hashes" in result.out
    assert "next fresh session of claude" in result.err


def test_json_is_the_stored_handoff(aimem):
    [sent] = aimem.json("handoff", "--note", "Go on")
    assert (sent["kind"], sent["text"]) == ("handoff", "Go on")
    assert sent["expires_at"] - sent["timestamp"] in (7 * 86400 - 1, 7 * 86400)


def test_a_dry_run_or_an_unknown_agent_stores_nothing(aimem):
    assert "Go on" in aimem.json("handoff", "--note", "Go on", "--dry-run")["text"]
    refused = aimem("handoff", "--to", "nobody")
    assert refused.code == 2
    assert "claude, codex" in refused.err
    assert aimem.json("query", "--all") == []


def test_a_held_agents_handoff_waits_for_approval(aimem, store):
    store.home.settings.write_text('hold_agents = ["claude"]')
    result = aimem("handoff", "--note", "Go on", "--agent", "claude")
    assert "Go on" not in aimem.print()
    aimem("approve", result.err.split()[-1].strip("`."))
    assert "Go on" in aimem.print()
