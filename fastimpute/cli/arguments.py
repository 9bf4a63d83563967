"""The options that several commands share, and how their text becomes keywords.

Options come in groups. A command names the groups it takes, and gets each as a dict of the options
that the user gave:

    def show(path: Path, reading: Annotated[Given, READING]) -> None:
        table = read_file(path, **reading).table
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from fastimpute.messages import Option
from fastimpute.methods import METHODS
from fastimpute.options import plain_value

Given = dict[str, Any]
Group = dict[str, inspect.Parameter]
Command = Callable[..., None]
# Any other placeholder stands for text.
_TYPES = {"N": int, "LINE": int, "SHARE": float, "SECONDS": float, "FILE": Path}


def option(panel: str, usage: str, text: str) -> Any:
    """`usage` is the flags and then any placeholder, as in "--jobs -j N"."""
    flags = [word for word in usage.split() if word.startswith("-")]
    metavar = next((word for word in usage.split() if word not in flags), "")
    return typer.Option(*flags, metavar=metavar, help=text, rich_help_panel=panel)


def group(panel: str, options: dict[str, str]) -> Group:
    """The help of options by their `usage`. The first flag gives the keyword, and the placeholder
    the type. One that ends in "..." may be repeated, and gives a list."""
    parameters = {}
    for usage, text in options.items():
        name = usage.replace("/", " ").split()[0].removeprefix("--").replace("-", "_")
        single = usage.removesuffix("...")
        kind: Any = _TYPES.get(single.split()[-1], str) if " " in single else bool
        kind = kind if single == usage else list[kind]
        annotation: Any = Annotated[kind | None, option(panel, single, text)]
        parameters[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )
    return parameters


def with_options(command: Command) -> Command:
    """Replace each parameter that is annotated with a group by the options of that group."""
    declared = inspect.signature(command).parameters
    notes = {name: get_args(one.annotation)[-1:] for name, one in declared.items()}
    groups = {name: note for name in notes for note in notes[name] if isinstance(note, dict)}

    def run(**arguments: Any) -> None:
        given = {key: {n: arguments.pop(n) for n in options} for key, options in groups.items()}
        command(**arguments, **{key: only_given(values) for key, values in given.items()})

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in declared
        for parameter in groups.get(name, {name: declared[name]}).values()
    ]
    run.__doc__ = command.__doc__
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def only_given(values: Given) -> Given:
    return {name: value for name, value in values.items() if value is not None and value != []}


def subset(values: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: values[name] for name in names if name in values}


def as_arguments(given: Given) -> list[str]:
    """The command-line words that repeat these options.

    >>> as_arguments({"missing": ["0"], "keep_zeros": True, "ordered": False})
    ['--missing=0', '--keep-zeros', '--no-ordered']
    """
    return [
        Option(name, value).flag if isinstance(value, bool) else f"{Option(name).flag}={value}"
        for name, values in given.items()
        for value in (values if isinstance(values, list) else [values])
    ]


_READING = {
    "--missing CODE...": (
        "A number or text that stands for a lost reading, such as 0, or COLUMN=0 for one column; "
        "may be repeated. 'none' keeps logger codes such as -9999 as readings."
    ),
    "--keep-zeros": "Zeros far outside a column's other readings are real.",
    "--every STEP": "Add the absent dates or positions at this step, as 1D, 0.5 or auto.",
    "--resample STEP": "Bring the readings to a coarser step, each by its kind.",
    "--repeats WHICH": "first or last: which of two readings with one stamp counts.",
    "--scan SECONDS": "Channels read so close together share a row; 0 keeps each stamp.",
    "--detection-limit LIMIT...": "What ND lies below: 0.05, or COLUMN=0.05; may be repeated.",
    "--join FILE...": "A file with drivers or rock layers; may be repeated.",
    "--join-sheet NAME": "The sheet with drivers or rock layers.",
    "--sheet NAME": "The workbook's sheet, by name or by number from 1.",
    "--encoding NAME": "The text encoding if not UTF-8, such as gbk or cp1252.",
    "--separator CHAR": "What separates the cells: a character, 'tab' or 'space'.",
    "--decimal MARK": "The decimal mark: 'point' or 'comma'.",
    "--header LINE": "The line with the column names, from 1; 0 if there is none.",
    "--dates ORDER": "How dates are written: dmy, mdy, ymd, or a pattern like %d%m%Y.",
    "--timezone ZONE": "The zone of local times, such as Europe/Zurich.",
    "--axis COLUMN": "The time or position column; 'none' if the rows have no order.",
    "--groups A,B": "The columns that name the site, in a file of stacked sites.",
    "--layout KIND": "wide, long (a reading a row) or across (positions across the top).",
    "--long SENSOR,VALUE": "The columns of a long table that hold names and readings.",
    "--sensors A,B": "Columns that are sensors, whatever they look like.",
    "--labels A,B": "Columns that are IDs or classes, not sensors.",
}
READING = group("Reading", _READING)

_FILLING = {
    "--method -m NAME": f"One of {', '.join(METHODS)}. The default is auto.",
    "--drivers A,B...": "Input columns, such as water level and rain.",
    "--max-gap SIZE": "Leave longer gaps empty: a number of rows, or a time such as 14D.",
    "--edges WHAT": "fill, or leave what lies before a sensor's first reading and after its last.",
    "--previous FILE": "An earlier output, whose fills and bounds stay as they were published.",
    "--kind --kinds NAME=KIND...": (
        "A column's kind, such as wind=angle; may be repeated. continuous alone infers none."
    ),
    "--limits NAME=LOW:HIGH...": (
        "A column's physical limits, such as humidity=0:100 or rain=0:; may be repeated."
    ),
    "--instruments FILE": "The sheet that inspect -o wrote, as edited. Other options win.",
    "--faults WHAT": "keep faulty readings in the output, or replace them.",
    "--review FILE": "A copy of the list of faults, with the actions reject and vouch.",
    "--ordered/--no-ordered": (
        "Whether the rows are a series. By default the axis or the values tell."
    ),
    "--field/--no-field": "Whether the columns are epochs or positions in order (auto).",
    "--effort HOW": "standard; fast or thorough: auto tries less, or more.",
    "--level SHARE": "The share of true values that the bounds should hold. The default is 0.95.",
    "--option NAME=VALUE...": "One of the method's own options, such as core=svr; may be repeated.",
    "--seed N": "The default is 0, so that runs repeat.",
    "--model FILE": "Fill with a saved model; fit nothing.",
    "--jobs -j N": "Threads; for a folder, files at a time. The default is every core.",
}
FILLING = group("Filling", _FILLING)

Jobs = Annotated[int, option("Running", "--jobs -j N", "Worker processes; -1 for all cores.")]
_SCHEDULER = option("Running", "--scheduler ADDRESS", "Use the workers of this Dask scheduler.")
Scheduler = Annotated[str | None, _SCHEDULER]
Seed = Annotated[int, option("Running", "--seed N", "Decides the masks.")]
Fresh = Annotated[bool, option("Running", "--fresh", "Start again, without the finished runs.")]
_REPORT = option("Output", "--report OUT.html", "Also write an offline report.")
Report = Annotated[Path | None, _REPORT]
Quiet = Annotated[bool, option("Output", "--quiet -q", "Print only errors.")]


def imputer_settings(given: Given) -> Given:
    """The keywords of an imputer that the `FILLING` options stand for."""
    parsed = {
        "kinds": given.get("kind") and _kinds_of(given["kind"]),
        "limits": _limits_of(given.get("limits")),
        "random_state": given.get("seed"),
        "n_imputations": given.get("imputations"),
    }
    plain = subset(given, "max_gap", "edges", "faults", "ordered", "effort", "level", "instruments")
    return plain | subset(given, "field") | only_given(parsed)


def method_options(pairs: list[str]) -> dict[str, Any]:
    """
    >>> method_options(["core=svr", "n-estimators=50", "denoise=false"])
    {'core': 'svr', 'n_estimators': 50, 'denoise': False}
    """
    options = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"Write --option as NAME=VALUE, such as core=svr, not {pair!r}.")
        options[name.strip().replace("-", "_")] = plain_value(text.strip())
    return options


def _kinds_of(pairs: list[str]) -> Any:
    """
    >>> _kinds_of(["wind=angle"]), _kinds_of(["continuous"])
    ({'wind': 'angle'}, 'continuous')
    """
    if pairs in (["auto"], ["continuous"]):
        return pairs[0]
    for pair in (pair for pair in pairs if "=" not in pair):
        raise ValueError(f"Write --kind as NAME=KIND, such as wind=angle, not {pair!r}.")
    return {name: kind.strip() for name, _, kind in (pair.rpartition("=") for pair in pairs)}


def _limits_of(pairs: list[str] | None) -> Any:
    """
    >>> _limits_of(["humidity=0:100", "rain=0:"]), _limits_of(["0:"])
    ({'humidity': (0.0, 100.0), 'rain': (0.0, None)}, (0.0, None))
    """
    limits = {}
    for pair in pairs or ():
        name, _, ends = pair.rpartition("=")
        try:
            low, high = (float(end) if end.strip() else None for end in ends.split(":"))
        except ValueError:
            raise ValueError(
                f"Write --limits as NAME=LOW:HIGH, such as a=0:9, not {pair!r}."
            ) from None
        limits[name] = low, high
    return limits[""] if list(limits) == [""] else limits or None
