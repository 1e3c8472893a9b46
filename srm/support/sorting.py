"""Sorting inside kernels, for lists that are short or nearly sorted."""

import numpy as np

from srm.support.jit import Array, helper
from srm.support.simd import LANES, load, splat, splat_at, store, where_less

SHORT = 32  # up to this length, a quadratic sort is the fastest


@helper
def insert_in_order(times: Array, items: Array, count: int, gap: int) -> None:
    """Insertion-sort the first `count` times with their items, `gap` places at a step."""
    for k in range(gap, count):
        time, item = times[k], items[k]
        place = k
        while place >= gap and times[place - gap] > time:
            times[place], items[place] = times[place - gap], items[place - gap]
            place -= gap
        times[place], items[place] = time, item


@helper
def rank_in_order(times: Array, items: Array, count: int, scratch: Array) -> None:
    """Sort a short list by counting each time's rank, which needs no unpredictable branch.

    `times` has `LANES` spare places, and `scratch` is (4, SHORT + LANES).
    """
    one, zero = splat(1.0), splat(0.0)
    width = scratch.shape[1]
    for at in range(0, count, LANES):
        own, ranks = load(times, at), zero
        for k in range(count):
            ranks = ranks + where_less(splat_at(times, k), own, one, zero)
        store(scratch, at, ranks)
        store(scratch, width + at, own)
        store(scratch, 2 * width + at, zero)  # how many equal times have been placed
    for k in range(count):
        scratch[3, k] = items[k]
    for k in range(count):
        rank = np.uint32(scratch[0, k])
        place = np.uint32(rank + scratch[2, rank])
        scratch[2, rank] += 1
        times[place], items[place] = scratch[1, k], np.int32(scratch[3, k])


@helper
def sort_by_time(times: Array, items: Array, count: int) -> None:
    """Shell-sort the first `count` times in place, with their items."""
    gap = count // 3 | 1 if count > SHORT else 1
    while gap > 0:
        insert_in_order(times, items, count, gap)
        gap = 0 if gap == 1 else gap * 4 // 9 | 1
