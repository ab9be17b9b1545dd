"""The solution's card: its verdict, and its error against the tolerance."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPalette, QPen
from PySide6.QtWidgets import QGridLayout, QWidget

from dendrotune import notes
from dendrotune.experiment.cell_model import CellModel
from dendrotune.registry import STRATEGIES
from dendrotune.report.attenuation import model_ratios, steady_state_facts
from dendrotune.report.outcome import Outcome, is_usual_shortfall, outcome_of
from dendrotune.report.spikes import KeyFigure, key_figures
from dendrotune.results import Run
from dendrotune.sentences import sentence
from dendrotune.units import System
from dendrotune_desktop.widgets.controls import BAD, GOOD, MUTED, PLAIN, Label
from dendrotune_desktop.widgets.layout import column, row
from dendrotune_desktop.wording import step_name, step_number, unbroken

_EDGE = 6


class Gauge(QWidget):
    """Draws the tolerance as a shaded bar, the error as a dot and its upper bound as a whisker."""

    def __init__(self) -> None:
        super().__init__()
        self._error = self._at_most = self._tolerance = 0.0
        self.setFixedHeight(16)
        self.setAccessibleName("The error against the tolerance")

    def show_outcome(self, outcome: Outcome, tone: QPalette.ColorRole) -> None:
        error, at_most, tolerance = outcome.error, outcome.at_most, outcome.tolerance
        self.setVisible(tolerance is not None)
        if error and tolerance:
            at_most = at_most or error
            self._error, self._at_most = error.percent, at_most.percent
            self._tolerance = tolerance.percent
            self.setForegroundRole(tone)
            line = f" The line reaches to the most that it may be, {at_most}."
            self.setToolTip(
                f"The dot is the error.{line if outcome.at_most else ''}\n"
                "For a match, all of it lies in the shaded tolerance."
            )
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colour, middle = self.palette().color, self.height() / 2
        scale = (self.width() - 2 * _EDGE) / max(2 * self._tolerance, 1.1 * self._at_most, 1e-9)
        error, most, limit = (
            _EDGE + scale * each for each in (self._error, self._at_most, self._tolerance)
        )
        track, shade = QColor(colour(MUTED)), QColor(colour(MUTED))
        track.setAlphaF(0.15)
        shade.setAlphaF(0.35)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(QRectF(0, middle - 4, self.width(), 8), track)
            painter.fillRect(QRectF(0, middle - 4, limit, 8), shade)
            painter.setPen(QPen(colour(PLAIN), 1.5))
            painter.drawLine(QPointF(limit, 0), QPointF(limit, self.height()))
            painter.setPen(QPen(colour(self.foregroundRole()), 2.5))
            painter.drawLine(QPointF(error, middle), QPointF(most, middle))
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colour(self.foregroundRole()))
            painter.drawEllipse(QPointF(error, middle), 5, 5)


_CALM = QPalette.ColorRole.Link
_PRESSING = (
    notes.BeyondLimit,
    notes.OutOfReach,
    notes.BeyondRange,
    notes.FaultyDac,
    notes.Unrepeatable,
    notes.Drift,
    notes.Remark,
)
_TONES = {"match": GOOD, "miss": BAD, "undecided": PLAIN, None: MUTED}
_MOST_RATIOS = 2
"""A recording has no more. The longer list of another model is among the notes."""

_TOLERANCE_TIP = "The tolerance follows the noise of the measurements, from 1 to 5 % of the target"
_LIMIT_TIP = "Change it on the Target tab, under More"


class SolutionCard(QWidget):
    """Shows a run's verdict, its error and the reason, with an edge in the verdict's colour."""

    def __init__(self) -> None:
        super().__init__()
        self.copy, self.caption = Label(tone=MUTED, wrap=True), Label(tone=MUTED, wrap=True)
        self.word, self.percent = _larger(Label(wrap=True), 1.45), _larger(Label(), 1.45)
        self.amount = Label()
        self.gauge, self.tolerance = Gauge(), Label(tone=MUTED, wrap=True)
        self.apart, self.reason = Label(wrap=True), Label(wrap=True)
        self.figures = FiguresTable()
        self.comparison = RefinementTable()
        headline, figure = row(self.word, self.percent), row(self.caption, self.amount)
        for line in (headline, figure):
            line.setStretch(0, 1)
        parts = (self.copy, headline, figure, self.gauge, self.tolerance, self.figures)
        layout = column(*parts, self.apart, self.reason, self.comparison, parent=self)
        layout.setContentsMargins(13, 8, 9, 9)
        layout.setSpacing(4)

    def show_nothing(self) -> None:
        self._show(Outcome("not validated"), "No solution yet", MUTED)
        self.reason.tell("Press Run (Ctrl+R), or select a past run.")

    def show_run(self, run: Run, step: int, outcome: Outcome) -> None:
        if not run.is_last_step(step):
            self._show(outcome, f"{step_name(run)} {step_number(run, step)}", MUTED)
            self.reason.tell("The best at that point, not validated.")
            return
        is_usual = is_usual_shortfall(run, outcome)
        tones = {"match": GOOD, "miss": _CALM if is_usual else BAD, "failed": BAD}
        self._show(outcome, outcome.word, tones.get(outcome.state, PLAIN))
        if run.status == "running":
            self.reason.tell("")
            return
        self.figures.show_figures(key_figures(run))
        told = [outcome.reason]
        if is_usual:
            told.insert(0, "A genetic algorithm often ends a little short.")
        told += [sentence(x, run.experiment) for x in run.findings if isinstance(x, _PRESSING)]
        self.reason.tell(unbroken(" ".join(filter(None, told))))
        model = run.experiment.target.basis
        if (
            isinstance(model, CellModel)
            and not run.experiment.target.aim.fires
            and not model.cell
            and len(model_ratios(run.experiment)) <= _MOST_RATIOS
        ):
            ratios = (f"Steady-state {x}." for _, x in steady_state_facts(run))
            self.apart.tell(" ".join(filter(None, [self.apart.text(), *ratios])))

    def paintEvent(self, event: QPaintEvent) -> None:
        colour, whole = self.palette().color, QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5)
        tone = self.word.foregroundRole()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(colour(QPalette.ColorRole.Mid))
            painter.setBrush(colour(QPalette.ColorRole.Base))
            painter.drawRoundedRect(whole, 5, 5)
            painter.setClipRect(0, 0, 4, self.height())
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colour(MUTED if tone == PLAIN else tone))
            painter.drawRoundedRect(QRectF(self.rect()), 5, 5)

    def _show(self, outcome: Outcome, word: str, tone: QPalette.ColorRole) -> None:
        error, sign = outcome.shown_error
        self.word.tell(word, tone)
        self.figures.hide()
        if error:
            self.percent.tell(sign + error.percent_text)
            self.caption.tell(_caption(outcome))
            share = "" if outcome.overall else f"{sign}{error.percent_text} of the target"
            self.amount.tell(sign + error.amount_text if error.amount_text else share)
            self.setAccessibleName(f"Solution: {word}, {sign}{error}")
        else:
            for label in (self.percent, self.caption, self.amount):
                label.tell("")
            self.setAccessibleName(f"Solution: {word}")
        self.gauge.show_outcome(outcome, tone)
        allowed = unbroken(str(outcome.tolerance and outcome.tolerance._replace(is_rms=False)))
        judged = f", on {outcome.judged}" if outcome.judged else ""
        bound = f"Limit {allowed}" if outcome.overall else f"Tolerance {allowed}{judged}"
        self.tolerance.tell(bound if outcome.tolerance else "")
        self.tolerance.setToolTip(_LIMIT_TIP if outcome.overall else _TOLERANCE_TIP)
        self.apart.tell(unbroken(outcome.overall.shares) if outcome.overall else "")
        self.update()


class FiguresTable(QWidget):
    """The figures of a neuron that fires, each beside what is wanted."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[list[Label]] = []
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 4, 0, 2)
        self._grid.setVerticalSpacing(3)
        self._grid.setColumnStretch(0, 1)
        self.setToolTip(
            "The coincidence factor is 1 if all spikes come with the model's, and 0 by chance.\n"
            "The chip's factor with itself is the most that its noise allows.\n"
            "The f-I error is the RMS difference of the spike counts for the steps of current."
        )

    def show_figures(self, figures: list[KeyFigure]) -> None:
        self.setVisible(bool(figures))
        figures = [KeyFigure("", "Chip", "Wanted"), *figures]
        while len(self.lines) < len(figures):
            self._add_line()
        figures += [KeyFigure("", "")] * (len(self.lines) - len(figures))
        for labels, figure in zip(self.lines, figures, strict=True):
            tone = _TONES[figure.state]
            labels[0].tell(figure.name, PLAIN if figure.state else MUTED)
            labels[1].tell(figure.found, tone)
            labels[2].tell(figure.wanted, MUTED)

    def _add_line(self) -> None:
        labels = [Label() for _ in range(3)]
        for place, label in enumerate(labels):
            side = Qt.AlignmentFlag.AlignRight if place else Qt.AlignmentFlag.AlignLeft
            self._grid.addWidget(label, len(self.lines), place, side)
        self.lines.append(labels)


class RefinementTable(QWidget):
    """A run and its refinement, side by side."""

    def __init__(self) -> None:
        super().__init__()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 6, 0, 0)
        grid.setSpacing(3)
        names = ("", "Verdict", "Error", "Measurements", "Hardware runs")
        self.columns = [[Label(wrap=not line) for line in range(len(names))] for _ in range(2)]
        for line, name in enumerate(names):
            grid.addWidget(Label(name, MUTED), line, 0)
            for place, labels in enumerate(self.columns, start=1):
                labels[line].setAlignment(
                    Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignBottom
                )
                grid.addWidget(labels[line], line, place)
                grid.setColumnStretch(place, 1)
        for labels in self.columns:
            labels[0].setForegroundRole(MUTED)
            labels[0].setMinimumWidth(0)
        self.setToolTip(
            "The refinement's costs come on top of the first run's.\n"
            "Measurements are those of the search; hardware runs count the validation too."
        )
        self.hide()

    def show_runs(self, earlier: Run, run: Run, system: System) -> None:
        for labels, each in zip(self.columns, (earlier, run), strict=True):
            outcome = outcome_of(each, system)
            plus = "+ " if each is run else ""
            error, sign = outcome.shown_error
            texts = (
                STRATEGIES[each.experiment.search.strategy].label,
                outcome.word if each.validation and each.status != "running" else "–",
                sign + error.percent_text if error else "–",
                f"{plus}{each.measurements:,}",
                "–" if each.hardware_runs is None else f"{plus}{each.hardware_runs:,}",
            )
            for label, text in zip(labels, texts, strict=True):
                label.setText(text)


def _caption(outcome: Outcome) -> str:
    word = "Estimate" if outcome.is_estimate else "Error"
    return f"{word} against your {outcome.overall.against}" if outcome.overall else word


def _larger(label: Label, factor: float) -> Label:
    font = label.font()
    font.setPointSizeF(font.pointSizeF() * factor)
    label.setFont(font)
    return label.bold()
