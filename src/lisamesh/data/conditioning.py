"""Choose the band and the noise model for a record, and check that model against the data."""

from dataclasses import replace

import numpy as np
from scipy import fft

from ..arrays import Array
from ..errors import InputError
from ..physics.constants import HOUR
from ..physics.response import highest_frequency
from ..settings import Settings
from .covariance import FILTER_CYCLES, Weighting
from .instrument import configured_noise
from .record import TdiRecord

_NOISE_FREE = 0.02  # of the model's power


def choose_weighting(record: TdiRecord, settings: Settings, agreement: float = 3.0) -> Weighting:
    """Unless the settings decide, confusion noise is included if the spectrum shows it.

    The data's power must be within a factor `agreement` of the model's.
    """
    low = max(settings.band.minimum, FILTER_CYCLES / (record.end - record.start))
    limits = 0.4 / record.step, record.pass_band, 0.8 * highest_frequency(record.detector)
    high = min(settings.band.maximum, *limits)
    if high < 2 * low:
        raise InputError(
            f"The band from {low:g} to {high:g} Hz is too narrow. Widen [band], or use longer or "
            "more finely sampled data."
        )
    noise = configured_noise(record.noise, settings.noise)
    weighting = Weighting(noise, record.detector, low, high, settings.channels)
    spectrum = MeasuredSpectrum(record, low)
    if settings.noise.confusion is None and not spectrum.is_noise_free(weighting):
        both = [replace(weighting, noise=replace(noise, confusion=on)) for on in (False, True)]
        weighting = min(both, key=spectrum.misfit)
    if settings.noise.check:
        spectrum.require_match(weighting, agreement)
    return weighting


class MeasuredSpectrum:
    """Periodograms of A and E in short pieces. Medians over them ignore chirps and bursts."""

    def __init__(self, record: TdiRecord, low: float) -> None:
        size = min(int(max(4 / low, 6 * HOUR) / record.step), record.size // 4)
        size = fft.prev_fast_len(size, real=True)
        pieces = record.channels[:2, : record.size // size * size].reshape(2, -1, size)
        pieces = pieces[:, ~np.isnan(pieces[0]).any(axis=1)]
        window = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
        self.frequencies = fft.rfftfreq(size, record.step)[4:]
        self.power = np.abs(fft.rfft(pieces * window)[..., 4:]) ** 2
        self.power *= 2 * record.step / (window @ window)

    def ratios(self, weighting: Weighting) -> tuple[Array, Array, Array]:
        """For each octave: its centre, the power over the model's, and the error of its log."""
        f, rows = self.frequencies, []
        model = weighting.spectra(f)[0]
        clear_of_nulls = weighting.noise.spectra(f, weighting.detector)[0] > 0.9 * model
        for low in weighting.low * 2.0 ** np.arange(np.log2(weighting.high / weighting.low)):
            bins = np.flatnonzero((f >= low) & (f < min(2 * low, weighting.high)) & clear_of_nulls)
            bins = bins[:: max(1, len(bins) * self.power.shape[1] // 20000)]
            values = self.power[..., bins] / model[bins]
            if values.size >= 40:
                rows.append((1.41 * low, np.median(values) / np.log(2), 1.9 / np.sqrt(values.size)))
        centres, ratios, errors = np.reshape(rows, (-1, 3)).T
        return centres, ratios + 1e-300, errors

    def is_noise_free(self, weighting: Weighting) -> bool:
        ratios = self.ratios(weighting)[1]
        # Noise in the wrong units is faint too, but it keeps the model's shape.
        has_shape = len(ratios) > 3 and ratios.min() > 1e-30 and np.std(np.log(ratios)) < 0.6
        return not len(ratios) or bool(np.median(ratios) < _NOISE_FREE and not has_shape)

    def misfit(self, weighting: Weighting) -> float:
        _, ratios, errors = self.ratios(weighting)
        return float(np.sum(np.log(ratios) ** 2 / (errors**2 + 0.1**2)))

    def require_match(self, weighting: Weighting, factor: float) -> None:
        """Raise unless every octave is within this factor of the model, or there is no noise."""
        if self.is_noise_free(weighting):
            return
        centres, ratios, errors = self.ratios(weighting)
        excess = np.abs(np.log(ratios)) - 5 * errors - np.log(factor)
        if excess.max() < 0:
            return
        declared = weighting.detector.tdi_generation
        other = replace(
            weighting, detector=replace(weighting.detector, tdi_generation=3 - declared)
        )
        if self.misfit(other) < self.misfit(weighting) / 4:
            raise InputError(
                f"The data are declared as TDI {declared}, but their spectrum is that of TDI "
                f"{3 - declared}. Set detector.tdi_generation = {3 - declared}."
            )
        worst = np.argmax(excess)
        raise InputError(
            f"Near {1e3 * centres[worst]:.2g} mHz the data have {ratios[worst]:.3g} times the "
            "power of the noise model, which would misstate the errors. Correct the [noise] "
            "settings, or set noise.check = false."
        )
