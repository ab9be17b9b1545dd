import pytest
from PySide6.QtCore import QPointF

import dendrotune


def click_at(user, view, x, y):
    figure = view.figure
    place = figure.widget.mapFromScene(figure.panel.view.mapViewToScene(QPointF(x, y)))
    user.click(figure.widget.viewport(), place)
    user.wait()
    return user.session.results.run


@pytest.mark.parametrize("preset", ["length-amplitude", "amplitudes"])
def test_the_front_is_drawn_and_a_click_chooses_and_validates_a_member(user, preset):
    view = user.window.centre.result.front
    user.choose(user.window.experiment.presets, preset)
    user.choose("search.strategy", "nsga-ii")
    for key, value in {"seed": 1, "generations": 3, "population": 20}.items():
        user.type(f"search.{key}", value)
    assert not view.isVisible()
    run = user.run()
    user.until(lambda: view.figure and view.figure.data is run)

    user.wait()
    other = 0 if run.chosen else len(run.front) - 1
    errors = list(run.front[other].errors.values())
    chosen = click_at(user, view, *(errors if len(errors) == 2 else (0, errors[0])))
    assert chosen.chosen == other and chosen.status == "finished"
    assert chosen.validation and chosen.validation != run.validation
    assert tuple(user.session.drawn.settings) == run.front[other].settings
    assert dendrotune.load_result(run.journal).validation == chosen.validation
    drawn = {name: y for name, _, y in view.figure.panel.series}
    assert drawn["chosen"][-1] == errors[-1]

    user.choose("search.strategy", "ga")
    user.run()
    assert not view.isVisible()


def test_the_front_grows_while_the_search_runs(user):
    view = user.window.centre.result.front
    user.choose("search.strategy", "nsga-ii")
    user.type("search.generations", 1000)
    user.tool("Run")
    user.until(lambda: view.figure and view.figure.data)
    first = view.figure.data
    user.until(lambda: view.figure.data.front != first.front)
    assert view.figure.data.status == "running"
    assert len(view.figure.panel.series) == len(view.figure.data.front) + 1
