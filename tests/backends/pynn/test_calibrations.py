"""Which calibration is used, and on which chip."""

import hashlib
from pathlib import Path

import pytest

from dendrotune.backends.pynn import calibrations
from dendrotune.errors import InputError

MONDAY = hashlib.sha256(b"cocolist of Monday").hexdigest()
FIRST, SECOND = "hxcube9fpga0chip59_1", "hxcube9fpga3chip61_1"
CHOICES = "--calibration FILE, or --calibration nightly"


@pytest.fixture
def used(rig, connect):
    """The checksum that a connection with this `--calibration` ends up with."""
    rig.configure(chip=FIRST)
    return lambda text: (
        connect(rig.choice(calibration=text), neuron={"compartments": 2}).info.calibration
    )


def test_a_calibration_stays_with_the_chip_that_first_used_it(rig, used):
    Path("mine.pbin").write_bytes(b"cocolist of my own")
    checksum = used("mine.pbin")
    rig.configure(chip=SECOND)
    for text in ("mine.pbin", checksum):
        with pytest.raises(InputError, match=f"chip {FIRST}, .* this is {SECOND}.*{CHOICES}"):
            used(text)
    Path("Nightly").write_bytes(b"cocolist in a file")
    assert used("Nightly") == MONDAY


def test_a_path_that_names_another_setup_is_refused_at_its_first_use(used):
    Path(SECOND).mkdir()
    Path(SECOND, "spiking_cocolist.pbin").write_bytes(b"cocolist of the other chip")
    Path("link.pbin").symlink_to(f"{SECOND}/spiking_cocolist.pbin")
    with pytest.raises(InputError, match=f"chip {SECOND}, according to its path"):
        used("link.pbin")


def test_a_checksum_without_a_whole_copy_must_be_the_nightly_one(rig, used):
    calibrations.keep(MONDAY, b"cocolist of Mon", FIRST)
    rig.nightly.unlink()
    with pytest.raises(InputError, match=f"no whole copy.*{CHOICES}"):
        used(MONDAY)
    rig.nightly.write_bytes(b"cocolist of Tuesday")
    with pytest.raises(InputError, match=f"no whole copy.*{CHOICES}"):
        used(MONDAY)
    rig.nightly.write_bytes(b"cocolist of Monday")
    assert used(MONDAY) == MONDAY
    assert calibrations.kept(MONDAY) == b"cocolist of Monday"
