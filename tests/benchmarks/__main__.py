"""Reruns the project's own benchmarks: `python tests/benchmarks [NAME...]`.

Keep the machine idle meanwhile.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def main():
    known = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    names = sys.argv[1:] or known
    if unknown := set(names) - set(known):
        sys.exit(f"unknown benchmark {unknown.pop()}: choose from {', '.join(known)}.")
    sys.path.append(str(HERE.parent / "support"))
    os.environ |= {
        "JAX_PLATFORMS": "cpu",
        "MPLBACKEND": "agg",
        "PYTHONPATH": f"{HERE}{os.pathsep}{HERE.parent / 'support'}",
    }
    print("| Measure | Result | Target | |\n| --- | --- | --- | --- |")
    missed = False
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            for result in importlib.import_module(f"bench_{name}").results():
                print(result, flush=True)
                missed |= not result.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
