"""Doing the steps before and after a network's pass while it runs."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def overlapped(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, with `function` on another thread and one item ahead of the caller."""
    with ThreadPoolExecutor(1) as thread:
        futures = (thread.submit(function, item) for item in items)
        for future, _ in itertools.pairwise(itertools.chain(futures, [None])):
            assert future
            yield future.result()
