from dataclasses import replace

import numpy as np
import pytest

import lisamesh
from lisamesh.results.storage import save_results

BINARY = {
    **{"mass_1": 3e6, "mass_2": 1.5e6, "spin_1z": 0.2, "spin_2z": 0.4, "coalescence_time": 1e7},
    **{"luminosity_distance": 59000, "iota": 0.9, "psi": 0.7, "phase": 1.3},
    **{"ecliptic_longitude": 2.2, "ecliptic_latitude": -0.4},
}
SPAN = {"start": 9827200, "duration": 216000, "step": 20, "seed": 1}
HOSTILE = "=1+1 <img src=x onerror=alert(1)> & <script>.h5"


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """A finished run, on a file whose name looks like code."""
    home = tmp_path_factory.mktemp("run")
    lisamesh.simulate(SPAN | {"sources": [BINARY]}, home / HOSTILE)
    lisamesh.run(home / HOSTILE, home / "out", samples=5000)
    return home / "out"


@pytest.fixture(scope="session")
def source(folder):
    return lisamesh.load_results(folder).sources[0]


@pytest.fixture(scope="session")
def empty_folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("noise")
    lisamesh.simulate(SPAN, home / HOSTILE)
    lisamesh.run(home / HOSTILE, home / "out")
    return home / "out"


@pytest.fixture(scope="session")
def crowded_folder(folder, tmp_path_factory):
    """The same source fifteen times, of which two keep their posteriors, and a glitch."""
    results, home = lisamesh.load_results(folder), tmp_path_factory.mktemp("crowd")
    (one,) = results.sources
    copies = [
        replace(one, id=f"source_{n}", samples=one.samples if n < 3 else None)
        for n in np.arange(1, 16)
    ]
    glitches = [{"start": 9.9e6, "end": 9.901e6, "snr": 40.0}]
    save_results(replace(results, sources=copies, glitches=glitches), home, True)
    return home
