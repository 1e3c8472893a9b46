"""Every export looks a population's model up, and refuses one that it does not know."""

import subprocess
import sys
from dataclasses import dataclass

import pytest

import srm
import srm_hardware as hw


@dataclass(frozen=True, eq=False, repr=False)
class Resonator(srm.Population):
    receives_spikes = True


@dataclass(frozen=True, eq=False, repr=False)
class Burster(srm.Population):
    """It has a rate, like Poisson, but is not Poisson."""

    rate: float = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Adapting(srm.LIF):
    adaptation: float = 0.5


EXPORTS = {"brian2": hw.to_brian2, "nest": hw.to_nest, "nir": hw.to_nir, "srm": hw.quantize}


def network_with(population):
    populations = {"in": srm.Input(2), "new": population, "out": srm.LIF(2, 10, refractory=1)}
    pairs = [("new", "out"), ("in", "new" if population.receives_spikes else "out")]
    projections = [srm.Projection(*pair, [[1, 0], [0, 1]], 1, srm.Exponential(3)) for pair in pairs]
    return srm.Network(populations, projections)


@pytest.mark.parametrize("population", [Resonator(2), Burster(2), Adapting(2, 10)], ids=repr)
@pytest.mark.parametrize("package", EXPORTS)
def test_an_unknown_model_is_refused_by_name(package, population):
    pytest.importorskip(package)
    with pytest.raises(hw.ExportError, match=f"'new', which is {type(population).__name__}"):
        EXPORTS[package](network_with(population))


@pytest.mark.parametrize("export", [hw.to_nir, hw.quantize])
def test_a_missing_source_is_to_become_an_input(export):
    with pytest.raises(hw.ExportError, match=r"Poisson.*make it an Input"):
        export(network_with(srm.Poisson(2, 0.1)))


@pytest.mark.parametrize("package", ["brian2", "nest"])
def test_simulators_take_poisson_populations(package):
    pytest.importorskip(package)
    exported = EXPORTS[package](network_with(srm.Poisson(2, [0.1, 0.2])))
    assert any("Poisson" in note for note in exported.notes)


def test_importing_the_package_loads_no_target():
    code = "import sys, srm_hardware; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"brian2", "h5py", "lava", "nest", "nir", "snntorch", "torch"}
    folders = ("srm_hardware.targets.", "srm_hardware.simulators.")
    assert {name.split(".")[-1] for name in loaded if name.startswith(folders)} == {"api"}
