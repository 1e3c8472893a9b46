"""The code that writes LLVM by hand, against plain NumPy. A new Numba release must pass this."""

import copy
import threading
from typing import NamedTuple

import numba
import numpy as np

from srm.support import atomics, simd
from srm.support.jit import record
from srm.support.pinned import address_of, call, generic, implements, pin


class Inner(NamedTuple):
    grid: np.ndarray
    scale: float


class Doubled(Inner):
    pass


class Outer(NamedTuple):
    rows: np.ndarray
    count: int
    inner: Inner


@generic
def corner(tables):
    return tables.grid[-1, -1, 0] * tables.scale


@implements(corner, Doubled)
def doubled_corner(tables):
    return 2 * tables.grid[-1, -1, 0] * tables.scale


def shifted_corner(tables, shift):
    return corner(tables) + shift


def test_pinned_tables_are_shared_and_read_by_name():
    @numba.njit
    def fill(tables):
        tables.rows[tables.count].value = corner(tables.inner)

    grid = np.arange(24.0).reshape(2, 3, 4)
    for kind, expected in ((Inner, 10), (Doubled, 20)):
        tables = pin(
            Outer(np.zeros(3, record(64, flag=bool, value=float)), 2, pin(kind(grid, 0.5)))
        )
        twin = copy.deepcopy(tables)
        fill(twin)
        assert twin.rows["value"].tolist() == [0, 0, expected] and not tables.rows["value"].any()


def test_a_function_is_called_by_its_address():
    tables = pin(Doubled(np.ones((1, 1, 1)), 3.0))
    caller = numba.njit(lambda function, address: call(function, address, 0.5))
    assert caller(address_of(shifted_corner, tables, 0.0), tables.address) == 6.5


def test_atomic_changes_lose_no_count():
    @numba.njit(nogil=True)
    def count(counter):
        for _ in range(200_000):
            seen = atomics.read(counter)
            while not atomics.change(counter, seen, seen + 1):
                atomics.give_way()
                seen = atomics.read(counter)

    counter = np.zeros(1, np.int64)
    threads = [threading.Thread(target=count, args=(counter,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counter[0] == 600_000


def test_vectors_compute_as_arrays_do():
    @numba.njit
    def compute(x, out):
        a, b, n = simd.load(x, 1), simd.load(x, 3), simd.LANES
        simd.prefetch(x, 10**6)
        simd.store(out, 0, simd.fma(a, b, simd.splat_at(x, 0)) - a / b + a * simd.splat(2.0))
        simd.store(out, n, simd.where_less(a, b, a, b))
        simd.store(out, 2 * n, simd.where_negative(a, a, b))
        simd.add_pair(out, 3 * n, simd.lane(a, 2), simd.value_at(x, 5))
        bits = simd.bits_less(a, b)
        lowest = simd.trailing_zeros(np.uint64(bits))
        return simd.bit_count(bits), lowest, simd.pair_polynomial(x, 0, 0.3)

    x, out = np.random.default_rng(0).normal(size=40), np.ones((4, simd.LANES))
    a, b = x[1:][: simd.LANES], x[3:][: simd.LANES]
    count, lowest, pair = compute(x, out)
    expected = [a * b + x[0] - a / b + 2 * a, np.minimum(a, b), np.where(a < 0, a, b)]
    np.testing.assert_allclose(out[:3], expected)
    np.testing.assert_allclose(out[3, :3], [1 + a[2], 1 + x[5], 1])
    assert (count, lowest) == ((a < b).sum(), (a < b).argmax())
    np.testing.assert_allclose(pair, np.polyval(x[: 2 * simd.ORDERS].reshape(-1, 2), 0.3))


def test_a_run_of_values_is_added():
    x, out = np.arange(20.0), np.ones(12)
    numba.njit(lambda out, x: simd.add_run(out, 1, x, 3, 0.5))(out, x)
    assert out.tolist() == [1, *(1 + 0.5 * x[3 : 3 + simd.RUN]), 1, 1, 1]
