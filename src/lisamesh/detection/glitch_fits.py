"""The glitch on one link that best fits the residual, for where a mask would hide a merger."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ..arrays import Array
from ..data.covariance import InverseCovariance
from ..data.glitches import SHAPE, GlitchModel
from ..likelihood.neighbours import marginalised, source_derivatives
from ..physics.constants import DAY
from ..physics.parameters import Source
from .bursts import LinkFit
from .residual import Residual

_REACH = DAY / 2  # on each side, of the data that are fitted
_ITERATIONS, _SLOPE = 25, 0.05  # the second in units of the glitch's SNR


def fit_glitch(
    residual: Residual, rough: LinkFit, mergers: Sequence[Source]
) -> tuple[dict[str, Any], float]:
    """The `kind`, `link`, `fit` and `snr` of its catalogue entry, and its gain in SNR².

    The subtracted `mergers` are free to change to first order, since it has pulled their fits.
    """
    part = residual.record.between(rough.start - _REACH, rough.end + _REACH)
    plain = InverseCovariance(residual.noise.weighting, part.step, part.size, part.missing)
    signal = partial(part.signal_of, waveform=residual.waveform)
    rows = [source_derivatives(signal, merger) for merger in mergers]
    weigh = marginalised(plain, np.concatenate(rows)) if rows else plain
    pull, fits = weigh(np.nan_to_num(part.channels)), list[tuple[dict[str, Any], float]]()
    for kind, start in rough.starts.items():
        # The two links of an arm differ by little more than a sign.
        for link in (rough.link, rough.link % 10 * 10 + rough.link // 10):
            model = GlitchModel(part, kind, link, *start[:2])
            gain, shape = _climb(model, np.array(start), weigh, pull)
            snr = np.sqrt(np.sum((series := model(shape)) * plain(series)))
            fit = dict(zip(SHAPE, shape.tolist(), strict=True))
            fits.append(({"kind": kind, "link": link, "fit": fit, "snr": float(snr)}, gain))
    # A packet has two more parameters.
    return max(fits, key=lambda pair: pair[1] - 4 * (pair[0]["kind"] == "readout"))


def _climb(
    model: GlitchModel, start: Array, weigh: Callable[[Array], Array], pull: Array
) -> tuple[float, Array]:
    """From a time, a width and a frequency, by Gauss-Newton steps. `pull` is `weigh`(data)."""

    def products(rows: Array) -> Array:
        return np.tensordot(rows, [weigh(row) for row in rows], ((1, 2), (1, 2)))

    units = np.array([model(np.append(start, unit)) for unit in np.eye(2)])
    amplitudes = np.linalg.lstsq(products(units), np.tensordot(units, pull, 2), 1e-4)[0]
    centre = np.append(start, amplitudes)
    if not amplitudes.any():  # it lies in a gap
        return 0.0, centre
    scales = model.scales(centre)

    def shape_at(point: Array) -> Array:
        shape = centre + scales * point
        shape[1] = centre[1] * np.exp(point[1])
        return shape

    def slopes(point: Array) -> Array:
        own = model.scales(shape := shape_at(point))
        factors = np.where(np.arange(5) == 1, 1, scales / np.where(own, own, 1))
        return model.derivatives(shape) * factors[:, None, None]

    def loss(point: Array) -> tuple[float, Array]:
        left = pull - weigh(series := model(shape_at(point)))
        return -np.sum(series * (pull + left)) / 2, -np.tensordot(slopes(point), left, 2)

    size = np.sqrt(max(-2 * loss(np.zeros(5))[0], 1))
    options = {"maxiter": _ITERATIONS, "gtol": _SLOPE * size}
    options |= {"initial_trust_radius": 0.3, "max_trust_radius": 1.0}
    best = minimize(
        loss, np.zeros(5), jac=True, hess=lambda point: products(slopes(point)) + np.eye(5),
        method="trust-exact", options=options,
    )  # fmt: skip
    return float(-2 * best.fun), shape_at(best.x)
