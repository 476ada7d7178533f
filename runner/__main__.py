"""`python -m runner`."""

import sys
from importlib.util import find_spec
from pathlib import Path


def _hidden_package() -> str | None:
    """`python -m` looks in the working directory first, where these two are common file names."""
    for name in ("kernels", "analysis"):
        spec = find_spec(name)
        ours = Path(__file__).resolve().parent.parent / name / "__init__.py"
        if spec and spec.origin and Path(spec.origin).resolve() != ours:
            return f"{spec.origin} hides scalesweep's own `{name}` package: rename it, or run from another folder."
    return None


if __name__ == "__main__":
    if message := _hidden_package():
        print(f"error: {message}", file=sys.stderr)
        sys.exit(2)

    from runner._cli import main

    sys.exit(main())
