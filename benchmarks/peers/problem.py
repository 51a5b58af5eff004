"""What each peer's script is given, and how it is judged and timed. It needs only NumPy.

A source is a row of lisamesh's eleven parameters, in the barycentric frame.
"""

import json
import sys
import time

import numpy as np

TOLERANCE = 0.05  # in ln L, as in lisamesh
NODES = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
_DURATION, _LOWEST, _SOLAR_MASS = 64 * 86400.0, 1e-4, 4.925491e-6


class Problem:
    """From the command line: the file that holds it, and the stem of those to be written."""

    def __init__(self):
        self.stem, given = sys.argv[2], np.load(sys.argv[1])
        self.truth, self.samples = given["truth"], given["samples"]
        self.waveform, self.steps = str(given["waveform"]), int(given["steps"])
        self.tests = self.samples[: int(given["tests"])]
        highest = 0.6 / (_SOLAR_MASS * self.truth[:2].sum())  # LAL's waveforms end below it
        self.frequencies = np.arange(int(_LOWEST * _DURATION) + 1, highest * _DURATION) / _DURATION

    def noise(self, spectra):
        parts = np.random.default_rng(0).standard_normal((2, *spectra.shape))
        return np.sqrt(spectra * _DURATION / 4) * (parts[0] + 1j * parts[1])

    def plain_sums(self, signal_of, data, spectra):
        """ln L of the test sources over every Fourier bin, with the peer's own waveform."""
        squares = (np.sum(np.abs(data - signal_of(row)) ** 2 / spectra) for row in self.tests)
        return -2 / _DURATION * np.fromiter(squares, float)

    def write(self, **figures):
        with open(f"{self.stem}.json", "w") as file:
            json.dump(figures, file)


def fewest_nodes(build, values_of, exact):
    """The smallest likelihood that meets the tolerance, its nodes and its error."""
    for nodes in NODES:
        differences = values_of(likelihood := build(nodes)) - exact
        if (error := largest_error(differences)) <= TOLERANCE:
            break
    return likelihood, nodes, error


def largest_error(differences):
    """A constant changes no posterior, so it is not counted."""
    return float(np.abs(differences - np.median(differences)).max())


def microseconds(call, rows=1, clock=time.process_time):
    """For each row: the median of five blocks."""
    call()
    blocks = []
    for _ in range(5):
        calls, start = 0, clock()
        while (spent := clock() - start) < 0.3:
            for _ in range(more := calls // 8 + 1):  # reading the clock takes time too
                call()
            calls += more
        blocks.append(spent / calls / rows * 1e6)
    return float(np.median(blocks))
