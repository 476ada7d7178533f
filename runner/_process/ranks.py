"""How the processes of a job meet and exchange small values."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

_WORDS = 1024


class Ranks:
    """Every method is collective. With one process, none touches a device."""

    def __init__(
        self, on_meeting: Callable[[], None] = lambda: None, devices: Sequence[Any] | None = None
    ) -> None:
        """Meet the processes that hold `devices`: by default all, and with an empty list none."""
        owners = {
            device.process_index: device
            for device in reversed(jax.devices() if devices is None else devices)
        }
        together = len(owners) > 1 and jax.process_index() in owners
        self.index = sorted(owners).index(jax.process_index()) if together else 0
        self.count = len(owners) if together else 1
        self._on_meeting = on_meeting
        if together:
            devices = [owners[process] for process in sorted(owners)]
            mesh = Mesh(np.array(devices), ("ranks",), axis_types=(AxisType.Auto,))
            self._split = NamedSharding(mesh, PartitionSpec("ranks"))
            self._token = self._share(np.ones(1, np.uint32))
            # Compiled once: sync_global_devices costs three times as much, and varies more.
            whole = NamedSharding(mesh, PartitionSpec())
            self._sum = (
                jax.jit(lambda parts: parts.sum(), out_shardings=whole).lower(self._token).compile()
            )
            if (met := int(self._sum(self._token).addressable_data(0))) != self.count:
                raise RuntimeError(
                    f"{met} of {self.count} ranks met, so MPI did not join them: start them with "
                    "the MPI that the wrapper was built for, on a cluster with "
                    "hydra.launcher.srun_args=['--mpi=pmi2'] or pmix"
                )
            message = self._share(np.zeros(_WORDS, np.uint32))
            self._all = jax.jit(lambda parts: parts, out_shardings=whole).lower(message).compile()

    def barrier(self) -> None:
        """Wait until every rank is here."""
        if self.count > 1:
            self._on_meeting()
            self._sum(self._token).block_until_ready()
            self._on_meeting()

    def gather(self, value: Any) -> list[Any]:
        """Return each rank's value. It travels as JSON, since JAX would narrow 64-bit numbers."""
        if self.count == 1:
            return [value]
        self._on_meeting()
        text, size = json.dumps(value).encode(), 4 * _WORDS
        received = [b""] * self.count
        # A text is complete once its padding shows.
        while not all(each.endswith(b"\0") for each in received):
            words = np.frombuffer(text[:size].ljust(size, b"\0"), np.uint32)
            text = text[size:]
            pieces = np.asarray(self._all(self._share(words)).addressable_data(0))
            received = [
                each + piece.tobytes() for each, piece in zip(received, pieces, strict=True)
            ]
        self._on_meeting()
        return [json.loads(each.rstrip(b"\0")) for each in received]

    def _share(self, words: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback(
            (self.count, len(words)), self._split, lambda _: words[None]
        )
