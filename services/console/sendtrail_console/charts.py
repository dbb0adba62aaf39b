"""The geometry of a chart, in a box of 100 by 100 that the page stretches."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

Values = Sequence[float | None]


@dataclass(frozen=True)
class Period:
    label: str  # short, for the axis
    name: str  # with its date, its end and the time zone


@dataclass(frozen=True)
class Series:
    name: str
    path: str
    values: list[str]  # for each period, with the unit


@dataclass(frozen=True)
class Chart:
    title: str
    stacked: bool
    series: list[Series]
    ticks: list[str]  # from the top down
    labels: list[str]  # along the bottom
    periods: list[str]
    is_empty: bool


def chart(
    title: str,
    periods: Sequence[Period],
    values: Mapping[str, Values],
    spell: Callable[[float], str],
    *,
    unit: str = "",
    stacked: bool = False,
    least_top: float = 2,
) -> Chart:
    columns = [[value or 0 for value in column] for column in zip(*values.values(), strict=True)]
    top = _round_up(max([least_top, *map(sum if stacked else max, columns)]))
    heights = {name: [v and v / top * 100 for v in row] for name, row in values.items()}
    paths = _bars(list(heights.values())) if stacked else map(_line, heights.values())

    def in_words(value: float | None) -> str:
        if value is None:
            return "no data"
        return f"{spell(value)} {unit}{'' if value == 1 else 's'}" if unit else spell(value)

    known = [value for row in values.values() for value in row if value is not None]
    return Chart(
        title,
        stacked,
        [
            Series(name, path, [in_words(value) for value in row])
            for (name, row), path in zip(values.items(), paths, strict=True)
        ],
        [spell(top), spell(top / 2), spell(0)],
        [periods[index].label for index in (0, len(periods) // 2, -1)],
        [period.name for period in periods],
        is_empty=not (any(known) if stacked else known),
    )


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    # The middle tick, half of it, must be a round number too.
    steps = (1, 2, 4, 6, 8, 10) if unit == 1 else (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10)
    return next(step * unit for step in steps if step * unit >= value)


def _line(heights: Values) -> str:
    """A period with no value breaks the line, and a lone value is a dot."""
    width = 100 / len(heights)
    points = [
        h if h is None else f"{(i + 0.5) * width:.2f} {100 - h:.2f}" for i, h in enumerate(heights)
    ]
    runs = (list(map(str, run)) for is_known, run in groupby(points, bool) if is_known)
    return "".join(f"M{'L'.join(run)}h0" for run in runs)


def _bars(rows: Sequence[Values]) -> list[str]:
    paths, floors = [], [100.0] * len(rows[0])
    width = 100 / len(floors)
    for row in rows:
        parts = []
        for index, height in enumerate(row):
            if height:
                left, across = (index + 0.15) * width, 0.7 * width
                parts.append(
                    f"M{left:.2f} {floors[index]:.2f}v-{height:.2f}h{across:.2f}v{height:.2f}z"
                )
                floors[index] -= height
        paths.append("".join(parts))
    return paths
