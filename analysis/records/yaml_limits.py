"""Refuses a YAML file that would take minutes to load, as a few nested aliases can."""

from typing import IO

from analysis.records.errors import InputError

_MOST_VALUES, _DEEPEST = 10_000, 20


def require_small(source: str | IO[str], where: object) -> None:
    """Count the values before any is made. Text that is not YAML raises PyYAML's own error."""
    # It is imported only here, since every worker imports this package.
    import yaml

    count = 0
    sizes: dict[str | None, int] = {}
    # The anchor of each list or mapping that has not ended, and the count at its start.
    unended: list[tuple[str | None, int]] = []
    for event in yaml.parse(source, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unended.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unended.pop()
            sizes[anchor] = count - start
        if isinstance(event, yaml.NodeEvent):
            count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if count > _MOST_VALUES or len(unended) > _DEEPEST:
            raise InputError(
                f"{where} is too large: a YAML file may have {_MOST_VALUES:,} values, those that "
                f"its aliases repeat included, nested {_DEEPEST} deep."
            )
