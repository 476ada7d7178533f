"""Settings from a space that may be far too large to list."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from runner._plan.search_spaces import Product, Setting

_MOST_NEIGHBOURS_A_KEY = 16


@dataclass(frozen=True)
class Space:
    """All that a search knows of a contest."""

    products: Sequence[Product]
    # For each key whose values are numbers, each value's place among them, from 0 to 1.
    places: Sequence[Sequence[float] | None]
    can_run: Callable[[Setting], bool]

    @property
    def size(self) -> int:
        """The number of its settings, some of which may be unable to run."""
        return sum(math.prod(map(len, product)) for product in self.products)

    def every_setting(self) -> Iterator[Setting]:
        """Yield them in the order of the sweep."""
        return itertools.chain.from_iterable(itertools.product(*each) for each in self.products)

    def balanced_settings(self, chance: random.Random) -> Iterator[Setting]:
        """Yield random ones for ever, in which each value of a key comes up as often as any."""
        decks = {
            (key, indexes): _shuffled_for_ever(indexes, chance)
            for product in self.products
            for key, indexes in enumerate(product)
        }
        for number in _shuffled_for_ever(range(len(self.products)), chance):
            yield tuple(next(decks[each]) for each in enumerate(self.products[number]))

    def neighbours(self, setting: Setting, chance: random.Random) -> Iterator[Setting]:
        """Yield settings that differ from this one in one key."""
        for product in self.products:
            misfits = [key for key, index in enumerate(setting) if index not in product[key]]
            for key in (misfits or range(len(setting))) if len(misfits) < 2 else ():
                count = min(len(product[key]), _MOST_NEIGHBOURS_A_KEY)
                for index in chance.sample(product[key], count):
                    yield (*setting[:key], index, *setting[key + 1 :])


def _shuffled_for_ever(items: Sequence[int], chance: random.Random) -> Iterator[int]:
    while True:
        yield from chance.sample(items, len(items))
