"""Hydra accepts a sweeper only from this namespace.

Every Hydra program imports it, so it stays light.
"""

from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext
from omegaconf import DictConfig


class PlanSweeper(Sweeper):
    """Calls the task function once, with the config and with the loader that composes others."""

    def __init__(self, **settings: Any) -> None:
        """The plan reads the settings from the config, where they are still unresolved."""

    def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
        self._run = lambda: task_function(config, hydra_context.config_loader)

    def sweep(self, arguments: list[str]) -> None:
        self._run()
