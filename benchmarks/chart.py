"""Draws speed ratios as a plain SVG: a bar for one engine, and a mark for each of the others."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from statistics import geometric_mean
from xml.etree import ElementTree

Ratios = Mapping[str, float]  # by engine

WIDTH, LEFT, RIGHT, TOP, ROW = 760, 170, 680, 96, 19
INK, GREY, GRID, AHEAD, BEHIND = "#1f2328", "#656d76", "#e3e6ea", "#8fbcf0", "#f0b48f"
# A shape as well as a colour, so that the marks differ in grey too.
MARKS = (
    ("m-4 0 4 -4 4 4 -4 4z", "#8250df"),
    ("m-4 3.5 4 -7 4 7z", "#1a7f37"),
    ("m-1 -6h2v12h-2z", "#0a3069"),
    ("m-3 -3h6v6h-6z", "#bf3989"),
)
TITLES = {"pocl": "PoCL", "intel": "Intel's runtime", "numpy": "NumPy", "clq-unchecked": "clq, unchecked"}


class _Chart:
    def __init__(self, rows: Sequence[Ratios], height: int) -> None:
        engines = list(rows[0])
        self.barred = "clq" if "clq" in engines else engines[-1]
        self.marks = dict(zip((each for each in engines if each != self.barred), cycle(MARKS)))
        logarithms = [math.log2(ratio) for row in rows for ratio in row.values()]
        self.low, self.high = math.floor(min(-1, *logarithms)), math.ceil(max(1, *logarithms))
        self.height = height
        self.root = ElementTree.Element(
            "svg",
            {"font-family": "Helvetica, Arial, sans-serif", "font-size": "12", "fill": INK},
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {WIDTH} {height}",
            width=str(WIDTH),
            height=str(height),
        )
        self.add("rect", width=WIDTH, height=height, fill="white")

    def add(self, tag: str, text: str | None = None, **attributes: object) -> None:
        written = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        ElementTree.SubElement(self.root, tag, written).text = text

    def x(self, ratio: float) -> int:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(ratio) - self.low) / (self.high - self.low))

    def mark(self, engine: str, x: int, y: int) -> None:
        shape, colour = self.marks[engine]
        self.add("path", d=f"M{x} {y}{shape}", fill=colour)

    def legend(self, y: int) -> None:
        self.add("rect", x=16, y=y - 6, width=20, height=12, fill=AHEAD)
        self.add("text", TITLES.get(self.barred, self.barred), x=42, y=y + 4)
        for number, engine in enumerate(self.marks):
            self.mark(engine, LEFT + 140 * number, y)
            self.add("text", TITLES.get(engine, engine), x=LEFT + 140 * number + 10, y=y + 4)

    def axis(self) -> None:
        for power in range(self.low, self.high + 1):
            x = self.x(2**power)
            label = f"1/{2**-power}" if power < 0 else f"{2**power}\N{MULTIPLICATION SIGN}"
            self.add("path", d=f"M{x} {TOP}V{self.height - 28}", stroke=GRID if power else GREY)
            for y in (TOP - 6, self.height - 12):
                self.add("text", label, x=x, y=y, text_anchor="middle", fill=GREY)

    def row(self, y: int, label: str, ratios: Ratios, weight: str = "normal") -> None:
        ratio = ratios[self.barred]
        start, end = sorted((self.x(1), self.x(ratio)))
        self.add("text", label, x=LEFT - 12, y=y + 4, text_anchor="end", font_weight=weight)
        self.add("rect", x=start, y=y - 6, width=end - start, height=12, fill=AHEAD if ratio >= 1 else BEHIND)
        for engine in self.marks:
            self.mark(engine, self.x(ratios[engine]), y)
        figure = f"{ratio:.2f}\N{MULTIPLICATION SIGN}"
        self.add("text", figure, x=WIDTH - 16, y=y + 4, text_anchor="end", font_weight=weight)


def draw(suites: Mapping[str, Mapping[str, Ratios]], rivals: Sequence[str], machine: str) -> str:
    """`suites` holds each kernel's speeds, as multiples of that of the fastest of `rivals`."""
    rows = [row for kernels in suites.values() for row in kernels.values()]
    chart = _Chart(rows, TOP + ROW * (len(rows) + 2 * len(suites)) + 20)
    against = " and ".join(TITLES.get(rival, rival) for rival in rivals)
    title = f"Kernel speed against {'the faster of ' * (len(rivals) > 1)}{against}"
    chart.add("title", title)
    chart.add("text", title, x=16, y=26, font_size=16, font_weight="bold")
    chart.add("text", f"Further right is faster. {machine}", x=16, y=44, fill=GREY)
    chart.legend(64)
    chart.axis()
    y = TOP + ROW // 2 + 4
    for suite, kernels in suites.items():
        means = {engine: geometric_mean(row[engine] for row in kernels.values()) for engine in rows[0]}
        chart.row(y, f"{suite}: geomean", means, "bold")
        for number, (name, ratios) in enumerate(kernels.items(), 1):
            chart.row(y + ROW * number, name, ratios)
        y += ROW * (len(kernels) + 2)
    ElementTree.indent(chart.root)
    return ElementTree.tostring(chart.root, encoding="unicode")
