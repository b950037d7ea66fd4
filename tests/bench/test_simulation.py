"""The simulation in short. `make bench` runs all 180 days."""

from functools import partial

from aimem.store import Store
from tests.bench.simulation import OURS, SOURCES, simulate


def test_in_seven_simulated_weeks_little_is_kept_nothing_is_lost_and_the_brief_serves(
    repo, tmp_path
):
    repo.commit(SOURCES)
    (tmp_path / "aimem").mkdir()
    # So few notes would all fit the usual budget, which would leave nothing to choose.
    (tmp_path / "aimem" / "settings.toml").write_text("budget = 600")

    outcome = simulate(partial(Store.open, repo.root), repo, days=50, weekdays=1)

    assert outcome.lost == []
    assert outcome.sizes[-1].kept < outcome.sizes[-1].everything * 0.7
    assert outcome.rate(OURS) > outcome.rate("newest first")
