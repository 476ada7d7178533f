"""What the header of a plain table's column states."""

import re

from analysis._read.numbers import MILLISECONDS_IN, UNITS

NOUNS = {
    "devices": "gpu|device|gcd|accelerator",
    "ranks": "(?:mpi)?(?:rank|proc|processe?|task)|worker",
    "nodes": "node",
    "threads": "(?:omp(?:num)?|openmp)?thread",
    "cores": "(?:cpu)?core|cpu",
}
# A singular, such as `rank`, may be an index, and is a count only in a name like `num_rank`.
USUAL_NAMES = {
    name: rf"(?:{noun})s(?:count|used)?|(?:n|num|(?:number|no)of|total)(?:{noun})s?|(?:{noun})count"
    for name, noun in NOUNS.items()
}
USUAL_NAMES["ranks"] += "|np|mpi|worldsize"
USUAL_NAMES |= {
    "devices_per_node": "(?:n|num)?(?:gpu|device|rank|task|proc|processe?)s?pernode|ppn",
    "grid": "grid|(?:grid|problem|mesh|input)?size|resolution|(?:n|num)?cells",
    **{axis: f"(?:n|n?grid)?{axis}" for axis in "xyz"},
    "function": "function|kernel",
    "precision": "precision|dtype",
    "backend": "backend",
}
PERIODS = MILLISECONDS_IN | {"day": 8.64e7}

_TIME_WORD = re.compile(r"(wall|run|elapsed|step|exec|total)?time|t|elapsed|wall(clock)?|duration")
_RATE_WORD = re.compile("throughput|[mgtp]flops")
# A column with one of these is a spread or a model's value, and nothing that was measured.
_NOT_MEASURED = re.compile(r"std(d?ev)?|sd|sem|err(or)?|ci|var|ideal|expected|limit|start|end")
_NOUN = "|".join(NOUNS.values())
_COST = re.compile(rf"\b({_NOUN}) ?(seconds|minutes|hours|hrs|hr|h)\b")
_PERIOD = re.compile(rf"\bper (?:(?:{_NOUN}) per )?({UNITS}|day)\b")
# In `tokens_sec` the second is a period, in `solve_sec` a unit, and in `steps_sec` either.
_WORK = r"tokens|samples|images|imgs|examples|sequences|frames|updates|requests|[kmgt]i?b|\w?flops?"
_WORK_OR_PHASE = "steps|iters|iterations|it|batches|cells|atoms|particles|points|ops"
_STEP = "(time)?(step|iter|iteration|epoch|cycle)(id|index|no|number)?"
_RECORD = re.compile(
    rf"{_STEP}|(run|repeat|repetition|rep|trial|sample|seed|job|slurmjob)(id|index|no|number)?"
    r"|id|index|unnamed\d*|date|timestamp|hosts?|hostname|nodelist|notes?|comments?"
    r"|.*(residual|loss|error|accuracy|checksum)|.*(speedup|efficiency|ideal).*"
)
_FAILURES = dict.fromkeys(["exit", "exitcode", "exitstatus", "returncode", "rc"], r"[-0:]*[1-9]")
_FAILURES |= dict.fromkeys(
    ["state", "status"],
    r"(node.)?fail|time.?out|cancel|oom|out.of.me|error|crash|killed|preempted|running|pending",
)
# These state a unit that the rules for single words would miss. Nobody counts days in a nanosecond.
_UNIT_BY_PHRASE = {
    r"\bdays? per [nu]s\b": "day",
    r"\b(h|hour) per [nu]s\b|\bhh? mm$": "h",
    r"(?<!h )\bmm? ss$": "min",
}


def squeezed(header: str) -> str:
    """Reduce a header to what all of its spellings share."""
    return re.sub(r"[\W_]", "", header.lower().replace("/", "per"))


def words_of(header: str) -> list[str]:
    """Split a header at its gaps, signs and capitals."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", header).replace("/", " per ")
    return re.findall(r"[^\W_]+", spaced.lower())


def _spaced(header: str) -> str:
    return re.sub(rf"\b({_WORK}) (?=(s|sec)\b)", r"\1 per ", " ".join(words_of(header)))


def usual_name(header: str) -> str:
    """Return the column of ours that it names, other than a time or a rate."""
    # `GPU(s)` is a count, and `GPU (s)` is a time.
    name = "" if re.search(r"\s[(\[]s[)\]]", header) else squeezed(header)
    return next((ours for ours, usual in USUAL_NAMES.items() if re.fullmatch(usual, name)), "")


def is_usual(header: str) -> bool:
    """Say whether a cell is plainly a header."""
    return bool(usual_name(header) or measure_of(header) or count_in(header))


def is_a_step(header: str) -> bool:
    """Say whether a column numbers the steps of a run."""
    return bool(re.fullmatch(_STEP, squeezed(header)))


def is_a_record(header: str) -> bool:
    """Say whether a column tells repeats apart, records what happened, or follows from the time."""
    return bool(_RECORD.fullmatch(squeezed(header)))


def says_it_failed(header: str, cell: str) -> bool:
    """Say whether the cell is an exit code or a state that belongs to no finished run."""
    failures = _FAILURES.get(squeezed(header))
    return bool(failures and re.match(failures, cell, re.IGNORECASE))


def count_in(header: str) -> tuple[str, str, str] | None:
    """Split a header like `np=4` or `4 GPUs (s)` into a count's name, its number, and the rest."""
    noun = rf"(?<![a-z])(?:n_?|num_)?({_NOUN}|np)s?(?![a-z])"
    for pattern in (rf"{noun}[\s=_:]{{0,3}}(\d{{1,9}})", rf"(?<!\d)(\d{{1,9}})[\s_-]?{noun}"):
        if match := re.search(pattern, header, re.IGNORECASE):
            number, word = sorted(match.groups())
            rest = header.replace(match[0], "").strip(" _,")
            return usual_name(word) or usual_name(f"{word}s"), number, rest
    return None


def measure_of(header: str) -> str:
    """Say whether a header names a `time`, a `rate` or a `cost`, which is a time times a count."""
    text = _spaced(header)
    leading = text.partition(" per ")[0].split()
    if any(map(_NOT_MEASURED.fullmatch, text.split())):
        return ""
    if _COST.search(text):
        return "cost"
    # Seconds for each simulated day are a time, and simulated nanoseconds in a day are a rate.
    is_a_time = any(map(_TIME_WORD.fullmatch, leading)) or PERIODS.get(unit_in(header), 0) >= 1
    if not is_a_time and (_PERIOD.search(text) or any(map(_RATE_WORD.fullmatch, leading))):
        return "rate"
    is_open = re.search(rf"\b({_WORK_OR_PHASE}) (s|sec)$", text)
    return "time" if (is_a_time or unit_in(header)) and not is_open else ""


def unit_in(header: str) -> str:
    """Return the unit of time that a header states beyond doubt, or else nothing."""
    for phrase, unit in _UNIT_BY_PHRASE.items():
        if re.search(phrase, _spaced(header)):
            return unit
    words = _spaced(header).split()
    names_a_time = any(map(_TIME_WORD.fullmatch, words))
    if "per" in words and not names_a_time:
        words = words[: words.index("per")]
    units = {word for word in words if word in MILLISECONDS_IN}
    # `time_min` may be a minimum, and a lone `h` is a mesh width.
    if not re.search(r"[(\[]\s*min\s*[)\]]", header.lower()) or not names_a_time:
        units.discard("min")
    if not names_a_time:
        units -= {"h", "hour", "minute"}
        if words != ["s"] and not re.search(r"[(\[]s[)\]]", header):
            units.discard("s")
    return units.pop() if len(units) == 1 else ""


def rate_in(header: str) -> tuple[str, str]:
    """Return what a rate counts, and in which period. That is a second unless it names another."""
    text = _spaced(header)
    period = _PERIOD.search(text)
    counted = text[: period.start()].partition(" per ")[0].split()[-1:] if period else []
    return counted[0] if counted else "items", period[1] if period else "s"


def cost_unit(header: str) -> str:
    """Return the unit of time in the header of a cost."""
    return match[2] if (match := _COST.search(_spaced(header))) else ""


def shared_by(header: str) -> str:
    """Return the count that a cost is summed over, or that a rate is for one of."""
    text = _spaced(header)
    match = _COST.search(text) or re.search(rf"\bper ({_NOUN})\b", text)
    return usual_name(f"{match[1]}s") if match else ""
