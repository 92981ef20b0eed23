"""Draws docs/benchmarks.svg from the times.csv that run.py leaves. Needs matplotlib.

Usage: plot.py times.csv
"""

import csv
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import FuncFormatter, NullLocator

PLOT = Path(__file__).resolve().parent.parent / "docs" / "benchmarks.svg"
SERIES = {
    "original": {"label": "original", "color": "#d55e00", "marker": "s"},
    "run-time": {"label": "patched, run-time size", "color": "#0072b2", "marker": "^"},
    "run-time-expert": {"label": "expert, run-time size", "color": "#222222", "marker": "x", "linestyle": ":"},
    "constant": {"label": "patched, constant size", "color": "#009e73", "marker": "o"},
    "constant-expert": {"label": "expert, constant size", "color": "#777777", "marker": "+", "linestyle": ":"},
}


def read_times(path: Path) -> dict[str, dict[str, dict[int, float]]]:
    """The best time of each kernel, program and size, for the large grid in blocks of 256."""
    times: dict[str, dict[str, dict[int, float]]] = {}
    for row in csv.DictReader(path.read_text().splitlines()):
        if (row["threads"], row["block"]) == ("131072", "256"):
            own, size = times.setdefault(row["kernel"], {}).setdefault(row["program"], {}), int(row["size"])
            own[size] = min(own.get(size, float("inf")), float(row["microseconds"]))
    return times


def main(path: Path) -> None:
    plt.rcParams |= {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"}
    figure, panels = plt.subplots(5, 4, figsize=(10, 11), sharex=True, sharey=True, layout="constrained")
    legend, times = {}, read_times(path)
    for panel in panels.flat[len(times) :]:
        panel.remove()
    for panel, (kernel, programs) in zip(panels.flat, times.items(), strict=False):
        for program, style in ((name, style) for name, style in SERIES.items() if name in programs):
            points = zip(*sorted(programs[program].items()), strict=True)
            [legend[program]] = panel.loglog(*points, markersize=4.5, linewidth=1.3, **style)
        panel.set_xticks([8, 128, 1024, 16384], ["8", "128", "1 KB", "16 KB"])
        panel.tick_params(labelbottom=True)
        panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_minor_locator(NullLocator())
        panel.set_title(kernel.replace("_", " "))
        panel.grid(color="#e4e4e4")
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("bytes of buffers a thread", fontsize=10)
    figure.supylabel("microseconds a launch (lower is better)", fontsize=10)
    figure.legend(handles=list(legend.values()), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
