from contextlib import ExitStack, closing
from threading import Event

import pytest

from dendrotune.backends.select import create_backend
from dendrotune.experiment import Experiment
from tests.standin.rig import Rig


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path / "rig")


@pytest.fixture
def connect():
    """Opens back ends, and closes them after the test."""
    with ExitStack() as held:

        def opened(choice, **experiment):
            backend = create_backend(Experiment.parse(experiment), choice)
            held.enter_context(closing(backend)).open(Event())
            return backend

        yield opened
