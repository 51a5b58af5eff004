"""Where a source is, in equatorial coordinates with east to the left."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ...arrays import Array
from ..derived import to_icrs
from ..records import SourceResult
from ..sky import SkyDensity, unit_vectors
from ..truth import Truth
from .style import DARK, HALF, LIGHT, TRUE, panels

_LEAST_WEIGHT = 0.005
_STAR: dict[str, Any] = {"marker": "*", "color": TRUE, "markersize": 10, "mec": "white", "mew": 0.5}
_WIDEST_ZOOM = 0.7  # rad, from the centre


def ranked_modes(source: SourceResult) -> list[dict[str, Any]]:
    """The sky modes that hold samples, heaviest first, each with a letter, `ra` and `dec`."""
    modes = sorted(source.sky_modes, key=lambda mode: -mode["weight"])
    ranked = []
    for letter, mode in zip("abcdefgh", modes, strict=False):
        if mode["weight"]:
            ra, dec = to_icrs(mode["ecliptic_longitude"], mode["ecliptic_latitude"])
            ranked.append(mode | {"letter": letter, "ra": float(ra), "dec": float(dec)})
    return ranked


def _hammer(ra: Any, dec: Any) -> Array:
    """Hammer's equal-area projection onto the unit disc, centred on 12 h."""
    half = (np.pi - np.asarray(ra)) / 2
    scale = np.sqrt(1 + np.cos(dec) * np.cos(half))
    return np.array([np.cos(dec) * np.sin(half), np.sin(dec) + 0 * half]) / scale


def _regions(axes: Axes, x: Array, y: Array, density: Array, sky: SkyDensity) -> None:
    outer, inner = sky.threshold(0.9), sky.threshold(0.5) * (1 + 1e-9)
    levels = np.log([outer, inner, 2 * max(inner, np.nanmax(density))])
    axes.contourf(x, y, np.log(density), levels, colors=[LIGHT, DARK])


def sky_map(source: SourceResult, truth: Truth | None = None) -> Figure:
    """The 50% and 90% regions on the whole sky, with a letter at each mode."""
    sky, figure = source.sky, Figure(figsize=(HALF, 3.4), dpi=130)
    axes = figure.add_axes((0.07, 0.14, 0.91, 0.78), xlim=(-1.01, 1.01), ylim=(-1.01, 1.01))
    axes.set_axis_off()
    ra, dec = np.meshgrid(np.linspace(0, 2 * np.pi, 300), np.linspace(-np.pi / 2, np.pi / 2, 150))
    x, y = _hammer(ra, dec)
    _regions(axes, x, y, sky.density(ra, dec), sky)
    meridians = [_hammer(np.radians(angle), dec[:, 0]).T for angle in range(0, 361, 45)]
    parallels = [_hammer(ra[0], np.radians(angle)).T for angle in range(-60, 61, 30)]
    colours = ["k", *["0.75"] * 7, "k", *["0.75"] * 5]
    axes.add_collection(LineCollection(meridians + parallels, colors=colours, linewidths=0.5))
    for angle in range(-60, 61, 30):
        x, y = 1.03 * _hammer(2 * np.pi, np.radians(angle))
        axes.text(x, y, f"{angle}°".replace("-", "−"), ha="right", va="center", fontsize=8)
    for angle in range(45, 360, 45):
        axes.text(_hammer(np.radians(angle), 0.0)[0], 0.02, f"{angle}°", fontsize=8, color="0.35")
    for mode in ranked_modes(source):
        if mode["weight"] >= _LEAST_WEIGHT:
            x, y = _hammer(mode["ra"], mode["dec"])
            axes.plot(x, y, "o", markersize=13, mfc="none", color="k", mew=0.7)
            axes.text(x + 0.04, y + 0.06, mode["letter"], weight="bold")
    areas = ((DARK, 0.5), (LIGHT, 0.9))
    keys: list[Any] = [Patch(color=c, label=f"{p:.0%}: {area_text(sky.area(p))}") for c, p in areas]
    if truth:
        keys += axes.plot(*_hammer(truth["ra"], truth["dec"]), ls="", label="truth", **_STAR)
    figure.legend(handles=keys, loc="lower center", ncols=3, frameon=False, fontsize=9)
    figure.text(0.525, 0.95, "right ascension and declination (ICRS)", ha="center", fontsize=9)
    return figure


def area_text(square_degrees: float) -> str:
    value, unit = (
        (square_degrees, "deg²") if square_degrees >= 0.1 else (3600 * square_degrees, "arcmin²")
    )
    return f"{float(f'{value:.3g}'):,g} {unit}" if value > 1e-4 else "fixed"


def _zoom(axes: Axes, source: SourceResult, mode: dict[str, Any], truth: Truth | None) -> None:
    """On the plane that touches the sphere at the mode."""
    ra, dec, samples = mode["ra"], mode["dec"], source.posterior_samples[:5000]
    basis = unit_vectors([ra + np.pi / 2, ra, ra], [0, dec + np.pi / 2, dec])  # east, north, out
    points = unit_vectors(*to_icrs(samples["ecliptic_longitude"], samples["ecliptic_latitude"]))
    others = ranked_modes(source)
    centres = unit_vectors(*([other[key] for other in others] for key in ("ra", "dec")))
    own = points[np.argmax(points @ centres.T, axis=1) == others.index(mode)] @ basis.T
    reach = np.quantile(np.append(np.abs(own[:, :2]).max(axis=1), 0), 0.95)
    side = float(np.clip(1.4 * reach, 1e-6, _WIDEST_ZOOM)) * np.linspace(-1, 1, 140)
    east, north = np.meshgrid(side, side)
    x, y, z = np.tensordot(basis.T, np.array([east, north, np.ones_like(east)]), 1)
    density = source.sky.density(np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)))
    unit, scale = ("deg", np.degrees(1)) if side[-1] > 0.02 else ("arcmin", np.degrees(60))
    _regions(axes, scale * east, scale * north, density, source.sky)
    axes.set(xlim=scale * side[[-1, 0]], ylim=scale * side[[0, -1]], aspect="equal")
    axes.set(xlabel=f"east [{unit}]", ylabel=f"north [{unit}]")
    axes.locator_params(nbins=4)
    digits = int(np.clip(1 - np.log10(np.degrees(side[-1]) / 10), 1, 5))
    place = ", ".join(f"{np.degrees(angle):.{digits}f}°" for angle in (ra, dec))
    axes.set_title(f"{mode['letter']}: from {place}".replace("-", "−"), fontsize=9, y=1)
    if truth and (at := basis @ unit_vectors(truth["ra"], truth["dec"])[0])[2] > 0:
        axes.plot(*(scale * at[:2] / at[2]), **_STAR)


def sky_zoom(source: SourceResult, truth: Truth | None = None) -> Figure:
    """The same regions close up, about the two heaviest modes."""
    _ = source.posterior_samples
    modes = [mode for mode in ranked_modes(source) if mode["weight"] >= _LEAST_WEIGHT][:2]
    figure, grid = panels(HALF, 3.4, 1, len(modes), squeeze=False, gridspec_kw={"wspace": 0.42})
    for axes, mode in zip(grid[0], modes, strict=True):
        _zoom(axes, source, mode, truth)
    return figure


def sky_modes(source: SourceResult) -> Figure:
    """The weight of each of the eight modes."""
    _ = source.posterior_samples
    letters = {(m["reflection"], m["quarter_turns"]): m["letter"] for m in ranked_modes(source)}
    figure, axes = panels(HALF, 2.6)
    figure.subplots_adjust(top=0.97)
    for reflection, colour, label in ((1, DARK, "best fit's side"), (-1, LIGHT, "mirrored")):
        modes = [mode for mode in source.sky_modes if mode["reflection"] == reflection]
        places = [mode["quarter_turns"] - 0.2 * reflection for mode in modes]
        bars = axes.bar(places, [mode["weight"] for mode in modes], 0.38, color=colour, label=label)
        axes.bar_label(bars, [letters.get((reflection, m["quarter_turns"]), "") for m in modes])
    axes.set(xticks=range(4), xlabel="quarter turns about LISA's axis", ylabel="weight")
    axes.margins(y=0.3)
    axes.legend(frameon=False, fontsize=9, ncols=2, loc="upper right")
    return figure
