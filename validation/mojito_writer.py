"""Read files that the mojito package wrote, with orbits from lisaorbits 3, against its own reader.

    python validation/mojito_writer.py

It needs Python 3.12 or later, and `pip install . mojito "lisaorbits>=3"`.
"""

import logging
import tempfile
from pathlib import Path
from types import SimpleNamespace

import lisaorbits
import numpy as np
from mojito import MojitoL1File, writer
from mojito.sampling import LogUniformFrequencySampling, UniformTimeSampling

from lisamesh.data.reading import read_record
from lisamesh.data.record import TdiRecord
from lisamesh.data.simulation import draw_noise
from lisamesh.data.stretch import decimated
from lisamesh.inspection import inspect
from lisamesh.physics.detector import XYZ_TO_AET, Detector
from lisamesh.physics.orbits import KeplerianOrbit

LASER, START, SIZE = 2.816e14, 97729089.327664, 200_000
ORBITS = UniformTimeSampling(t0=START - 3e6, dt=5e5, size=16)


def write(path, step, seed, gap):
    record = TdiRecord(np.empty((3, SIZE)), START, step, Detector(tdi_generation=2))
    x, y, z = LASER / np.sqrt(2) * XYZ_TO_AET.T @ draw_noise(record, np.random.default_rng(seed))
    flags = np.zeros(SIZE, int)
    flags[gap] = 1
    # The writer copies flags from an attribute named as the dataset is.
    series = SimpleNamespace(x2=x, y2=y, z2=z, tdi_flags=flags)
    positions = lisaorbits.KeplerianOrbits(lambda1=0.5, m_init1=-0.3).compute_position(ORBITS.t())
    orbits = SimpleNamespace(**{f"position_{n + 1}": positions[:, n] for n in range(3)})
    with MojitoL1File(str(path), "w") as file:
        writer.write_attrs(file, pipeline_name="test", laser_frequency=LASER, lolipops_version="1")
        writer.create_tdis(file, UniformTimeSampling(t0=START, dt=step, size=SIZE), data=series)
        writer.create_orbits(file, ORBITS, data=orbits)
        writer.create_ltts(file, ORBITS)
        frequencies = LogUniformFrequencySampling(fmin=1e-4, fmax=1.0, size=8)
        writer.create_noise_estimates(file, ORBITS, frequencies)
    return str(path)


def main():
    logging.disable(logging.WARNING)  # of the datasets that are left empty
    for step in (0.25, 2.5):
        with tempfile.TemporaryDirectory() as folder:
            gaps = slice(50_000, 52_000), slice(120_000, 120_001)
            paths = [write(Path(folder, f"{n}.h5"), step, n, gap) for n, gap in enumerate(gaps)]
            ours, found = read_record(paths), inspect(paths)
            with MojitoL1File(paths) as file:
                xyz, flags = file.tdis.xyz_doppler[:].T, file.tdis.xyz_flags[:]
                times = file.tdis.time_sampling.t()
        theirs = decimated(TdiRecord(XYZ_TO_AET @ xyz, times[0], step), round(5 / step))
        error = np.nanmax(np.abs(ours.channels - theirs.channels)) / np.abs(theirs.channels).max()
        orbit = KeplerianOrbit(initial_position=0.2, initial_rotation=0.5)
        off = np.abs(ours.detector.orbit.positions(times) - orbit.positions(times)).max()
        print(found)
        print(f"Step {step} s: samples agree to {error:.1g}, and positions to {off:.1g} light s\n")
        assert abs(ours.start - theirs.start) < 1e-6 and error < 1e-12 and off < 1e-3
        assert len(found.gaps) == 2
        assert all(any(a <= time < b for a, b in found.gaps) for time in times[flags != 0])


if __name__ == "__main__":
    main()
