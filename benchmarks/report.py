"""Tables, and the limits that they are held to."""

from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Limit:
    what: str
    measured: float
    bound: float
    is_floor: bool = False
    is_binding: bool = True  # Otherwise a miss is reported, and fails nothing.

    @property
    def holds(self):
        return self.measured >= self.bound if self.is_floor else self.measured <= self.bound

    @property
    def verdict(self):
        return "holds" if self.holds else "BROKEN" if self.is_binding else "missed"


def at_least(what, measured, bound):
    return Limit(what, measured, bound, is_floor=True)


def at_most(what, measured, bound):
    return Limit(what, measured, bound)


def slowdown(short, long):
    """A time with start-up taken out can be lost in the noise, and then proves nothing."""
    return long / short if min(short, long) > 0 else float("inf")


def figure(number):
    if number >= 100 or isinstance(number, int):
        return f"{number:,.0f}"
    return f"{number:.1f}" if number >= 10 else f"{number:.2f}"


def spread(samples):
    """The median, and the lowest and highest."""
    return f"{figure(median(samples))} ({figure(min(samples))} to {figure(max(samples))})"


def median_of(samples, key):
    return median(sample[key] for sample in samples)


def print_table(title, header, rows):
    """In Markdown, aligned so that it reads in a terminal too. Words go left, figures right."""
    cells = [[c if isinstance(c, str) else figure(c) for c in row] for row in (header, *rows)]
    columns = []
    for head, *body in zip(*cells, strict=True):
        width = max(3, *map(len, (head, *body)))
        if all(cell[:1].isdigit() for cell in body if cell):
            align, rule = str.rjust, "-" * (width - 1) + ":"
        else:
            align, rule = str.ljust, "-" * width
        columns.append([align(head, width), rule, *(align(cell, width) for cell in body)])
    lines = (f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))
    print(title, "", *lines, "", sep="\n", flush=True)


def print_limits(limits):
    """Says whether they pass."""
    for limit in limits:
        bound = f"{'at least' if limit.is_floor else 'at most'} {limit.bound:,g}"
        print(f"{limit.verdict:6}  {limit.what}: {figure(limit.measured)}, {bound}")
    print(flush=True)
    return passes(limits)


def passes(limits):
    return all(limit.holds for limit in limits if limit.is_binding)
