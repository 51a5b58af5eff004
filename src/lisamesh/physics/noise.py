"""Analytic noise: one-sided spectra of A, E and T, in fractional frequency squared per Hz."""

from dataclasses import dataclass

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

    def spectra(self, frequencies: Array, detector: Detector, null_floor: float = 0.0) -> Array:
        """Shape (3, frequencies). `null_floor` is added to each sine that vanishes at a null."""
        f, angular = frequencies, 2 * np.pi * frequencies
        x = angular * detector.orbit.light_time
        test_mass = (self.test_mass / (angular * SPEED_OF_LIGHT)) ** 2
        optical = (self.optical * angular / SPEED_OF_LIGHT) ** 2
        if self.mldc_shape:
            test_mass *= 1 + (1e-4 / f) ** 2
        else:
            test_mass *= (1 + (4e-4 / f) ** 2) * (1 + (f / 8e-3) ** 4)
            optical *= 1 + (2e-3 / f) ** 4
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
