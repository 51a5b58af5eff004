"""The limit on cores, in Python and on the command line."""

import pytest

import lisamesh
from lisamesh.cli import main
from lisamesh.threads import managed_threads, thread_count


def test_a_limit_holds_inside_it_and_cannot_be_raised_there():
    before = thread_count()
    with lisamesh.limit_threads(1), managed_threads(), lisamesh.limit_threads(8):
        assert thread_count() == 1
    assert thread_count() == before


@pytest.mark.parametrize(("threads", "status", "seen"), [("1", 0, [1]), ("0", 1, [])])
def test_the_option_reaches_the_command(monkeypatch, capsys, threads, status, seen):
    counts = []
    monkeypatch.setattr(lisamesh, "inspect", lambda **_: counts.append(thread_count()))
    assert (main(["inspect", "a.h5", "--threads", threads]), counts) == (status, seen)
    assert ("1 or more" in capsys.readouterr().err) == bool(status)
