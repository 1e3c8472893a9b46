"""Random connections that come out sorted."""

import numpy as np

from srm.support.jit import Array, kernel
from srm.support.sorting import insert_in_order


@kernel
def choose_rows(starts: Array, choices: Array, size: int, rng: np.random.Generator) -> Array:
    """Fill each CSR row with different columns, ascending, by Floyd's algorithm.

    A row with fewer than `size` choices leaves out the column of its own number.
    """
    columns = np.empty(starts[-1], np.int32)
    taken = np.zeros(size, np.bool_)
    drawn, places = np.empty(size + 1, np.int32), np.empty(size + 2, np.int32)
    for row, total in enumerate(choices):
        own = columns[starts[row] : starts[row + 1]]
        count, per_column = len(own), len(own) / max(total, 1)
        places[: count + 2] = 0
        for k in range(count):
            top = total - count + k
            column = int(rng.random() * (top + 1))
            drawn[k] = top if taken[column] else column
            taken[drawn[k]] = True
            places[int(drawn[k] * per_column) + 1] += 1
        for k in range(count):
            places[k + 1] += places[k]
        for column in drawn[:count]:  # a bucket sort, with about one column per bucket
            bucket = int(column * per_column)
            own[places[bucket]] = column + (total < size and column >= row)
            places[bucket] += 1
            taken[column] = False
        insert_in_order(own, drawn, count, 1)
    return columns
