"""What JAX's lowered programs hold and do not show."""

from typing import Any

import jax


def hoisted_constants(lowered: jax.stages.Lowered) -> list[Any]:
    """Return the closed-over arrays that the program takes as hidden arguments.

    From jax 0.12 on that is all but the smallest. Before, they are all written into its text.
    """
    return list(lowered._lowering.const_args)
