"""The bound that follows from a count, and the report."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import dataclass
from typing import Iterator, Optional, Sequence

from ..plan import Case
from ..report import Table, size
from .lines import SHARERS, Line
from .tracing import Count, Structure

MOVE_NS = (200, 25)  # for a line to move between cores: across sockets, and at best within one

_MOST_OF_A_STRUCTURE = 2  # lines in the list, or an array of locks would fill it
_LEAST_CHANGE, _LEAST_WRITES = 1.25, 0.03  # what is less may be chance


@dataclass(frozen=True)
class Summary:
    case: Case
    side: str
    busiest: Optional[Line]
    busiest_of_buffer_manager: Optional[Line]
    bound_tps: Optional[list[float]]  # for each of MOVE_NS


def summarise(count: Count) -> Summary:
    busiest = next(iter(count.lines), None)
    return Summary(count.case, count.side, busiest,
                   next((line for line in count.lines if line.buffer_manager), None),
                   [1e9 / (busiest.writes * ns) for ns in MOVE_NS] if busiest else None)


def label(case: Case) -> str:
    return f"{case.workload}, {size(case.pool_mb)} pool, {case.clients} clients, {case.protocol}"


def _writes(value: float) -> str:
    return f"{value:,.{3 if value < 1 else 2}f}"


def _named(line: Line | None) -> str:
    return f"{_writes(line.writes)} writes per transaction ({line.name})" if line else "no writes"


def conclusion(summaries: Sequence[Summary]) -> list[str]:
    said = []
    for case, group in itertools.groupby(summaries, lambda one: one.case):
        first, *others = group
        ends = [*others[-1:], first]  # an interrupted run may have only one side
        anywhere = ", and ".join(f"{_named(one.busiest)} on {one.side}" for one in ends)
        ours = ", and ".join(f"{_named(one.busiest_of_buffer_manager)} on {one.side}"
                             for one in ends)
        said.append(f"In {label(case)}, the most contended CPU cache line gets {anywhere}."
                    + f" That of the buffer manager gets {ours}." * (ours != anywhere))
    return said


def remarks(counts: Sequence[Count], planned: int) -> Iterator[str]:
    if len(counts) < planned:
        yield f"warning: the run is unfinished: it has {len(counts)} of its {planned} counts."
    if all(count.standby for count in counts):
        yield "The servers were hot standbys, and replayed nothing meanwhile."


def _bounds(counts: Sequence[Count]) -> Table:
    rows = [["case", "side", "pages read", "cache line", "writes", "tps limit"]]
    for count, one in zip(counts, map(summarise, counts)):
        rows.append([label(one.case), one.side, _writes(count.reads), *(
            [one.busiest.name, _writes(one.busiest.writes),
             " to ".join(f"{float(f'{tps:.2g}'):,.0f}" for tps in one.bound_tps)]
            if one.busiest and one.bound_tps else ["none is shared", "0", "none"])])
    return Table("The busiest shared cache line", rows, (
        "A cache line is 64 bytes of memory, which only one core can write at a time. Pages read "
        "and writes to the line are per transaction. If each write has to fetch the line from "
        "another core, which takes from {1} to {0} ns, throughput cannot pass the tps limit, "
        "however many cores there are. That limit is calculated, not measured. Background "
        "processes, the contents of pages, dynamic shared memory and the statistics that a backend "
        "reports once a second are not counted."
    ).format(*MOVE_NS))


def _commits(counts: Sequence[Count]) -> Table:
    rows = [["case", "side", "transactions that write", "commits in a gap", "gaps with a commit"]]
    rows += [[label(one.case), one.side, f"{one.commits.mean / one.case.clients:.2%}",
              _writes(one.commits.mean), f"{one.commits.share:.1%}"] for one in counts]
    return Table("Commits that a backend saw", rows, (
        "A gap runs from the end of a backend's transaction to the end of its next. After a gap "
        "in which any transaction that wrote has ended, the backend needs a new snapshot. So the "
        "counts depend on the commits in a gap, which are the clients times the share of "
        "transactions that write. That share is given as the traced backends saw it. On one CPU a "
        "commit seldom falls between two snapshots of one transaction, as it can on many."))


def _listed(count: Count, most: int) -> Iterator[Line]:
    seen: Counter[str] = Counter()
    for line in count.lines:
        seen[line.structure] += 1
        if seen[line.structure] <= (most if line.structure == "Buffer Descriptors"
                                    and line.writes >= 1 else _MOST_OF_A_STRUCTURE):
            yield line


def _lines(counts: Sequence[Count], most: int) -> Table:
    rows = [["side", "cache line", "in buffer manager", "writing backends", "writes"]]
    rows += [[count.side, line.name, "yes" if line.buffer_manager else "no", str(line.backends),
              _writes(line.writes)]
             for count in counts for line in itertools.islice(_listed(count, most), most)]
    return Table(f"Shared cache lines in {label(counts[0].case)}", rows, (
        f"Writes per transaction, over {counts[0].transactions:,} transactions, with "
        f"max_connections = {counts[-1].max_connections}. A line is shared if {SHARERS} or more "
        "backends write it. Only the busiest lines of each structure are listed. Tracing slows "
        "the server, so it overstates the writes that come from lock waits and from timers."))


def _differ(one: float, other: float) -> bool:
    return max(one, other) > _LEAST_CHANGE * min(one, other) + _LEAST_WRITES


def _changes(counts: Sequence[Count], ladder: Sequence[str]) -> Table:
    rows = [["side", "structure", "busiest line before", "busiest line after", "all lines before",
             "all lines after"]]
    for step, (old, new) in enumerate(zip(counts, counts[1:])):
        changed = []
        for name in {**old.structures, **new.structures}:
            a, b = (count.structures.get(name, Structure(0, 0)) for count in (old, new))
            if _differ(a.busiest, b.busiest) or (a.busiest or b.busiest) and _differ(a.writes,
                                                                                     b.writes):
                changed.append([name, *map(_writes, (a.busiest, b.busiest, a.writes, b.writes))])
        rows += [[ladder[step][:40] if ladder else new.side, *row]
                 for row in changed or [["no change", "", "", "", ""]]]
    return Table(f"What changes in {label(counts[0].case)}", rows, (
        "Writes per transaction to a structure in shared memory: to its busiest cache line, and to "
        "all of its lines. After is the side in the first column, and before is the side that "
        "precedes it. Structures that have no shared line, or change by less than a quarter, are "
        "left out."))


def tables(counts: Sequence[Count], most: int, ladder: Sequence[str]) -> list[Table]:
    made = [_bounds(counts)]
    if writing := [count for count in counts if count.commits.mean]:
        made.append(_commits(writing))
    for _, group in itertools.groupby(counts, lambda count: count.case):
        sides = list(group)
        made += [_lines(sides, most), *[_changes(sides, ladder)] * (len(sides) > 1)]
    return made
