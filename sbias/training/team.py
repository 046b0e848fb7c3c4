"""How a sweep is divided among processes, and how it is asked to stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Stopped(BaseException):
    """The run ended early on request, with its training saved. Like Ctrl-C, it is not an error."""


class Part(NamedTuple):
    """One of `of` equal parts, numbered from 0."""

    number: int = 0
    of: int = 1

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def take(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.number :: self.of]


class Team:
    """A process that trains its part of every list of jobs, and hears nothing of the rest."""

    def __init__(self, part: Part | None = None):
        self.part = part or Part()
        self._stop_reason, self._training = "", False

    def stop_reason(self) -> str:
        """Why to save and stop now, or "" to go on."""
        return self._stop_reason

    def check(self) -> None:
        if reason := self.stop_reason():
            raise Stopped(reason)

    def meet(self) -> bool:
        """Waits for the other processes to get as far. False if it cannot know of them."""
        return False

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Within this, SIGTERM raises `Stopped`."""
        if threading.current_thread() is not threading.main_thread():
            yield  # only the main thread may handle signals
            return
        before = signal.signal(signal.SIGTERM, self._on_sigterm)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, before or signal.SIG_DFL)

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        """Within this there is work to save first, so SIGTERM only sets `stop_reason`."""
        self._training = True
        try:
            yield
        finally:
            self._training = False
        self.check()

    def _on_sigterm(self, *_: object) -> None:
        is_first, self._stop_reason = not self._stop_reason, "SIGTERM"
        if is_first and not self._training:
            raise Stopped(self._stop_reason)
