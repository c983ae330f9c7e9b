"""The vector type that the hot loops compute with."""

import re

import numba
import numpy as np
import pytest

from drmg.kernels.arrays import WIDTH
from drmg.kernels.lane_math import exp, log, sort_lanes
from drmg.kernels.lanes import load, spread, store
from drmg.uncertainty.batch import new_batch
from drmg.uncertainty.kl import worst_kl


@numba.njit
def transform(numbers, powers, logarithms):
    for j in range(len(numbers)):
        store(powers, j, exp(spread(0.0) - load(numbers, j)))
        store(logarithms, j, log(load(numbers, j)))
    sort_lanes(numbers, powers, len(numbers))


@pytest.mark.parametrize("length", [1, 2, 3, 7, 8, 9, 100])
def test_exp_log_and_sorting_match_numpy(length):
    numbers = 10 ** np.random.default_rng(length).uniform(-200, 2.8, (length, WIDTH))
    numbers[::2] = np.random.default_rng(0).uniform(0, 700, numbers[::2].shape)
    before = numbers.copy()
    (powers, logarithms) = np.zeros((2, length, WIDTH))
    transform(numbers, powers, logarithms)
    assert np.array_equal(numbers, np.sort(before, axis=0))
    assert powers == pytest.approx(np.exp(-numbers), rel=1e-14, abs=0)
    assert logarithms == pytest.approx(np.log(before), rel=1e-14, abs=1e-15)


def test_kl_runs_on_vector_instructions_with_no_call_for_each_exponential():
    compiled = numba.njit(lambda batch, length: store(batch.values, 0, worst_kl(batch, length, 0.1, False)))
    compiled(new_batch(3), 3)
    machine_code = compiled.inspect_asm(compiled.signatures[0])
    packed = len(re.findall(r"(mul|add)\w*pd\b|\bfm(ul|la)\b.*\.2d", machine_code))
    single = len(re.findall(r"(mul|add)\w*sd\b", machine_code))
    assert packed > 50 + single
    assert len(re.findall(r"\$_?(exp|log)\b|\b_?(exp|log)@", machine_code)) <= 1  # e^-radius, once a batch
