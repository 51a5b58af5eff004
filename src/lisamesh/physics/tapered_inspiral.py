"""The 2PN inspiral of the first Mock LISA Data Challenge, which has no spins and no merger.

In units of the total mass, with τ = η (t_c - t) / 5 and x = ω^(2/3),

    ω = τ^(-3/8) [1 + (743/2688 + 11η/32) τ^(-1/4) - (3π/10) τ^(-3/8)
                  + (1855099/14450688 + 56975η/258048 + 371η²/2048) τ^(-1/2)] / 8
    Φ = -x^(-5/2) [1 + (3715/1008 + 55η/12) x - 10π x^(3/2)
                   + (15293365/1016064 + 27145η/1008 + 3085η²/144) x²] / (32 η)
    a = 4 η x exp(2iΦ) [1 - tanh 150 (x - 1/7)] / 2

The strain of a face-on source is the real part of a, over the distance. It stops at the last
stable orbit, x = 1/6, or where ω stops rising. The taper lasts about a cycle, so the stationary
phase approximation fails there, and the spectrum comes from a table of Fourier transforms.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy import fft
from scipy.interpolate import BSpline, CubicSpline, make_interp_spline
from scipy.special import ndtr

from ..arrays import Array

LAST_STABLE_ORBIT = 6**-1.5  # ω
REFERENCE, LAST_FREQUENCY = 0.01, 0.065  # times the total mass
_ETAS = 0.25 * np.exp(-3.3 * np.linspace(0, 1, 40) ** 1.6)[::-1]
_LOG_FREQUENCIES = np.log(
    np.append(np.geomspace(1e-8, 3e-3, 160), np.geomspace(3.05e-3, 0.07, 700))
)
_STEP, _SAMPLES = 4.0, 1 << 15  # of the end of the signal, which is transformed
_JOIN = 1e4  # time left where the spectra are blended; earlier, the taper adds only fast ripples


def orbital_frequency(time_left: Any, eta: Any) -> Any:
    """ω."""
    root = (eta * time_left / 5) ** -0.125
    second = 1855099 / 14450688 + 56975 / 258048 * eta + 371 / 2048 * eta**2
    series = 743 / 2688 + 11 / 32 * eta + root * (second * root - 0.3 * np.pi)
    return root * root * root * (1 + root * root * series) / 8


def orbital_phase(omega: Any, eta: float) -> Any:
    """Φ."""
    v = np.cbrt(omega)
    second = 15293365 / 1016064 + 27145 / 1008 * eta + 3085 / 144 * eta**2
    series = 1 + v * v * (3715 / 1008 + 55 / 12 * eta + v * (second * v - 10 * np.pi))
    return -series / (32 * eta * omega * v * v)


def stationary_phase(frequency: Array, eta: Any) -> Array:
    """The Fourier phase of a 2PN inspiral that coalesces at t = 0, by stationary phase."""
    v = np.cbrt(np.pi * frequency)
    second = 15293365 / 508032 + 27145 / 504 * eta + 3085 / 72 * eta**2
    series = 1 + v * v * (3715 / 756 + 55 / 9 * eta + v * (second * v - 16 * np.pi))
    return np.pi / 4 - 3 * series / (128 * eta * np.pi * frequency * v * v)


def _newtonian_amplitude(frequency: Array, eta: float) -> Array:
    return np.sqrt(5 * eta / 24) * np.pi ** (-2 / 3) * frequency ** (-7 / 6)


@lru_cache(1)
def _last_moment(eta: float) -> float:
    times = np.geomspace(4, 0.5, 20_000) * 5 / eta
    return float(times[np.argmax(np.minimum(orbital_frequency(times, eta), LAST_STABLE_ORBIT))])


def strain_in_time(time_left: Array, eta: float, blur: float = 1e-9) -> Array:
    """a(t), with its last step spread over `blur`."""
    last = _last_moment(eta)
    omega = orbital_frequency(np.maximum(time_left, last), eta)
    x = np.cbrt(omega) ** 2
    size = 2 * eta * x * (1 - np.tanh(150 * (x - 1 / 7))) * ndtr((time_left - last) / blur)
    return size * np.exp(2j * orbital_phase(omega, eta))


def _early(eta: float) -> CubicSpline:
    """Against ln f: amplitude over the Newtonian one, and phase less `stationary_phase`."""
    times, step = np.geomspace(1e23, _JOIN / 2.5, 600), 3e-4
    before, now, after = (
        2 * orbital_phase(orbital_frequency(times * (1 - k * step), eta), eta) for k in (-1, 0, 1)
    )
    f = (after - before) / (4 * np.pi * step * times)
    sweep = (after - 2 * now + before) / (2 * np.pi * (step * times) ** 2)
    amplitude = np.abs(strain_in_time(times, eta)) / (2 * np.sqrt(sweep))
    phase = now + 2 * np.pi * f * times + np.pi / 4 - stationary_phase(f, eta)
    phase -= 92 / 45 * eta * (np.pi * f) ** (5 / 3)  # the approximation's leading error
    return CubicSpline(np.log(f), [amplitude / _newtonian_amplitude(f, eta), phase], axis=1)


def _late(eta: float) -> CubicSpline:
    """The same by a Fourier transform, with the phase known only up to whole turns."""
    times = _last_moment(eta) + _STEP * np.arange(_SAMPLES)
    series = strain_in_time(times, eta) * ndtr(20 * (0.72 - times / times[-1]))
    f = fft.fftfreq(_SAMPLES, _STEP)
    kept = (f > orbital_frequency(2.2 * _JOIN, eta) / np.pi) & (f < 0.08)
    f, spectrum = f[kept], fft.ifft(series, norm="forward")[kept] * _STEP / 2
    spectrum *= np.exp(2j * np.pi * f * times[0] - 1j * stationary_phase(f, eta))
    amplitude = np.abs(spectrum) / _newtonian_amplitude(f, eta)
    # The last step leaves a faint, level tail, in which the phase is not smooth in η. It is faded.
    share = 1 / (1 + (2 * amplitude[-1] / np.minimum.accumulate(amplitude)) ** 6)
    steps = np.diff(np.unwrap(np.angle(spectrum)), prepend=0)
    return CubicSpline(np.log(f), [amplitude * share, np.cumsum(steps * share)], axis=1)


@cache
def _table() -> tuple[BSpline, Array]:
    """Against ln η, the coefficients of splines in ln f; and the knots of those."""
    x, rows = _LOG_FREQUENCIES, []
    for eta in _ETAS:
        join = np.log(orbital_frequency(_JOIN, eta) / np.pi)
        early, late = _early(eta), _late(eta)
        turns = np.round((early(join)[1] - late(join)[1]) / (2 * np.pi))
        share = ndtr((x - join) / 0.04)
        row = (1 - share) * early(np.minimum(x, join + 0.3))
        row += share * (late(np.maximum(x, join - 0.28)) + [[0], [2 * np.pi * turns]])
        rows.append(row * [[1], [eta]])
    along = make_interp_spline(x, np.transpose(rows, (2, 0, 1)))
    return make_interp_spline(np.log(_ETAS), along.c.swapaxes(0, 1), 5), along.t


def spectrum(frequency: Array, eta: float) -> tuple[Array, Array]:
    """Amplitude and unwrapped phase of the Fourier transform of the real part of a(t)."""
    over_eta, knots = _table()
    x = np.clip(np.log(frequency), *_LOG_FREQUENCIES[[0, -1]])
    amplitude, phase = BSpline.construct_fast(knots, over_eta(np.log(eta)), 3)(x).T
    amplitude = np.maximum(amplitude, 1e-12) * ndtr((0.058 - frequency) / 0.0015)
    amplitude *= _newtonian_amplitude(frequency, eta)
    return amplitude, phase / eta + stationary_phase(frequency, eta)
