"""Analytic noise: one-sided spectra of A, E and T, in fractional frequency squared per Hz."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from .constants import SPEED_OF_LIGHT
from .detector import Detector


def galactic_confusion(frequencies: Array, years: float) -> Array:
    """The LISA Data Challenge's fit to the strain left once binaries above SNR 7 are removed."""
    decay = 10**-2.70408439 * years**-0.223499956
    knee = 10**-2.37822436 * years**-0.360976122
    spectrum = (
        1.28265531e-44 * frequencies ** (-7 / 3) * np.exp(-((frequencies / decay) ** 1.629667))
    )
    return spectrum * (1 + np.tanh((knee - frequencies) / 4.81078093e-4)) / 2


@dataclass(frozen=True)
class Noise:
    test_mass: float = 3e-15  # m s⁻² Hz^-½
    optical: float = 15e-12  # m Hz^-½
    confusion: bool = False
    confusion_years: float = 1.0
    mldc_shape: bool = False  # the first challenge's noise turns up only below 0.1 mHz

    def _levels(self, f: Array) -> tuple[Array, Array]:
        """The spectra of one test mass and of one link's readout."""
        test_mass = (self.test_mass / (2 * np.pi * f * SPEED_OF_LIGHT)) ** 2
        optical = (self.optical * 2 * np.pi * f / SPEED_OF_LIGHT) ** 2
        if self.mldc_shape:
            return test_mass * (1 + (1e-4 / f) ** 2), optical
        test_mass *= (1 + (4e-4 / f) ** 2) * (1 + (f / 8e-3) ** 4)
        return test_mass, optical * (1 + (2e-3 / f) ** 4)

    def parts(self, frequencies: Array, detector: Detector, time: float) -> Array:
        """Each independent noise's amplitude spectrum in A, E and T, with the arms as at `time`."""
        levels = np.sqrt(self._levels(frequencies))[:, None, None]
        instrument = (levels * detector.link_transfers(frequencies, time)).reshape(12, 3, -1)
        galaxy = replace(self, test_mass=0, optical=0).spectra(frequencies, detector)
        return np.concatenate([instrument, np.eye(3)[:2, :, None] * np.sqrt(galaxy)])

    def spectra(self, frequencies: Array, detector: Detector, null_floor: float = 0.0) -> Array:
        """For equal arms, shape (3, frequencies). `null_floor` is added to each sine at a null."""
        f, (test_mass, optical) = frequencies, self._levels(frequencies)
        x = 2 * np.pi * f * detector.orbit.light_time
        cos = np.cos(x)
        a = 8 * (4 * (1 + cos + cos**2) * test_mass + (2 + cos) * optical)
        t = 32 * np.sin(x / 2) ** 2 * (4 * np.sin(x / 2) ** 2 * test_mass + optical)
        if self.confusion:
            a += 6 * x**2 * galactic_confusion(f, self.confusion_years)

        def sine_squared(angle: Array) -> Array:
            return np.sin(angle) ** 2 + null_floor**2 / (1 + (2 / angle) ** 8)

        shared = sine_squared(x) * (4 * sine_squared(2 * x) if detector.tdi_generation == 2 else 1)
        return shared * np.array([a, a, t])


NOISE_MODELS = {
    "scirdv1": Noise(),
    "proposal": Noise(3e-15, 10e-12),
    "mrdv1": Noise(2.4e-15, 10e-12),
    "sangria": Noise(2.4e-15, 7.9e-12),
    "mldc": Noise(
        2.5e-48**0.5 * 2 * np.pi * SPEED_OF_LIGHT,
        1.8e-37**0.5 / (2 * np.pi) * SPEED_OF_LIGHT,
        mldc_shape=True,
    ),
}
