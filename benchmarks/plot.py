"""A bar for each target: how many times as good as the peer Kuntur is, and should be."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from results import Results, rounded

_COLOURS = {True: "#3274a1", False: "#e1812c"}


def draw(results: Results, path: Path) -> None:
    bars = [
        (f"{line.what.replace('`', '')}\nbeside {verdict.target.peer}", verdict)
        for line in results.lines.values()
        for verdict in line.verdicts()
        if verdict.advantage is not None
    ]
    if not bars:
        return
    labels, verdicts = zip(*bars, strict=True)
    places = range(len(bars))
    advantages = [verdict.advantage for verdict in verdicts]
    factors = [verdict.target.factor for verdict in verdicts]
    figure = Figure(figsize=(9, 1.3 + 0.45 * len(bars)), layout="constrained")
    axes = figure.subplots()
    colours = [_COLOURS[verdict.met] for verdict in verdicts]
    axes.barh(places, [each - 1 for each in advantages], left=1, height=0.6, color=colours)
    marks = axes.scatter(factors, places, s=400, c="black", marker="|", zorder=3, label="target")
    for place, advantage, factor in zip(places, advantages, factors, strict=True):
        axes.text(1.1 * max(advantage, factor, 1), place, rounded(advantage), va="center")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xlim(min(1, *advantages, *factors) / 1.5, max(1, *advantages, *factors) * 2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.set_xlabel("Kuntur is this many times as good (ratio of medians)")
    axes.set_yticks(places, labels, fontsize=9)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    keys = [Patch(color=_COLOURS[True], label="met"), Patch(color=_COLOURS[False], label="missed")]
    figure.legend(handles=[*keys, marks], loc="outside upper right", ncols=3, frameon=False)
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kuntur"}):
        figure.savefig(path, metadata={"Date": None})
