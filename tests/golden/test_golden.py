import json

import numpy as np
import pytest

from tests.golden import record

RECORDED = json.loads((record.FOLDER / "results.json").read_text())


@pytest.mark.parametrize("name", record.RUNS)
def test_a_seeded_run(name):
    found, recorded = record.run(name), RECORDED[name]
    if "guided" in name:
        # Its solver stops at a tolerance, so rounding may take it a few DAC steps elsewhere.
        np.testing.assert_allclose(found["best"][:2], recorded["best"][:2], rtol=1e-6)
        np.testing.assert_allclose(found["settings"], recorded["settings"], atol=8)
        return
    assert found["settings"] == recorded["settings"]
    np.testing.assert_allclose(found["best"], recorded["best"], rtol=1e-4, atol=1e-5)
    assert found["fitness"] == pytest.approx(recorded["fitness"], rel=1e-3)


@pytest.mark.parametrize("name", record.CHIPS)
def test_a_virtual_chip(name):
    np.testing.assert_allclose(record.amplitudes(name), RECORDED[name], atol=0.002)


def test_an_exported_script():
    assert record.script() == (record.FOLDER / "script.txt").read_text("utf-8")
