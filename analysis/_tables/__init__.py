"""From rows to numbers. Nothing here draws."""
