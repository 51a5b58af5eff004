"""Choose the band and the noise for a record, and check a given noise model against the data."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..physics.constants import SPEED_OF_LIGHT
from ..physics.response import highest_frequency
from ..settings import Settings
from .covariance import FILTER_CYCLES, Weighting
from .instrument import configured_noise
from .noise_estimate import NoiseEstimate, estimate_noise
from .noise_table import with_table
from .periodograms import periodograms, piece_size
from .record import FRACTIONAL, HERTZ, LASER_FREQUENCY, TdiRecord

_NOISE_FREE = 0.02  # of the model's power
# Factors in power by which the data may differ from a model that was given: with the sources still
# in them, and without. Errors are then right to 10%.
_ROUGH_AGREEMENT, _AGREEMENT = 3.0, 1.2
# The same for measured noise, which further from LISA's must be in the wrong units
_ROUGHLY_PLAUSIBLE, _PLAUSIBLE = 1e6, 20.0
_LIKE_NOISE = 100.0  # in every octave, so that a whole Galaxy may be in the data
_OTHER_MODEL = 4.0  # in power, between the noise models in use
_LIKE_A_MERGER = ("seconds", "strain")  # units whose excess a loud merger in short data can mimic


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
    model, spectrum = checked_model(record, settings, cleaned)
    if spectrum is None:
        return NoiseEstimate(model), "absent"
    if settings.noise.is_measured:
        return estimate_noise(record, model, resolve_lines=cleaned), "measured"
    return NoiseEstimate(model), "table" if settings.noise.table else "model"


def checked_model(
    record: TdiRecord, settings: Settings, cleaned: bool
) -> tuple[Weighting, "MeasuredSpectrum | None"]:
    """The stated noise, and the spectrum that was found to allow it. None if there is no noise."""
    model, given = model_weighting(record, settings), settings.noise
    spectrum = MeasuredSpectrum(record, model)
    absent = spectrum.is_noise_free(model)
    if given.confusion is None and not absent:
        model = min(_either_galaxy(model), key=spectrum.misfit)
    if given.table:
        model = with_table(model, given.table)
    if given.check:
        spectrum.require_as_declared(model, cleaned)
    if absent:
        return model, None
    if given.check:
        spectrum.require_generation(model)
        if given.is_measured:
            spectrum.require_plausible(model, _PLAUSIBLE if cleaned else _ROUGHLY_PLAUSIBLE)
        else:
            spectrum.require_match(model, _AGREEMENT if cleaned else _ROUGH_AGREEMENT)
    return model, spectrum


def generation_from_spectrum(record: TdiRecord) -> int | None:
    """At 0.1 mHz the two differ by a factor 2,000 in power. None if the data favour neither."""
    model = model_weighting(record, Settings())
    spectrum = MeasuredSpectrum(record, model)
    spectrum.require_as_declared(model, cleaned=False, any_generation=True)
    models = (_either_galaxy(_with_generation(model, generation)) for generation in (1, 2))
    misfits = [min(map(spectrum.misfit, both)) for both in models]
    return int(np.argmin(misfits)) + 1 if min(misfits) < max(misfits) / 2 else None


def _either_galaxy(model: Weighting) -> list[Weighting]:
    return [replace(model, noise=replace(model.noise, confusion=on)) for on in (False, True)]


def _in_units(frequencies: Array, light_time: float) -> dict[str, Array]:
    """The amplitude, in each of the units that TDI comes in, of a fractional frequency of one."""
    angular = 2 * np.pi * frequencies
    return {
        FRACTIONAL: np.ones_like(angular),
        HERTZ: np.full_like(angular, LASER_FREQUENCY),
        "radians": LASER_FREQUENCY / frequencies,
        "cycles": LASER_FREQUENCY / angular,
        "metres": SPEED_OF_LIGHT / angular,
        "seconds": 1 / angular,
        "strain": 1 / (angular * light_time),
    }


def _misfit(log_ratios: Array, errors: Array) -> float:
    return float(np.sum(log_ratios**2 / (errors**2 + 0.1**2)))


def _wrong_generation(declared: int) -> InputError:
    return InputError(
        f"The data are declared as TDI {declared}, but their spectrum is that of TDI "
        f"{3 - declared}. Set detector.tdi_generation = {3 - declared}."
    )


def _with_generation(weighting: Weighting, generation: int) -> Weighting:
    return replace(weighting, detector=replace(weighting.detector, tdi_generation=generation))


class MeasuredSpectrum:
    """Periodograms of A and E in short pieces. Medians over them ignore chirps and bursts."""

    def __init__(self, record: TdiRecord, model: Weighting) -> None:
        size = piece_size(record.channels, record.step, model.low)
        self._units = record.units
        self._unit = float(np.nanmax(np.abs(record.channels[:2]))) ** 2 + 1e-300
        _, f, power = periodograms(record.channels[:2], record.step, size, self._unit, model.high)
        power = power[:, ::2, 4:]  # these pieces do not overlap
        self.frequencies, self.power = f[4:], power[:, ~np.isnan(power[0]).any(axis=1)]

    def ratios(self, weighting: Weighting) -> tuple[Array, Array, Array]:
        """For each octave: its centre, the power over the model's, and the error of its log."""
        f, rows = self.frequencies, []
        model, clear_of_nulls = weighting.spectra(f)[0] / self._unit, weighting.is_clear_of_nulls(f)
        for low in weighting.low * 2.0 ** np.arange(np.log2(weighting.high / weighting.low)):
            high = min(2 * low, weighting.high)
            bins = np.flatnonzero((f >= low) & (f < high) & clear_of_nulls)
            bins = bins[:: max(1, len(bins) * self.power.shape[1] // 20000)]
            values = self.power[..., bins] / model[bins]
            if values.size >= 40:
                ratio, error = np.median(values) / np.log(2), 1.9 / np.sqrt(values.size)
                rows.append((np.sqrt(low * high), ratio, error))
        centres, ratios, errors = np.reshape(rows, (-1, 3)).T
        return centres, ratios + 1e-300, errors

    def is_noise_free(self, weighting: Weighting) -> bool:
        ratios = self.ratios(weighting)[1]
        # Noise in the wrong units is faint too, but it keeps the model's shape.
        has_shape = len(ratios) > 3 and ratios.min() > 1e-30 and np.std(np.log(ratios)) < 0.6
        return not len(ratios) or bool(np.median(ratios) < _NOISE_FREE and not has_shape)

    def misfit(self, weighting: Weighting) -> float:
        _, ratios, errors = self.ratios(weighting)
        return _misfit(np.log(ratios), errors)

    def require_as_declared(
        self, weighting: Weighting, cleaned: bool, any_generation: bool = False
    ) -> None:
        """Refuse a spectrum that is plainly LISA's noise in other units or the other generation."""
        declared, fits = (self._units, weighting.detector.tdi_generation), {}
        if not self._worst_octave(weighting, _ROUGH_AGREEMENT):
            return
        for generation in (1, 2):
            centres, ratios, errors = self.ratios(_with_generation(weighting, generation))
            amplitudes = _in_units(centres, weighting.detector.orbit.light_time)
            for units in amplitudes.keys() - (() if cleaned else _LIKE_A_MERGER):
                logs = np.log(ratios) + 2 * np.log(amplitudes[self._units] / amplitudes[units])
                near = len(logs) > 2 and np.abs(logs).max() < np.log(_LIKE_NOISE)
                logs -= np.clip(logs.mean(), *np.log([1 / _OTHER_MODEL, _OTHER_MODEL]))
                if near or units == self._units:
                    fits[units, generation] = _misfit(logs, errors), near
        units, generation = best = min(fits, key=fits.__getitem__)
        if not fits[best][1] or fits[best][0] > fits[declared][0] / 4:
            return
        if units != self._units:
            raise InputError(
                f"The data are declared in {self._units}, but their spectrum is that of TDI "
                f"{generation} in {units}. Convert them to {self._units}."
            )
        if not any_generation:
            raise _wrong_generation(declared[1])

    def require_generation(self, weighting: Weighting) -> None:
        declared = weighting.detector.tdi_generation
        other = self.misfit(_with_generation(weighting, 3 - declared))
        if self._worst_octave(weighting, _ROUGH_AGREEMENT) and other < self.misfit(weighting) / 4:
            raise _wrong_generation(declared)

    def require_plausible(self, weighting: Weighting, factor: float) -> None:
        ratio = np.median(self.ratios(weighting)[1])
        if not 1 / factor < ratio < factor:
            raise InputError(
                f"The data are declared in {self._units}, but have {ratio:.3g} times the power of "
                "LISA's noise, so distances would be wrong. Convert them, or set "
                "noise.check = false."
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
        if not np.any(excess >= 0):
            return None
        return centres[np.argmax(excess)], ratios[np.argmax(excess)]
