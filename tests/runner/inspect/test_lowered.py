"""The hash that tells one lowered program from another."""

import jax
import numpy as np
import pytest

from runner._inspect.lowered import joint_hash, program_hash


@pytest.mark.filterwarnings("ignore:Closed-over constant", "ignore:A large amount of constants")
def test_broadcast_constant_is_hashed_without_being_expanded():
    def hashed(values):
        table = np.broadcast_to(values, (side, side))
        return program_hash(jax.jit(lambda u: u * table).lower(1.0))

    # The whole table would take 4 TiB.
    side = 2**20
    line = np.arange(side, dtype="float32")
    assert hashed(line) == hashed(line.copy())
    assert len({hashed(line), hashed(line + 1), hashed(line[:, None])}) == 3


def test_several_programs_have_one_hash_in_any_order_unless_one_is_unknown():
    assert joint_hash("aba") == joint_hash("ba") != joint_hash("ac")
    assert (joint_hash("aa"), joint_hash(["a", ""])) == ("a", "")
