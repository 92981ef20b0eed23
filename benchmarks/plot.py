"""Draws docs/benchmarks.svg from the table of times in docs/benchmarks.md. Needs matplotlib."""

from itertools import takewhile
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import FuncFormatter, NullLocator

DOCS = Path(__file__).resolve().parent.parent / "docs"
SERIES = {
    "original": {"label": "original", "color": "#d55e00", "marker": "s"},
    "hand-tuned": {"label": "hand-tuned", "color": "#222222", "marker": "x", "linestyle": ":", "zorder": 3},
    "fit proven": {"label": "patched: fit proven", "color": "#009e73", "marker": "o"},
    "with fallback": {"label": "patched: with fallback", "color": "#0072b2", "marker": "^"},
    "workspace": {"label": "patched: workspace", "color": "#cc79a7", "marker": "D"},
}


def read_times() -> dict[str, list[dict[str, float]]]:
    """Each kernel's rows. A row without a name continues the kernel above it."""
    page = (DOCS / "benchmarks.md").read_text()
    lines = takewhile(bool, page[page.index("| kernel | n |") :].splitlines())
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    times: dict[str, list[dict[str, float]]] = {}
    for name, *cells in rows:
        row = {column: float(cell.replace(",", "")) for column, cell in zip(head[1:], cells, strict=True) if cell}
        times.setdefault(name or list(times)[-1], []).append(row)
    return times


def main() -> None:
    plt.rcParams |= {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"}
    figure, panels = plt.subplots(2, 3, figsize=(9, 6), sharey=True, layout="constrained")
    legend = {}
    for panel, (kernel, rows) in zip(panels.flat, read_times().items(), strict=True):
        for column, style in SERIES.items():
            if points := [(row["n"], row[column]) for row in rows if column in row]:
                [legend[column]] = panel.loglog(*zip(*points, strict=True), markersize=4.5, linewidth=1.3, **style)
        sizes = [row["n"] for row in rows]
        ticks = sizes if len(sizes) <= 5 else [size for size in sizes if size not in (16, 64)]
        panel.set_xticks(ticks, [f"{size:,.0f}" for size in ticks])
        panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_minor_locator(NullLocator())
        panel.set_title(kernel)
        panel.grid(color="#e4e4e4")
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("elements in each thread's buffer (n)", fontsize=10)
    figure.supylabel("milliseconds a launch (lower is better)", fontsize=10)
    figure.legend(handles=list(legend.values()), loc="outside upper center", ncols=len(legend), frameon=False)
    figure.savefig(DOCS / "benchmarks.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
