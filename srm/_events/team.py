"""The threads that help with a run, for as long as the machine has cores to spare for them."""

import _thread
import time
from collections.abc import Callable
from queue import SimpleQueue

import numpy as np

from srm._events.scheduler import CLOSED
from srm.support.jit import Array

# Takes the board and the number of the thread. The leader's call says if a helper held it up.
Work = Callable[[Array, int], bool]
_Job = tuple[Work, Array, list[BaseException]]  # the work, its board, and a place for errors

_BOARD_ROW = 16  # entries, so that no two shares have one cache line
_LEAST_HELPED = 1e-4  # seconds: a shorter call is over before a helper has started
_LEAST_JUDGED = 0.004  # seconds: a shorter call says little about the machine
_LEAST_CORE_SHARE = 0.7  # a thread that runs for less of the time is competing for its core
_FIRST_REST = 0.05  # seconds without helpers, which double while the machine stays busy
_LONGEST_REST = 4.0


class Team:
    """Helpers live only within a `with` block, so that none is missing after a fork."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._last_call = np.inf  # its duration
        self._rest = _FIRST_REST
        self._alone_until = 0.0
        self._inboxes: list[SimpleQueue[_Job | None]] = []

    def __enter__(self) -> None:
        """Helpers start when they are first needed."""

    def __exit__(self, *_: object) -> None:
        while self._inboxes:
            self._inboxes.pop().put(None)

    def _call_helpers(self, job: _Job) -> None:
        for number in range(len(self._inboxes) + 1, self._size):
            self._inboxes.append(SimpleQueue())
            # A `threading.Thread` would make the leader wait until the system runs the helper.
            _thread.start_new_thread(_help, (self._inboxes[-1], number))
        for inbox in self._inboxes:
            inbox.put(job)

    def run(self, work: Work) -> None:
        """Do the leader's work on this thread. Raise the error of a helper that failed."""
        board = np.zeros((self._size, _BOARD_ROW), np.int64)  # new, so that late helpers just leave
        errors: list[BaseException] = []
        start, start_on_core = time.monotonic(), time.thread_time()
        helped = self._size > 1 and self._last_call > _LEAST_HELPED and start >= self._alone_until
        try:
            if helped:
                self._call_helpers((work, board, errors))
            held_up = work(board, 0)
        finally:
            board[:, 0] = CLOSED
        if errors:
            raise errors[0]
        self._last_call = time.monotonic() - start
        if helped and (held_up or self._last_call > _LEAST_JUDGED):
            crowded = time.thread_time() - start_on_core < _LEAST_CORE_SHARE * self._last_call
            self._adapt(busy=held_up or crowded)

    def _adapt(self, busy: bool) -> None:
        """On a busy machine threads hold each other up, so the leader then works alone a while."""
        if busy:
            self._alone_until = time.monotonic() + self._rest
        self._rest = min(max(self._rest * (3 if busy else 0.5), _FIRST_REST), _LONGEST_REST)


def _help(inbox: SimpleQueue[_Job | None], number: int) -> None:
    for work, board, errors in iter(inbox.get, None):
        try:
            work(board, number)
        except BaseException as error:
            errors.append(error)
            board[number, 0] = CLOSED
