"""Print the plots of a result file, as JSON. Only this program needs Matplotlib."""

from __future__ import annotations

import importlib
import io
import json
import math
import sys
from pathlib import Path
from typing import Any, Iterator, Sequence

from . import report, results, summary, tables
from .plan import CONTROL, Plan
from .report import Plot
from .scaling import page
from .summary import Ratio, Row

# By name, since the type checker may run under a Python that lacks it.
matplotlib: Any = importlib.import_module("matplotlib")
Figure: Any = importlib.import_module("matplotlib.figure").Figure

_GREY, _BLUE, _ORANGE = "#777777", "#0072b2", "#d55e00"
_STYLE = {"font.size": 9, "axes.titlesize": 9, "axes.spines.top": False, "axes.spines.right": False,
          "axes.grid": True, "grid.color": "#e8e8e8", "axes.axisbelow": True,
          "legend.frameon": False, "axes.formatter.useoffset": False}


def _text(text: str) -> str:
    return text.replace("$", r"\$")  # or it would be set as a formula


def _svg(figure: Any) -> str:
    file = io.StringIO()
    figure.savefig(file, format="svg", bbox_inches="tight")
    return file.getvalue()


def _panels(titles: Sequence[str]) -> tuple[Any, list[Any]]:
    across = len(titles) if len(titles) <= 4 else 3 if len(titles) in (5, 6, 9) else 4
    down = math.ceil(len(titles) / across)
    figure = Figure(figsize=(min(4.5 * across, 11), 2.5 * down),
                    constrained_layout={"hspace": 0.08})
    return figure, [figure.add_subplot(down, across, i + 1,
                                       title=_text(title if len(title) < 34
                                                   else title.replace(" (", "\n(", 1)))
                    for i, title in enumerate(titles)]


def _colours(plan: Plan) -> dict[str, Any]:
    """Of the sides but the control."""
    first, *others = (side.name for side in plan.sides if side.name != CONTROL)
    colours = ([_ORANGE, _BLUE][-len(others):] if len(others) <= 2 else
               [matplotlib.cm.viridis(0.9 * (1 - i / len(others))) for i in range(len(others))])
    return {first: _GREY, **dict(zip(others, colours))}


def _legend(figure: Any, axes: Any) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="lower center",
                  bbox_to_anchor=(0.5, 1), ncol=12, columnspacing=1, handlelength=1.2)


def _colour(ratio: Ratio) -> str:
    return _GREY if not ratio.shown else _BLUE if ratio.median > 1 else _ORANGE


def _ratios(plan: Plan, rows: Sequence[Row]) -> Plot:
    shown = [(row, ratio) for row in rows for ratio in row.ratios if not plan.ladder
             or ratio.side in (CONTROL, plan.pairs[-1][0]) and ratio.against == plan.sides[0].name]
    figure = Figure(figsize=(9, 0.8 + 0.26 * len(shown)), constrained_layout=True)
    axes = figure.add_subplot(xlabel="ratio of tps", ylim=(len(shown) - 0.5, -0.5))
    axes.axvline(1, color="black", linewidth=0.8)
    for y, (_, ratio) in enumerate(shown):
        if ratio.interval:
            axes.plot(ratio.interval, [y, y], color=_colour(ratio), linewidth=2)
        axes.plot(ratio.median, y, "D" if ratio.side == CONTROL else "o", color=_colour(ratio))
    axes.set_yticks(range(len(shown)))
    axes.set_yticklabels([_text(f"{tables.label(plan, row.case)}: {ratio.side}/{ratio.against}")
                          for row, ratio in shown])
    return Plot("Ratios", _svg(figure), "Medians with their 95% intervals. Blue is a gain, orange "
                "a loss, and grey a difference that may be noise or is unconfirmed. A diamond is a "
                "control: the same build measured twice.")


def _clients(plan: Plan, rows: Sequence[Row]) -> Plot | None:
    curves: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: row.case.clients):
        curves.setdefault(tables.label(plan, row.case, clients=False), []).append(row)
    curves = {title: curve for title, curve in curves.items() if len(curve) > 1}
    if not curves:
        return None
    figure, panels = _panels(list(curves))
    for axes, curve in zip(panels, curves.values()):
        counts = [row.case.clients for row in curve]
        for side, colour in _colours(plan).items():
            axes.plot(counts, [row.paired_tps(plan.pairs)[side] for row in curve], "o-",
                      color=colour, markersize=4, label=_text(side))
        axes.set(xscale="log", xlabel="clients", ylabel="tps", xticks=counts, xticklabels=counts,
                 ylim=(0, 1.1 * axes.dataLim.ymax))
        axes.minorticks_off()
    _legend(figure, panels[0])
    return Plot("Throughput against clients", _svg(figure), "Medians over the rounds.")


def _scaling(plan: Plan, rows: Sequence[Row]) -> Plot:
    curves, pair = page.curves(rows), plan.headline()[-1]
    down, cpus = math.ceil(len(curves) / 3), len(plan.cases[0].cpu_list)
    figure = Figure(figsize=(12, 3.5 * down), constrained_layout=True)
    grid = figure.add_gridspec(2 * down, 3, height_ratios=[2.2, 1] * down)
    for i, (title, curve) in enumerate(curves.items()):
        top, bottom = (figure.add_subplot(grid[2 * (i // 3) + half, i % 3]) for half in (0, 1))
        counts = [row.case.clients for row in curve]
        for side, colour in _colours(plan).items():
            top.plot(counts, [row.paired_tps(plan.pairs)[side] / 1000 for row in curve], "o-",
                     color=colour, markersize=4, label=_text(side))
        bottom.axhline(1, color="black", linewidth=0.8)
        for count, row in zip(counts, curve):
            ratio = row.ratio(*pair)
            colour = (_GREY if not report.shown(ratio.estimate) else
                      _BLUE if ratio.median > 1 else _ORANGE)
            bottom.plot([count, count], ratio.interval or [ratio.median] * 2, color=colour)
            bottom.plot(count, ratio.median, "o", color=colour, markersize=4)
        for axes in top, bottom:
            axes.axvline(cpus, color="black", linewidth=0.8, linestyle=":")
            axes.set(xscale="log", xticks=counts, xticklabels=counts if axes is bottom else [])
            axes.minorticks_off()
        top.set(title=report.wrapped(title, 50), ylabel="thousand tps",
                ylim=(0, 1.1 * top.dataLim.ymax))
        bottom.set(xlabel="clients", ylabel="ratio")
    _legend(figure, figure.axes[0])
    return Plot("Throughput against clients", _svg(figure),
                f"Below each curve is the ratio {'/'.join(pair)} with its 95% interval. Blue is a "
                "gain, orange a loss, and grey may be noise. The dotted line is at one client for "
                "each CPU.")


def _ladder(plan: Plan, rows: Sequence[Row]) -> Plot:
    stock, *steps = _colours(plan)
    figure, panels = _panels([tables.label(plan, row.case) for row in rows])
    for axes, row in zip(panels, rows):
        ratios = [row.ratio(step, stock) for step in steps]
        axes.axhline(1, color="black", linewidth=0.8)
        axes.plot([1, *(ratio.median for ratio in ratios)], color="#bbbbbb")
        for x, (previous, ratio) in enumerate(zip([stock, *steps], ratios), 1):
            colour = _colour(row.ratio(ratio.side, previous))
            if ratio.interval:
                axes.plot([x, x], ratio.interval, color=colour)
            axes.plot(x, ratio.median, "o", color=colour, markersize=4)
        axes.set(xlabel="patches applied", ylabel="tps relative to stock",
                 xticks=range(len(steps) + 1))
    return Plot("Throughput, patch by patch", _svg(figure), "Medians with their 95% intervals. "
                "Blue means that the last patch applied brought a gain, and orange a loss. The "
                "set-up below names the patches.")


def _latency(plan: Plan, rows: Sequence[Row]) -> Plot:
    figure, panels = _panels([tables.label(plan, row.case) for row in rows])
    colours, places = _colours(plan), range(len(summary.PERCENTILES))
    width = 0.8 / len(colours)
    for axes, row in zip(panels, rows):
        for i, (side, colour) in enumerate(colours.items()):
            axes.bar([x - 0.4 + (i + 0.5) * width for x in places],
                     [(value or 0) / 1000 for value in row.sides[side].latency_us], width,
                     color=colour, label=_text(side))
        axes.set(ylabel="ms", ylim=(0, None), xticks=places,
                 xticklabels=[f"p{percent}" for percent in summary.PERCENTILES])
        axes.grid(False, axis="x")
    _legend(figure, panels[0])
    return Plot("Latency", _svg(figure), "Percentiles of the transactions' latency. A bar is "
                "missing where too few transactions were measured.")


def _plots(plan: Plan, rows: Sequence[Row]) -> Iterator[Plot]:
    if plan.cases[0].curve:
        yield _scaling(plan, rows)
        return
    yield _ratios(plan, rows)
    if plan.ladder:
        yield _ladder(plan, rows)
    if curves := _clients(plan, rows):
        yield curves
    yield _latency(plan, rows)


def main(file: Path) -> None:
    saved = results.load(file)
    rows = summary.summarise(saved)
    with matplotlib.rc_context(_STYLE):
        print(json.dumps(list(_plots(saved.plan, rows))))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
