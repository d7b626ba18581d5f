"""A slow call shows a spinner on a terminal, and nothing elsewhere."""

import time

import pytest

from pymc_hmm_overfit.draws import waiting


@pytest.mark.parametrize(
    ("terminal", "patience", "shown"), [("1", 0, True), ("1", 60, False), ("0", 0, False)]
)
def test_only_the_outermost_slow_block_shows(monkeypatch, capsys, terminal, patience, shown):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(waiting, "PATIENCE", patience)
    with waiting.waiting("outer"), waiting.waiting("inner"):
        time.sleep(0.5)
    printed = capsys.readouterr()
    assert ("outer" in printed.err) == bool(printed.err) == shown
    assert "inner" not in printed.err + printed.out
