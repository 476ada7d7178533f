"""The commands that jax-hpc-profiler has, with the flags of its versions 0.3.0 and 0.3.4."""

import argparse
import sys
from pathlib import Path
from typing import Any

from analysis._commands import files
from analysis._commands.labels import label_help
from analysis._commands.selection import STRATEGIES, is_local, select
from analysis._read.load import load
from analysis._rows import InputError
from analysis._text import counted

_SCALINGS = {"Strong": "s", "Weak": "w", "WeakFixed": "wf", "data": "d", "GPUs": "g"}


def _scaling(text: str) -> str:
    for name, short in _SCALINGS.items():
        if text.lower() in (name.lower(), short):
            return name
    raise argparse.ArgumentTypeError(f"choose from {', '.join(f'{name} ({s})' for name, s in _SCALINGS.items())}")


def add_commands(commands: Any) -> None:
    inputs = argparse.ArgumentParser(add_help=False)
    inputs.add_argument("paths", nargs="*", metavar="PATH", help="sweep directories, files, folders or globs")
    inputs.add_argument("-f", "--csv_files", nargs="+", default=[], metavar="PATH", help="the same, as a flag")
    plot = commands.add_parser("plot", parents=[inputs], help="draw one figure, with jax-hpc-profiler's flags")
    # Only the Python functions choose the unit of time.
    plot.set_defaults(run=_plot, time_units="ms")
    _add_filters(plot.add_argument_group("which rows"))
    _add_looks(plot.add_argument_group("how they are drawn"))

    concat = commands.add_parser("concat", help="merge files")
    concat.add_argument("input", nargs="+", help="sweep directories, files, folders or globs")
    concat.add_argument("output", help="a .csv file, or a folder with a subfolder for each of the input's")
    concat.add_argument("--jhp", action="store_true", help="write jax-hpc-profiler's 19 columns, with no header")
    concat.set_defaults(run=lambda args: print(*files.concat(args.input, Path(args.output), args.jhp), sep="\n"))

    probe = commands.add_parser("probe", parents=[inputs], help="list what files hold")
    probe.set_defaults(run=lambda args: print(files.probe(*args.paths, *args.csv_files)))
    commands.add_parser("label_help", help="list the placeholders of plot -l").set_defaults(
        run=lambda _: print(label_help())
    )


def _add_filters(group: Any) -> None:
    def several(*flags: str, **options: Any) -> None:
        group.add_argument(*flags, nargs="*", **options)

    several("-g", "--gpus", type=int, metavar="N", help="device counts")
    several("-d", "--data_size", metavar="SIZE", help="N, global_V, global_AxBxC, local_V or local_AxBxC")
    several("-fd", "--filter_pdims", metavar="PxQ")
    several("-ps", "--pdim_strategy", choices=STRATEGIES, default=["plot_fastest"])
    several("-pr", "--precision")
    several("-fn", "--function_name", metavar="NAME")
    several("-b", "--backends", metavar="NAME")
    values = group.add_mutually_exclusive_group()
    values.add_argument("-pt", "--plot_times", nargs="+", metavar="COLUMN", help="default: median_time, or min_time")
    values.add_argument("-pm", "--plot_memory", nargs="+", metavar="COLUMN", help="temp_size, argument_size, ...")


def _add_looks(group: Any) -> None:
    views = "against devices: Strong, Weak, or data, which -d decides; against size: WeakFixed or GPUs"
    group.add_argument("-sc", "--scaling", type=_scaling, help=views)
    group.add_argument("-mu", "--memory_units", default="GB", metavar="UNIT", help="bytes, KB, MB, GB or TB, by 1024")
    group.add_argument("-fs", "--figure_size", nargs=2, type=float, metavar="INCHES", help="default: as needed")
    group.add_argument("-o", "--output", default="plot.png", metavar="FILE", help="default: plot.png")
    group.add_argument("-l", "--label_text", metavar="TEMPLATE", help="see label_help")
    group.add_argument("-xl", "--xlabel", metavar="TEXT")
    group.add_argument("-tl", "--title", metavar="TEXT")
    group.add_argument("-xs", "--xscale", choices=("linear", "symlog", "log2", "log10"), default="log2")
    switches = {
        ("-pd", "--print_decompositions"): "also print each point's pdims, with ties",
        ("-db", "--dark_bg"): "on a dark background",
        ("--ideal_line",): "add the ideal scaling",
        ("--weak_ideal_line",): "the same",
        ("--weak_reverse_axes",): "time along x and devices along y",
        ("--disable_cube_notation",): "sizes on the axis as numbers of points",
        ("--enable_cubic_notation_title",): "sizes in titles as N³, which is the default",
        ("--disable_cubic_notation_title",): "sizes in titles as numbers of points",
    }
    for flags, meaning in switches.items():
        group.add_argument(*flags, action="store_true", help=meaning)


def _plot(args: argparse.Namespace) -> None:
    _, table = figure_for(args)
    if ties := int((table["ties"] != "").sum()):
        print(f"At {counted(ties, 'point')}, marked *, the fastest pdims ties with another.", file=sys.stderr)
    print(args.output)


def figure_for(args: argparse.Namespace) -> tuple[Any, Any]:
    """The figure that `plot`'s flags ask for, saved if they name an output, and its points."""
    # Imported here, so that the other commands do not wait for matplotlib.
    from analysis._commands import plot
    from analysis._figures.scaling import Look, draw
    from analysis._figures.style import save

    runs = load(*args.paths, *args.csv_files)
    sizes = args.data_size or []
    view = _view(args.scaling, sizes, bool((runs["scaling"] == "weak").all()))
    paired = args.scaling == "Weak" and bool(args.gpus and sizes) and not any(map(is_local, sizes))
    runs = select(
        plot.in_pairs(runs, args.gpus, sizes) if paired else runs,
        gpus=None if paired else args.gpus,
        sizes=None if paired else sizes,
        by_x=args.scaling in ("Strong", "Weak", "WeakFixed"),
        functions=args.function_name,
        precisions=args.precision,
        pdims=args.filter_pdims,
        backends=args.backends,
    )
    if args.figure_size is not None and not all(1 <= inches <= 100 for inches in args.figure_size):
        raise InputError("a figure's width and height are in inches, from 1 to 100.")
    request = plot.Request(
        view,
        args.plot_memory or args.plot_times,
        args.pdim_strategy,
        args.memory_units,
        args.time_units,
        args.label_text,
        cube_ticks=not args.disable_cube_notation,
        cube_titles=not args.disable_cubic_notation_title,
        paired=paired,
    )
    look = Look(
        x_label=args.xlabel,
        title=args.title,
        size=None if args.figure_size is None else (args.figure_size[0], args.figure_size[1]),
        ideal=args.ideal_line or args.weak_ideal_line,
        dark=args.dark_bg,
        x_scale=args.xscale,
        flipped=args.weak_reverse_axes,
    )
    table, look = plot.table_for(runs, request, look)
    figure = draw(table, look)
    if args.output:
        save(figure, Path(args.output))
    if args.print_decompositions:
        print(plot.decompositions(table))
    return figure, table


def _view(scaling: str | None, sizes: list[Any], all_weak: bool) -> str:
    if scaling not in (None, "data"):
        return {"Strong": "strong", "Weak": "weak"}.get(scaling, "size")
    kinds = set(map(is_local, sizes))
    if len(kinds) > 1:
        raise InputError("global sizes give strong scaling and local ones weak scaling: plot them one after the other.")
    return "weak" if (kinds.pop() if kinds else all_weak) else "strong"
