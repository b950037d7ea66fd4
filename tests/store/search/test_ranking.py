def test_a_rare_word_counts_for_more_than_a_common_one(fill, found):
    fill(["Rotate zebra keys", *(f"Rotate common keys {n}" for n in range(5))])
    assert found("common zebra")[0] == "Rotate zebra keys"


def test_words_that_stand_together_count_for_more(fill, found):
    fill(["blue green deploys daily", "green deploys daily blue"])
    assert found("blue green")[0] == "blue green deploys daily"


def test_a_passage_with_every_word_beats_words_spread_over_a_long_memory(fill, found):
    filler = "filler " * 100
    close, spread = f"{filler} alpha and beta {filler}", f"alpha {filler} and {filler} beta"
    fill([close.strip(), spread])
    assert found("beta alpha")[0] == close.strip()


def test_a_pin_lifts_a_memory_over_any_number_of_equals(store, fill, found):
    store.add("cache pinned", pinned=True)
    fill([f"cache {n}" for n in range(100)])
    assert found("cache", limit=1) == ["cache pinned"]


def test_a_pin_does_not_lift_a_poor_match_over_a_good_one(store, found):
    store.add("Staging needs a VPN", pinned=True)
    store.add("Staging runs on port 8443")
    assert found("staging port")[0] == "Staging runs on port 8443"


def test_the_current_tasks_memories_come_first(store, repo, found):
    store.add("cache one", task="speed")
    store.add("cache two")
    assert found("cache")[0] == "cache two"
    repo.git("switch", "-qc", "speed")
    assert found("cache")[0] == "cache one"


def test_age_lowers_a_score_a_little(store, clock):
    store.add("cache one")
    before = store.search("cache")[0].match.score
    clock.advance("100w")
    assert 0.9 * before < store.search("cache")[0].match.score < before


def test_a_stale_memory_ranks_below_its_equal(store, repo, found):
    repo.commit({"src/one.py": "one = 1\n", "src/two.py": "two = 2\n"})
    store.add("cache in `src/one.py`")
    store.add("cache in `src/two.py`")
    repo.git("mv", "src/two.py", "src/three.py")
    repo.commit()
    assert found("cache", limit=1) == ["cache in `src/one.py`"]
    assert "moved ×0.90" in store.search("cache", explain=True)[1].match.reasons


def test_ties_go_to_the_later_memory_whatever_the_limit(fill, found):
    texts = [f"{word} {n}" for n in range(100, 140) for word in ("alpha", "gamma")]
    fill(texts)
    assert found("alpha gamma", limit=0) == texts[::-1]
    assert found("alpha gamma", limit=3) == texts[:-4:-1]


def test_explain_names_each_part_of_the_score(store):
    store.add("Staging runs on port 8443", pinned=True)
    assert store.search("stagnig port")[0].match.reasons == ()
    reasons = store.search("stagnig port", explain=True)[0].match.reasons
    assert [reason.rpartition(" ")[0] for reason in reasons] == [
        "stagnig (as staging)",
        "port",
        "pinned",
    ]


def test_a_prompt_gets_only_what_it_is_plainly_about(store, fill):
    staging, _ = fill(["Staging runs on port 8443", "Prefer small pull requests with one test"])

    def matches(prompt, **options):
        return [memory.id for memory in store._core.search.strong_matches(prompt, **options)]

    asking = "I can't reach staging from my laptop; could you check which port it listens on?"
    assert matches(asking) == matches(f"{'Some log line. ' * 2000} {asking}") == [staging]
    assert matches(asking, exclude=[staging]) == []
    assert matches("Write a small script that renames my photos by their date") == []
    assert matches("port") == matches("") == matches("is:pinned \udc80") == []


def test_a_prompt_never_gets_raw_captures(store, fill):
    fill(["fix the staging port"], kind="goal", tier="ephemera")
    assert store._core.search.strong_matches("fix the staging port") == []
