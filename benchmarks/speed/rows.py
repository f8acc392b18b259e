"""A measure beside its peer and its target, as a line of a table or of a plot."""

from dataclasses import dataclass
from statistics import median

from matplotlib.figure import Figure


@dataclass
class Row:
    """`ours` and `theirs` hold a figure for each round. The target bounds ours / theirs."""

    measure: str
    ours: list[float]
    peer: str
    theirs: list[float]
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ratios(self):
        return [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    def margin(self, ratio):
        """A ratio against the target: 1 is on it, and more is better."""
        return ratio / self.at_least if self.at_least else self.at_most / ratio

    @property
    def target(self):
        return f"≥ {self.at_least:g}" if self.at_least else f"≤ {self.at_most:g}" if self.at_most else ""

    @property
    def met(self):
        return self.margin(median(self.ratios)) >= 1


def table(rows):
    lines = ["| Measure | phigate | Beside | Its figure | Ratio | Target | Met |", "|---" * 7 + "|"]
    for row in rows:
        verdict = "" if not row.target else "yes" if row.met else "no"
        cells = row.measure, _spread(row.ours), row.peer, _spread(row.theirs), _spread(row.ratios), row.target, verdict
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _spread(values):
    def shown(value):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    return shown(median(values)) + (f" ({shown(min(values))}–{shown(max(values))})" if len(values) > 1 else "")


def plot(rows, path):
    rows = [row for row in rows if row.target]
    figure = Figure((9, 1.2 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows):
        colour = "tab:green" if row.met else "tab:red"
        axes.barh(place, row.margin(median(row.ratios)), 0.6, color=colour, alpha=0.35)
        axes.plot(list(map(row.margin, row.ratios)), [place] * len(row.ratios), ".", color=colour)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(rows)), [f"{row.measure} / {row.peer} {row.target}" for row in rows], fontsize=9)
    axes.invert_yaxis()
    axes.set_xlabel("Times better than the target. A bar is the median, and a dot a round")
    figure.savefig(path, dpi=110)
