"""The limit on cores, in Python and on the command line."""

import pytest

import lisamesh
from lisamesh.cli import main
from lisamesh.threads import managed_threads, mapped, thread_count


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


def test_mapped_work_keeps_its_order_when_it_nests():
    def sums(count):
        return sum(mapped(pow, range(count), [2] * count))

    assert mapped(sums, range(30)) == [n * (n - 1) * (2 * n - 1) // 6 for n in range(30)]


def test_an_error_in_mapped_work_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        mapped(divmod, range(9), range(-4, 5))
