from pathlib import Path

from . import bench, lola

connection_is_open = False


def get_unique_identifier():
    if connection_is_open:
        raise RuntimeError("the chip is in use by another connection")
    if (chip := bench.setting("chip")) is None:
        raise RuntimeError("No executor backend found to connect to.")
    return [chip] if bench.is_new_api() else chip


def nightly_calib_path():
    get_unique_identifier()
    return bench.folder() / "spiking_cocolist.pbin"


def nightly_calib_url():
    get_unique_identifier()
    return (bench.folder() / "download.pbin").as_uri()


def chip_from_portable_binary(data):
    if not data.startswith(b"cocolist"):
        raise RuntimeError("Failed to read 8 bytes from input stream!")
    return lola.Chip()


def chip_from_file(path):
    return chip_from_portable_binary(Path(path).read_bytes())


def chip_from_nightly():
    return chip_from_file(nightly_calib_path())
