"""Fold the data and the noise into weights at a few dozen frequencies.

With r = d - h₀ for a reference h₀, and δ = h - h₀,

    ln L = ln L₀ + (r|δ) - (δ|δ)/2.

Each harmonic of δ is a carrier, which holds the fast phase, times a piecewise polynomial in ln f.
(r|δ) is then linear in the polynomial's values, and (δ|δ) is a quadratic form in them. For clean
data that form is diagonal in frequency. Near an end or a gap it gains a correction of low rank.
"""

from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline, make_interp_spline
from scipy.special import ndtr

from ..arrays import Array, aligned
from ..meshfree.quadrature import ORDER, choose_panels
from ..physics.frames import lisa_time
from ..physics.parameters import Source, chirp_mass
from ..physics.response import LANES, Response, to_blocks
from ..physics.signal import last_frequency_seen
from ..physics.trigonometry import phasors
from ..physics.unwrapping import chirps, emissions
from .correction import low_rank_correction
from .exact import ExactLikelihood

_CARRIER_POINTS = 512
_STEEPEST_FALL = 0.7  # of ln(envelope), from one of those to the next
# Of the fine grid on which the panels are chosen
_POINTS_PER_E_FOLD, _POINTS_PER_RADIAN, _MOST_FINE_POINTS = 220, 7, 8192
_MOST_OVER_GAUSS = 4.0
_POSTERIOR_RADIUS = 8.0  # ‖δ‖ beyond which only the relative error matters


def _real_blocks(values: Array) -> Array:
    """Complex (harmonics, channels, frequencies) in the layout that the response writes."""
    rows = np.stack([values.real, values.imag], axis=2)
    return to_blocks(rows.reshape(len(values), 6, -1)).ravel()


def _single(values: Array) -> Array:
    """In single precision, without the tiny values whose products would be subnormal and slow."""
    return aligned(np.where(np.abs(values) < 1e-18, 0, values), np.float32)


def _slope_weights(x: Array) -> Array:
    """Weights of the steps in y before and after each x, in the slope of their parabola."""
    before, after = np.diff(x)[:-1], np.diff(x)[1:]
    inner = np.array([after / before, before / after]) / (before + after)
    return np.column_stack([(0, 1 / before[0]), inner, (1 / after[-1], 0)])


def _rescaling(frequencies: Array, half_m: Array, peak: float) -> Array:
    """Takes a change φ of the (2,2) phase to (m/2) φ(2f/m): shape (f, harmonics, f).

    Below the frequencies φ goes as f^(-5/3). From the `peak` on, it is only a shift in time.
    """
    f, own = frequencies, frequencies / half_m
    last = np.clip(peak, f[3], f[-1])
    line = make_interp_spline(f, np.diag(f ** (5 / 3)), 1)

    def phase(at: Array) -> Array:
        return line(np.maximum(at, f[0])) / at[..., None] ** (5 / 3)

    before, end = phase(np.array([0.8 * last, last]))
    beyond = np.maximum(own / last - 1, 0)[..., None] * (end - before) / 0.2
    matrix = half_m[..., None] * (phase(np.minimum(own, last)) + beyond)
    matrix[0] = np.eye(len(f))
    return matrix.transpose(2, 0, 1).copy()


class Compression:
    """Weights that give ln L near `reference`.

    `probes`, shape (n, 11), are sources from all over the posterior. The frequencies are chosen
    so that their δ is held to `tolerance`, in units of SNR.
    """

    def __init__(
        self, exact: ExactLikelihood, reference: Source, probes: Array, tolerance: float
    ) -> None:
        self.exact, self.reference = exact, reference
        self._model, self._grid = exact.model, exact.grid
        self._time = float(lisa_time(reference, exact.orbit))
        chirp = chirp_mass(reference.mass_1, reference.mass_2)
        half_m = np.array([[harmonic.m / 2] for harmonic in self._model.waveform.harmonics])
        self._fade = [
            half_m * part for part in last_frequency_seen(self._time - self._grid.end, chirp)
        ]
        sources = np.vstack([reference.batch, probes])
        self._choose_frequencies(sources, tolerance)
        self.probes, self.tolerance = probes, tolerance

        self.response, ratios = self._ratios(sources, self.frequencies)
        self._phase = chirps(self._model.waveform, sources[:1, :4], self.frequencies).phase
        strain = self._model.waveform(reference.intrinsic, self.frequencies)
        self._unit = self._envelope(self.frequencies) * np.exp(1j * np.angle(strain))
        peak = self._model.waveform.reference_frequency(reference.intrinsic)
        self._rescaling = _rescaling(self.frequencies, half_m, peak)
        self._fold_data()
        # Where the data are missing, the true weights fall below the Gauss weights.
        # A point acts all over its panel, so it counts as much as the harmonic does anywhere there.
        shares = self._loudness(self._panels.points)[1]
        self._sizes = shares.reshape(len(shares), 3, -1, ORDER).max(axis=-1).repeat(ORDER, axis=-1)
        # An end leaks power into the sums where a harmonic is silent. That is the correction's job.
        largest = _MOST_OVER_GAUSS * self._weights * self._sizes[:, None] * self._sizes
        self._gram *= largest / (np.maximum(np.abs(self._gram), largest) + 1e-300)
        sized = ratios * self._sizes
        self.power = np.einsum("shcf,f->hf", np.abs(sized) ** 2, self._weights) / len(sources)
        own = self._panels.on(np.log(self._fine)).squared().collect(self._measure * self._shares**2)
        heard = np.einsum("shcf,hcf->hf", np.abs(ratios) ** 2, own) / len(sources)
        deltas = _shrunk(sized[1:] - sized[0], self._weights)
        vectors, strengths = low_rank_correction(
            self._gram_error, deltas, self._weights, self._sizes, tolerance
        )

        pairs = list(zip(*np.tril_indices(len(self._gram), -1), strict=True))
        diagonal = np.einsum("hhcf->hcf", self._gram).real
        single = (
            self.response.table,
            np.tile(_slope_weights(self.frequencies), len(self._gram) * self._lags_matter(ratios)),
            _real_blocks(ratios[0]),
            _real_blocks(self._linear),
            _real_blocks(diagonal * (0.5 + 0.5j)),
            np.ravel([_real_blocks(self._gram[p][None]) for p in pairs]),
            np.reshape([_real_blocks(vector) for vector in vectors], (-1, 2 * diagonal.size)),
            strengths,
            np.pad(np.sqrt(heard[:, 1:] * heard[:, :-1]), ((0, 0), (0, 1))).ravel(),
        )
        self.arrays = (
            np.append(self.response.origin, self.reference_log_likelihood),
            self.response.angular,
            *(_single(array) for array in single),
        )

    def _lags_matter(self, ratios: Array) -> bool:
        """Whether the probes' frequencies arrive so far apart that the constellation has moved."""
        sources = np.vstack([self.reference.batch, self.probes])
        frozen = self._ratios(sources, self.frequencies, lagging=False)[1]
        return bool(_norms((ratios - frozen) * self._sizes, self._weights).max() > self.tolerance)

    @property
    def correction_rank(self) -> int:
        return len(self.arrays[-2])

    def waves(self, intrinsic: Array, dominant_only: bool = False) -> Array:
        """(a + ib) exp(2πi turns) times the carriers: shape (n, harmonics, 3, frequencies).

        All turns follow from those of (2,2). What is left is smooth, even where a harmonic
        passes through zero.
        """
        waveform, f = self._model.waveform, self.frequencies
        amplitude, phase, _ = chirps(waveform, intrinsic, f)
        turns = (phase - self._phase) / (2 * np.pi)
        if dominant_only or len(waveform.harmonics) == 1:
            return np.stack([amplitude / self._envelope(f)[0], 0 * turns, turns], axis=2)
        turns = np.tensordot(turns[:, 0], self._rescaling, 1)
        rest = np.array([waveform(row, f) for row in intrinsic]) / self._unit
        rest *= phasors(-2 * np.pi * turns)
        return np.stack([rest.real, rest.imag, turns], axis=2)

    def shifts(self) -> Array:
        """The changes in `waves` that a change of phase, and one of time, can undo."""
        rows = np.zeros((2, len(self.power), 3, len(self.frequencies)))
        rows[0, :, 2], rows[1, :, 2] = self.response.angular[:, :1], self.frequencies
        return rows

    def _envelope(self, frequencies: Array) -> Array:
        return np.exp(self._log_envelope(np.log(frequencies)))

    def _loud_envelope(self, frequencies: Array) -> Array:
        """Without what arrives, for every probe, well before the data start or after they end."""
        switch = self._grid.switch(self._time + self._latest(np.log(frequencies)))
        return (
            self._envelope(frequencies)
            * switch
            * ndtr((self._fade[0] - frequencies) / self._fade[1])
        )

    def _channel_scale(self, frequencies: Array) -> Array:
        """Makes the three channels' carriers equally loud, so that they share Gauss points."""
        spectra = self.exact.weighting.spectra(frequencies)
        return np.sqrt(spectra / spectra[0]) / self.reference.luminosity_distance

    def _choose_frequencies(self, sources: Array, tolerance: float) -> None:
        model, weighting = self._model, self.exact.weighting
        bands = np.array([model.band(row[:4], self._time, self._grid) for row in sources])
        high = min(
            bands[:, 1].max(), 1.1 * weighting.high, np.max(self._fade[0] + 5 * self._fade[1])
        )
        self._band = min(max(bands[:, 0].min(), 0.3 * weighting.low), high / 4), high
        x = np.linspace(np.log(self._band[0]), np.log(high), _CARRIER_POINTS)
        strain, delays = emissions(model.waveform, sources[:, :4], np.exp(x))
        amplitude = np.abs(strain)
        # One source's amplitude could vanish where another's does not. Their mean square cannot.
        # The harmonics share it, so that the same Gauss points integrate each one's power.
        envelope = np.sqrt(np.mean(amplitude**2, axis=(0, 1)))[None] + 1e-12 * amplitude.max()
        # A high harmonic can be loud at LAL's last frequency, which moves with the mass.
        logs, ramp = np.log(envelope), _STEEPEST_FALL * np.arange(len(x))
        if len(model.waveform.harmonics) > 1:
            logs = np.maximum.accumulate(logs + ramp, axis=-1) - ramp
        self._log_envelope = CubicSpline(x, logs, axis=-1)
        self._delays = CubicSpline(x, delays[0], axis=-1)
        self._latest = make_interp_spline(x, latest := delays.max(axis=0), 1, axis=-1)
        # The padding must hold what is switched on, whenever it arrives, or that would wrap round.
        grid, on = self._grid, self._grid.switch(self._time + latest) > 1e-4
        early = np.max((grid.start - self._time - delays) * on, initial=0) / grid.step
        period = fft.next_fast_len(grid.size + int(min(early, 4 * grid.size)), real=True)
        self._grid = replace(grid, period=max(grid.period, period))

        # A faint source's posterior holds templates that are many cycles apart in the inspiral.
        radians = 2 * np.pi * np.exp(x) * np.quantile(np.abs(delays - delays[0]), 0.95, axis=0)
        measure, shares = self._loudness(x)
        audible = np.cumsum(measure * shares[:, 0] ** 2, axis=-1) > (tolerance / 4) ** 2
        density = _POINTS_PER_E_FOLD + _POINTS_PER_RADIAN * np.max(radians * audible, axis=0)
        needed = np.cumsum(density) * (x[1] - x[0])
        count = LANES * int(np.clip(needed[-1] / LANES, 32, _MOST_FINE_POINTS / LANES))
        x = np.interp(np.linspace(needed[0], needed[-1], count), needed, x)

        self._fine, (self._measure, self._shares) = np.exp(x), self._loudness(x)
        probes = _shrunk(self._differences(sources[1:], self._fine) * self._shares, self._measure)
        probes = probes.reshape(len(probes), -1, len(x))
        self._panels = choose_panels(x, self._measure, probes, tolerance, LANES // ORDER)
        self.frequencies, self._weights = np.exp(self._panels.points), self._panels.weights

    def _loudness(self, x: Array) -> tuple[Array, Array]:
        """The carriers' SNR² at each x = ln f, and each harmonic's and channel's share of it."""
        f, weighting = np.exp(x), self.exact.weighting
        loudness = self._loud_envelope(f)
        loudness *= np.abs(self._model.gain(f, self._grid)) / self.reference.luminosity_distance
        loudness += 1e-12 * loudness.max()
        # What arrives after the data end only leaks into them.
        late = np.pad(
            self._time + self._delays(x)[:, :-1] > self._grid.end,
            ((0, 0), (0, 1)),
            constant_values=True,
        )
        beyond = np.maximum(f - f[np.argmax(late, axis=1), None], 0) / self._fade[1]
        loudness /= np.sqrt(1 + beyond**3)
        total = np.linalg.norm(loudness, axis=0)
        measure = 4 * total**2 * weighting(f)[0] * f * np.gradient(x)
        measure *= weighting.correction.lines.mean_weight(f)
        return measure, (loudness / total)[:, None] * weighting.used

    def representation_errors(self, sources: Array) -> Array:
        """The SNR of the part of each source's δ that the frequencies miss."""
        true = self._differences(sources, self._fine)
        held = self._panels.on(np.log(self._fine)).expand(
            self._differences(sources, self.frequencies)
        )
        held -= true
        errors, sizes = (_norms(part, self._measure * self._shares**2) for part in (held, true))
        return errors / np.maximum(sizes / _POSTERIOR_RADIUS, 1)

    def _differences(self, sources: Array, frequencies: Array) -> Array:
        ratios = self._ratios(np.vstack([self.reference.batch, sources]), frequencies)[1]
        ratios[1:] -= ratios[0]
        return ratios[1:]

    def _ratios(
        self, sources: Array, frequencies: Array, lagging: bool = True
    ) -> tuple[Response, Array]:
        """Signals over carriers: (sources, harmonics, 3, frequencies). The reference is first."""
        waveform, detector = self._model.waveform, self._model.detector
        delays, gain = self._delays(np.log(frequencies)), 1 / self._channel_scale(frequencies)
        response = Response(detector, waveform, frequencies, self._time, delays, gain)
        # The constellation moves slowly, so that a few of the arrival times are enough.
        few = frequencies[:: -(len(frequencies) // _CARRIER_POINTS * 4 + 1)][::-1]
        strain, times = emissions(waveform, sources[:, :4], few)
        times += lisa_time(Source(*sources.T), self.exact.orbit)[:, None, None]
        lags = lagging * (times - times[0])
        if len(few) < len(frequencies):
            lags = make_interp_spline(few, lags, 1, axis=-1)(frequencies)
            strain = np.array([waveform(row, frequencies) for row in sources[:, :4]])
        strain *= np.exp(-1j * np.angle(strain[0])) / self._envelope(frequencies)
        ratios = response(sources, lags)
        ratios *= strain[:, :, None]
        return response, ratios

    def _fold_data(self) -> None:
        exact, grid = self.exact, self._grid
        self._bins = grid.bins(*self._band)
        frequencies = grid.frequencies[self._bins]
        x = np.log(frequencies)
        self._basis = self._panels.on(x)
        phase = np.angle(self._model.waveform(self.reference.intrinsic, frequencies))
        carriers = np.exp(1j * (phase - 2 * np.pi * frequencies * (self._time - grid.start)))
        carriers *= self._loud_envelope(frequencies)
        gain = self._model.gain(frequencies, grid) * self._channel_scale(frequencies)
        self._carriers = carriers[:, None] * gain

        template = exact.template(self.reference)
        weighted = exact.inverse_covariance(template)
        self.reference_snr = float(np.sqrt(np.einsum("ct,ct->", template, weighted)))
        overlap = np.einsum("ct,ct->", template, exact.weighted_data)
        self.reference_log_likelihood = float(overlap - self.reference_snr**2 / 2)
        self._linear = self._against_basis(exact.weighted_data - weighted)
        # A row of the Gram matrix sums to the overlap with the bare carrier.
        sums = np.stack([self._through_noise(carrier) for carrier in self._carriers], axis=1)
        self._gram = (sums + sums.conj().swapaxes(0, 1)) / 2

    def _against_basis(self, weighted: Array) -> Array:
        """w such that Σ_t weighted δ = Re Σ w* δ over harmonics, channels and points."""
        grid = self._grid
        spectra = fft.rfft(weighted, grid.period)[:, self._bins] * (2 / (grid.period * grid.step))
        return self._basis.collect(self._carriers.conj() * spectra)

    def _through_noise(self, spectra: Array) -> Array:
        series = self._grid.to_series(spectra, self._bins)
        return self._against_basis(self.exact.inverse_covariance(series))

    def _gram_error(self, delta: Array) -> Array:
        """(The true Gram matrix less its diagonal form) applied to δ."""
        true = self._through_noise((self._basis.expand(delta) * self._carriers).sum(axis=0))
        return true - np.einsum("hpcf,pcf->hcf", self._gram, delta)


def _norms(deltas: Array, measure: Array) -> Array:
    pairs = np.ascontiguousarray(deltas).view(float)
    weights = np.broadcast_to(measure.repeat(2, axis=-1), pairs.shape[1:])
    return np.sqrt(np.einsum("shcf,shcf,hcf->s", pairs, pairs, weights))


def _shrunk(deltas: Array, measure: Array) -> Array:
    return deltas / np.maximum(_norms(deltas, measure) / _POSTERIOR_RADIUS, 1)[:, None, None, None]
