import pytest

NOTES = (
    "Staging runs on port 8443",
    "Hash sessions with argon2id in hashPassword",
    "毎晩キャッシュを削除する",
    "The engine is written in C++",
    "The launcher is written in C#",
    "The driver is written in C",
    "Running migrations needs a lock",
    "The café's menu lives in a theme",
    "Use => for arrow functions 🚀",
    "The portal shows the deployment configuration",
    "Data table rows are cached",
)


@pytest.fixture(autouse=True)
def _notes(fill):
    fill(NOTES)


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("which port should I use for staging today", 0),
        ("hash_password", 1),
        ("HASHPASSWORD", 1),
        ("password", 1),
        ("argon2id", 1),
        ("削除", 2),
        ("る", 2),
        ("ｷｬｯｼｭ", 2),
        ("c++", 3),
        ("C#", 4),
        ("c", 5),
        ("migrate", 6),
        ("cafe", 7),
        ("=>", 8),
        ("🚀", 8),
        ("DataTable", 10),
        ("datatable", 10),
    ],
)
def test_the_right_memory_comes_first(found, query, first):
    assert found(query)[0] == NOTES[first]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("stagnig", 0),
        ("tsaging", 0),
        ("xtaging", 0),
        ("argn", 1),
        ("sesions password", 1),
        ("deplyoemnt", 9),
        ("conf", 9),
        ("cnofig", 9),
        ("migrati", 6),
        ("lives the", 7),
    ],
)
def test_typos_and_the_last_words_prefix_are_forgiven(found, query, first):
    assert found(query)[0] == NOTES[first]


def test_a_typo_near_a_stop_word_is_still_corrected(store, found):
    store.add("The login shell is zsh")
    assert found("shel please") == ["The login shell is zsh"]


def test_only_the_last_word_is_a_prefix(found):
    assert found("conf 8443") == [NOTES[0]]


def test_an_exact_word_ranks_above_one_that_it_begins(found):
    assert found("port") == [NOTES[0], NOTES[9]]


def test_a_word_that_a_memory_has_is_never_corrected(store, found):
    store.add("Rotate the logs and the locks' keys weekly")
    store.add("Take a look first")
    assert found("look") == ["Take a look first"]


@pytest.mark.parametrize("query", ["zz_no_match", "zz_port", "qqqq", "???"])
def test_what_no_memory_has_finds_nothing(found, query):
    assert found(query) == []


def test_a_query_of_stop_words_is_sought_as_it_is(found):
    assert found("with") == [NOTES[1]]


def test_a_phrase_must_stand_whole_and_in_order(found):
    assert found('"runs on port" written') == [NOTES[0]]
    assert found('"port on runs"') == []


def test_an_exclusion_removes_its_holders(found):
    assert found("written !engine !launcher") == [NOTES[5]]
    assert len(found('!"written in"', limit=0)) == len(NOTES) - 3


def test_rationale_topics_and_anchors_are_searched(store, found):
    store.add("One", rationale="Because of latency")
    store.add("Two", topics=["billing"])
    store.add("Three", anchors=["README.md"])
    assert [found(word) for word in ("latency", "billing", "readme")] == [
        ["One"],
        ["Two"],
        ["Three"],
    ]


def test_a_lone_abbreviation_finds_its_word(found):
    assert found("stg") == [NOTES[0]]
    assert found("stg launcher") == [NOTES[4]]


def test_words_run_together_are_split_even_if_one_is_short(store, found):
    store.add("Node.js 20 is required")
    assert found("nodejs version") == ["Node.js 20 is required"]


def test_words_to_highlight_are_given_as_they_stand(store):
    assert store.search("run stagin")[0].match.words == ("Staging", "runs")
    assert store.search("削除")[0].match.words == ("削除",)


@pytest.mark.parametrize(
    ("query", "word"),
    [
        ("fly", "Fly"),
        ("hope", "hoping"),
        ("pony", "ponies"),
        ("email", "e-mail"),
        ("isok", "IS_OK"),
        ("token", "readTokens"),
        ("c++", "C++"),
    ],
)
def test_a_word_is_highlighted_however_unlike_its_stem_it_is_spelled(store, query, word):
    memory = store.add(f"Mind -- the\n({word}), twice")
    assert {m.id: m.match.words for m in store.search(query)}[memory.id] == (word,)


def test_a_long_memory_is_given_by_its_matching_passage(store):
    filler = "Nothing much happened on that day. " * 60
    store.add(f"{filler}The kafka broker rejected the certificate. {filler}")
    [memory] = store.search("kafka certificate")
    assert memory.match.excerpt.startswith("… The kafka broker rejected the certificate.")
    assert len(memory.match.excerpt) < 400
    assert store.search("8443")[0].match.excerpt is None
