"""One known study, in layouts drawn at random. It gives its own efficiencies, or a refusal."""

import random
from dataclasses import dataclass

import pytest
from advice import after_advice, efficiencies
from commands import assert_refused
from synthetic import save

pytestmark = pytest.mark.usefixtures("workdir")

COUNTS = [2, 4, 8, 16]
EFFICIENCIES = {"cg": [1, 0.8, 0.625, 0.5], "mg": [1, 0.5, 0.4, 0.25]}
FIRST_SECONDS = {"cg": 2400, "mg": 1280}
EXTRAS = ["run", "residual", "speedup", "date"]
COUNT_HEADERS = ["gpus", "Num GPUs", "nprocs", "Nodes", "threads", "CPU cores", "P"]
# The header, what it holds, and how many of its unit make a second.
MEASURES = [
    ("seconds", "time", 1),
    ("Time (ms)", "time", 1e3),
    ("wall_us", "time", 1e6),
    ("s/step", "time", 1),
    ("elapsed", "time", 1),
    ("T1", "time", 1),
    ("tokens/s", "rate", 1),
    ("images_sec", "rate", 1),
    ("steps_sec", "rate", 1),
    ("Throughput", "rate", 1),
    ("FOM", "rate", 1),
    ("gpu_seconds", "cost", 1),
]


@dataclass
class Layout:
    weak: bool
    says: str
    shape: str
    count: str
    measure: tuple
    delimiter: str
    decimal_comma: bool
    groups_thousands: bool
    repeats: int
    extras: list
    solvers: list


def draw(rng):
    delimiter = rng.choice([",", ";", "\t", "|", "   "])
    measure = rng.choice(MEASURES)
    shape = rng.choice(["long", "long", "sections", "wide", "headerless"])
    is_bare = shape == "headerless"
    return Layout(
        weak=rng.random() < 0.5,
        says=rng.choice(["title", "name", "hint", *["column", "size"] * (shape == "long")]),
        shape=shape,
        count="gpus" if measure[1] == "cost" else rng.choice(COUNT_HEADERS),
        measure=MEASURES[0] if is_bare else measure,
        delimiter=delimiter,
        decimal_comma=delimiter != "," and rng.random() < 0.4,
        groups_thousands=delimiter != "," and rng.random() < 0.3,
        repeats=rng.choice([1, 1, 3]),
        extras=[] if is_bare else rng.sample(EXTRAS, rng.randint(0, 2)),
        solvers=["cg"] if is_bare else rng.choice([["cg"], ["cg", "mg"]]),
    )


def measured(layout, solver, count):
    efficiency = EFFICIENCIES[solver][COUNTS.index(count)]
    work = count / COUNTS[0] if layout.weak else 1
    seconds = FIRST_SECONDS[solver] * work * COUNTS[0] / count / efficiency
    _, kind, factor = layout.measure
    value = {"time": seconds * factor, "rate": 3.84e6 * work / seconds, "cost": seconds * count}
    text = format(round(value[kind], 6), ",.15g" if layout.groups_thousands else ".15g")
    return text.translate(str.maketrans(".,", ",.")) if layout.decimal_comma else text


def records(layout, rng, solvers):
    found = []
    for solver in solvers:
        for count in COUNTS:
            for run in range(layout.repeats):
                extras = {"run": run, "residual": f"{rng.randint(1, 9)}e-7", "speedup": count // 2}
                extras["date"] = f"2025-03-{rng.randint(10, 28)}"
                record = {layout.count: count, layout.measure[0]: measured(layout, solver, count)}
                record |= {name: extras[name] for name in layout.extras}
                if len(solvers) > 1:
                    record["solver"] = rng.choice([solver, solver.upper()])
                if layout.says == "column":
                    record["study"] = "weak" if layout.weak else "strong"
                if layout.says == "size":
                    record["size"] = 1000 * (count if layout.weak else 1)
                found.append(record)
    return found


def lines_of(layout, rng, rows):
    names = list(rows[0])
    if layout.shape != "headerless":
        rng.shuffle(names)
        rng.shuffle(rows)
    table = [names] * (layout.shape != "headerless") + [[row[n] for n in names] for row in rows]
    lines = [layout.delimiter.join(map(str, cells)) for cells in table]
    if layout.delimiter == "|":
        lines = [f"| {line.replace('|', ' | ')} |" for line in lines]
        lines.insert(1, "|" + "---|" * len(names))
    return lines


def written(layout, rng):
    """Return the file's name and its text."""
    scaling = "weak" if layout.weak else "strong"
    lines = [f"# {scaling.title()} scaling of the solvers", ""] * (layout.says == "title")
    if layout.shape == "sections":
        for solver in layout.solvers:
            lines += [f"## {solver}", *lines_of(layout, rng, records(layout, rng, [solver])), ""]
    elif layout.shape == "wide":
        rows = [
            {"solver": solver}
            | {f"{n} GPUs {layout.measure[0]}": measured(layout, solver, n) for n in COUNTS}
            for solver in layout.solvers * layout.repeats
        ]
        lines += lines_of(layout, rng, rows)
    else:
        lines += lines_of(layout, rng, records(layout, rng, layout.solvers))
    name = {"name": f"{scaling}_scaling", "hint": "weak_lensing"}.get(layout.says, "runs")
    return f"{name}.txt", rng.choice(["\n", "\r\n"]).join(lines)


def true_answers(layout):
    """What the file's author would say, if asked."""
    header, kind, _ = layout.measure
    header, count = {"headerless": ("2", "1")}.get(layout.shape, (header, layout.count))
    return [
        f"devices={count}",
        f"scaling={'weak' if layout.weak else 'strong'}",
        f"decimal={'comma' if layout.decimal_comma else 'point'}",
        f"rate={header}" if kind == "rate" else f"time={header}:UNIT",
    ]


@pytest.mark.parametrize("seed", range(4))
def test_study_gives_its_own_efficiencies_or_a_refusal(analyse, seed):
    rng, refused = random.Random(seed), 0
    for _ in range(30):
        layout = draw(rng)
        name, text = written(layout, rng)
        done, _ = after_advice(analyse, save(name, text), true_answers(layout))
        if done.returncode:
            assert_refused(done)
            refused += 1
            continue
        found = {kind: sorted(each) for kind, each in efficiencies(analyse, done).items()}
        right = sorted(each for solver in layout.solvers for each in EFFICIENCIES[solver])
        assert found == {"weak" if layout.weak else "strong": right}, f"{text}\n{done}"
    # A reader that refused everything would never give other numbers either.
    assert refused <= 3
