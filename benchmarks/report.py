"""Printing figures. Each is the median of its rounds."""

from statistics import median, quantiles


def heading(text):
    print(f"\n{text}", flush=True)


def figure(name, rounds, unit="a second"):
    each = ", ".join(map(_number, rounds))
    print(f"  {name}: {_number(median(rounds))} {unit} ({each})", flush=True)


def ratio(name, ours, theirs):
    print(f"  {name}: {median(ours) / median(theirs):.2f} times", flush=True)


def costs(rounds):
    """Each round gives the CPU seconds for one event, by program."""
    typical = {name: median(used[name] for used in rounds) * 1e6 for name in rounds[0]}
    dearest = sorted(typical, key=typical.get, reverse=True)
    listed = (f"{name} {typical[name]:.0f}" for name in dearest if typical[name] >= 0.5)
    print(f"    µs of CPU for each: {', '.join(listed)}", flush=True)


def p99(values):
    return quantiles(values, n=100)[-1]


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
