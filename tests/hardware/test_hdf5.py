"""A failure while an HDF5 file is written leaves the old file whole, and no draft."""

import signal
import weakref

import programs
import pytest

import srm
import srm_hardware as hw
from srm_hardware.targets.hdf5 import write_hdf5


@pytest.fixture
def old_file(tmp_path):
    path = tmp_path / "network.net"
    path.write_text("old")
    yield path
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_full_disk_is_a_clean_error(old_file):
    resource = pytest.importorskip("resource")
    program, _ = programs.program("deep")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(srm.SRMError, match=r"cannot write .*network\.net"):
            hw.to_netx(program, old_file)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_ctrl_c_inside_a_finaliser_is_not_lost(old_file):
    def fill(stream):
        weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
        stream.write(b"new")

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write_hdf5(old_file, fill)
    finally:
        signal.signal(signal.SIGINT, handler)
