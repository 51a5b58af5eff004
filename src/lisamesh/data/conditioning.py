"""Choose the band and the noise for a record, and check a given noise model against the data."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..physics.response import highest_frequency
from ..settings import Settings
from .covariance import FILTER_CYCLES, Weighting
from .instrument import configured_noise
from .noise_estimate import NoiseEstimate, estimate_noise
from .noise_table import with_table
from .periodograms import periodograms, piece_size
from .record import TdiRecord

_NOISE_FREE = 0.02  # of the model's power
# Factors in power by which the data may differ from a model that was given: with the sources still
# in them, and without. Errors are then right to 10%.
_ROUGH_AGREEMENT, _AGREEMENT = 3.0, 1.2
# The same for measured noise, which further from LISA's must be in the wrong units
_ROUGHLY_PLAUSIBLE, _PLAUSIBLE = 1e6, 20.0


def model_weighting(record: TdiRecord, settings: Settings) -> Weighting:
    """The band, and the analytic noise that the file and the settings state."""
    low = max(settings.band.minimum, FILTER_CYCLES / (record.end - record.start))
    limits = 0.4 / record.step, record.pass_band, 0.8 * highest_frequency(record.detector)
    high = min(settings.band.maximum, *limits)
    if high < 2 * low:
        raise InputError(
            f"The band from {low:g} to {high:g} Hz is too narrow. Widen [band], or use longer or "
            "more finely sampled data."
        )
    noise = configured_noise(record.noise, settings.noise)
    equal = record.detector.has_equal_arms
    if settings.channels == "AET" and not equal:
        raise InputError("With unequal arms T shares the noise of A and E. Set channels = 'AE'.")
    return Weighting(noise, record.detector, low, high, settings.channels or "AET"[: 2 + equal])


def choose_noise(record: TdiRecord, settings: Settings, cleaned: bool) -> tuple[NoiseEstimate, str]:
    """The noise, and its origin: "measured", "table", "model", or "absent" from the data.

    `cleaned` says that the loud sources have been subtracted.
    """
    model, given = model_weighting(record, settings), settings.noise
    spectrum = MeasuredSpectrum(record, model)
    absent = spectrum.is_noise_free(model)
    if given.confusion is None and not absent:
        both = [replace(model, noise=replace(model.noise, confusion=on)) for on in (False, True)]
        model = min(both, key=spectrum.misfit)
    if given.table:
        model = with_table(model, given.table)
    if absent:
        return NoiseEstimate(model), "absent"
    if given.check:
        spectrum.require_generation(model)
    if given.is_measured:
        if given.check:
            spectrum.require_plausible(model, _PLAUSIBLE if cleaned else _ROUGHLY_PLAUSIBLE)
        return estimate_noise(record, model, resolve_lines=cleaned), "measured"
    if given.check:
        spectrum.require_match(model, _AGREEMENT if cleaned else _ROUGH_AGREEMENT)
    return NoiseEstimate(model), "table" if given.table else "model"


def generation_from_spectrum(record: TdiRecord) -> int | None:
    """At 0.1 mHz the two differ by a factor 2,000 in power. None if the data favour neither."""
    model = model_weighting(record, Settings())
    spectrum = MeasuredSpectrum(record, model)
    misfits = [spectrum.misfit(_with_generation(model, generation)) for generation in (1, 2)]
    return int(np.argmin(misfits)) + 1 if min(misfits) < max(misfits) / 4 else None


def _with_generation(weighting: Weighting, generation: int) -> Weighting:
    return replace(weighting, detector=replace(weighting.detector, tdi_generation=generation))


class MeasuredSpectrum:
    """Periodograms of A and E in short pieces. Medians over them ignore chirps and bursts."""

    def __init__(self, record: TdiRecord, model: Weighting) -> None:
        size = piece_size(record.channels, record.step, model.low)
        self._unit = float(np.nanmax(np.abs(record.channels[:2]))) ** 2 + 1e-300
        _, f, power = periodograms(record.channels[:2], record.step, size, self._unit, model.high)
        power = power[:, ::2, 4:]  # these pieces do not overlap
        self.frequencies, self.power = f[4:], power[:, ~np.isnan(power[0]).any(axis=1)]

    def ratios(self, weighting: Weighting) -> tuple[Array, Array, Array]:
        """For each octave: its centre, the power over the model's, and the error of its log."""
        f, rows = self.frequencies, []
        model, clear_of_nulls = weighting.spectra(f)[0] / self._unit, weighting.is_clear_of_nulls(f)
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

    def require_generation(self, weighting: Weighting) -> None:
        declared = weighting.detector.tdi_generation
        other = self.misfit(_with_generation(weighting, 3 - declared))
        if self._worst_octave(weighting, _ROUGH_AGREEMENT) and other < self.misfit(weighting) / 4:
            raise InputError(
                f"The data are declared as TDI {declared}, but their spectrum is that of TDI "
                f"{3 - declared}. Set detector.tdi_generation = {3 - declared}."
            )

    def require_plausible(self, weighting: Weighting, factor: float) -> None:
        ratio = np.median(self.ratios(weighting)[1])
        if not 1 / factor < ratio < factor:
            raise InputError(
                f"The data have {ratio:.3g} times the power of LISA's noise, so distances would be "
                "wrong. Give TDI in fractional frequency, or set noise.check = false."
            )

    def require_match(self, weighting: Weighting, factor: float) -> None:
        if worst := self._worst_octave(weighting, factor):
            raise InputError(
                f"Near {1e3 * worst[0]:.2g} mHz the data have {worst[1]:.3g} times the power of "
                "the noise that was given, which would misstate the errors. Correct or remove the "
                "[noise] settings, or set noise.check = false."
            )

    def _worst_octave(self, weighting: Weighting, factor: float) -> tuple[float, float] | None:
        """Its centre and its ratio, unless every octave is within this factor of the model."""
        centres, ratios, errors = self.ratios(weighting)
        excess = np.abs(np.log(ratios)) - 5 * errors - np.log(factor)
        worst = np.argmax(excess)
        return (centres[worst], ratios[worst]) if excess[worst] >= 0 else None
