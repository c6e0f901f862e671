"""Progress goes to stderr, and only for long work that someone is watching."""

import sys

import pytest

import bigpca
from bigpca._util import progress
from tests.reference import gaussian

X = gaussian()


@pytest.fixture
def long_work(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)


def test_short_work_is_silent(capsys, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e6)
    bigpca.PCA(progress=True).fit_transform(X)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("option", "terminal"), [("auto", False), (False, True)])
def test_silent_unless_watched_or_asked(long_work, capsys, monkeypatch, option, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    bigpca.PCA(progress=option).fit_transform(X)
    assert capsys.readouterr() == ("", "")


def test_log_gets_lines_that_count_every_row(long_work, capsys):
    bigpca.PCA(progress=True).fit(X).transform(iter([X]))
    out, log = capsys.readouterr()
    assert not out
    assert "Summarizing: 4,000 of 4,000 rows (100%)" in log
    assert "Transforming: 4,000 rows" in log


def test_terminal_gets_a_bar(long_work, capsys, monkeypatch):
    pytest.importorskip("tqdm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    bigpca.PCA().fit(X)
    assert "\rSummarizing" in capsys.readouterr().err
