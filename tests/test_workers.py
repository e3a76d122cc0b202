import os
import sys
import time
from functools import partial

import pytest

from symglm import runtime, workers
from symglm.errors import OutOfTimeError


def test_windows_gets_no_more_workers_than_it_allows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert [workers.process_count(jobs) for jobs in (60, 128)] == [60, 61]


def test_a_call_without_checkpoints_ends_with_the_budget():
    with pytest.raises(OutOfTimeError), runtime.time_budget(0.2):
        workers.stoppable(partial(time.sleep, 60))


def test_it_gives_its_result_or_its_error_and_needs_a_process_only_under_a_budget():
    assert workers.stoppable(os.getpid) == os.getpid()
    with runtime.time_budget(600):
        assert workers.stoppable(partial(int, "3")) == 3
        with pytest.raises(ValueError, match="three"):
            workers.stoppable(partial(int, "three"))
