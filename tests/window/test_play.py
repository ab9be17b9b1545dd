import numpy as np
import pytest
from PySide6.QtCore import QPointF
from PySide6.QtTest import QTest

from dendrotune.storage.experiment import preset
from tests.window.user import LEFT


def tuned(user, name):
    user.session.navigation.begin(preset(name).edited({"search.seed": 1}), None)
    user.run()
    return user.page("Play")


def response(user, page):
    user.wait()
    return page.view.data.response


def drag_to(user, page, ms, pa):
    figure = page.view.figure
    ends = figure.handle.pos(), QPointF(ms, pa)
    start, end = (figure.widget.mapFromScene(figure.strip.view.mapViewToScene(x)) for x in ends)
    viewport = figure.widget.viewport()
    QTest.mouseMove(viewport, start)
    QTest.mousePress(viewport, LEFT, pos=start)
    for share in (0.5, 1):
        user.qtbot.wait(15)
        QTest.mouseMove(viewport, start + (end - start) * share)
    QTest.mouseRelease(viewport, LEFT, pos=end)


def test_a_click_sends_an_input_and_a_pair_adds_up_as_the_model_does(user):
    assert "no solution" in user.page("Play").cost.text()
    page, canvas = tuned(user, "traces"), user.neuron.canvas
    user.click(canvas, canvas.centre_of(3).toPoint())
    single = response(user, page)
    assert single.voltages_mv.max(axis=1).argmax() == 3
    assert single.voltages_mv[3].max() == pytest.approx(page.view.data.model[1][3].max(), rel=0.1)

    user.choose(page.shape, "pair")
    user.click(canvas, canvas.centre_of(0).toPoint())
    user.type(page.later, 60)
    pair = response(user, page)
    first, second = pair.times_ms[pair.voltages_mv[[3, 0]].argmax(axis=1)]
    assert second - first == pytest.approx(60, abs=6)


def test_a_dragged_step_fires_the_neuron_as_often_as_its_model(user):
    page = tuned(user, "firing")
    user.choose(page.shape, "step")
    before = len(response(user, page).spikes_ms[0][0])
    drag_to(user, page, 450, 900)
    played = response(user, page)
    assert played.given[0].pa == pytest.approx(900, abs=80)
    assert played.protocol.current[0].stop_ms == pytest.approx(450, abs=5)
    resets = np.diff(page.view.data.model[1][0]) < -3
    wanted = np.count_nonzero(np.diff(resets.astype(int)) > 0)
    assert before < len(played.spikes_ms[0][0]) == pytest.approx(wanted, abs=2)

    user.type(page.pa, 90000)
    assert response(user, page).given[0].pa < 20000 and not user.banner


def test_a_back_end_that_is_not_instant_waits_for_send(user, monkeypatch):
    page = tuned(user, "traces")
    monkeypatch.setattr(user.session.readiness, "instant", False)
    user.choose(page.shape, "step")
    assert response(user, page) is None
    user.click(page.start_button)
    assert response(user, page).voltages_mv.max() > 1
