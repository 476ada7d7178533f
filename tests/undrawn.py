"""`python -m runner`, with blank figures. Drawing takes as long as the rest of a small sweep."""

import os
import runpy
import sys
from types import SimpleNamespace


def draw_sheet(sheet, files):
    from PIL import Image

    for path, metadata in files.items():
        path.parent.mkdir(exist_ok=True)
        Image.new("RGB", (1, 1)).save(path, "gif", comment=" ".join(metadata.values()))
    return sheet.name, 1


if __name__ == "__main__":
    sys.path[0] = os.getcwd()  # noqa: PTH109
    sys.modules["analysis._report.drawing"] = SimpleNamespace(draw_sheet=draw_sheet)
    runpy.run_module("runner", run_name="__main__", alter_sys=True)
