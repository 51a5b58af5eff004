"""The files of an output folder. docs/formats.md describes them."""

import json
import re
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..arrays import structured
from ..data.correction import Correction, Lines
from ..data.covariance import Weighting
from ..data.record import TdiRecord
from ..errors import InputError
from ..files import is_scratch, staging
from ..likelihood.recipe import Recipe
from ..physics.detector import CHANNELS, Detector
from ..physics.noise import Noise
from ..physics.orbits import ORBITS, Orbit, TabulatedOrbit
from ..physics.parameters import Source
from ..physics.waveforms import waveform_named
from .derived import COSMOLOGY, DERIVED_UNITS
from .records import FORMAT_VERSION, Overview, Results, SourceResult

CATALOGUE, OVERVIEW, UNFINISHED = "catalogue.json", "overview.h5", ".unfinished"
POSTERIOR, LIKELIHOOD = "posterior.h5", "likelihood.h5"
REPORT, SPECTROGRAM, CORNER, SKY_MAP = "report.html", "spectrogram.png", "corner.png", "skymap.fits"
# The file that each kind of export writes for the whole run, and for each source
EXPORTS = {
    "bilby": (None, "bilby_result.hdf5"),
    "arviz": (None, "arviz.nc"),
    "csv": ("catalogue.csv", "posterior.csv"),
    "ldc": ("ldc_catalogue.h5", None),
    "residual": ("residual.h5", None),
}
_IN_CATALOGUE = [f.name for f in fields(SourceResult) if f.repr and f.name != "prior"]
_OF_THE_RUN = [f.name for f in fields(Results) if f.repr]


def require_writable(folder: Path, overwrite: bool) -> None:
    """Fail now, not after the work is done."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder for the results.")
    others = [p for p in folder.glob("*") if p.name != UNFINISHED and not is_scratch(p)]
    if others and not overwrite:
        raise InputError(f"{folder} already exists. Choose another folder, or pass --overwrite.")
    with staging(next(p for p in (folder, *folder.absolute().parents) if p.exists()), CATALOGUE):
        pass


def _earlier_files(folder: Path) -> list[str]:
    """All that may have been made from earlier results, and would be taken for the new ones'."""
    whole = [OVERVIEW, REPORT, SPECTROGRAM, *(names[0] for names in EXPORTS.values())]
    each = [POSTERIOR, LIKELIHOOD, CORNER, SKY_MAP, *(names[1] for names in EXPORTS.values())]
    sources = [path.name for path in folder.glob("*") if re.fullmatch(r"source_\d+", path.name)]
    return [*filter(None, whole), *(f"{s}/{name}" for s in sources for name in each if name)]


def save_results(
    results: Results, folder: Path, plots: bool, overview: Overview | None = None
) -> None:
    """The report comes after the results are in place, so that nothing in it can lose them."""
    with staging(folder, CATALOGUE, _earlier_files(folder)) as new:
        entries = []
        for source in results.sources:
            entries.append({name: getattr(source, name) for name in _IN_CATALOGUE})
            if source.samples is None:
                continue
            entries[-1]["posterior"] = f"{source.id}/{POSTERIOR}"
            (new / source.id).mkdir()
            _write_posterior(new / source.id / POSTERIOR, source)
            _write_recipe(new / source.id / LIKELIHOOD, source.recipe)
        catalogue = {"format_version": FORMAT_VERSION}
        catalogue |= {name: getattr(results, name) for name in _OF_THE_RUN}
        (new / CATALOGUE).write_text(json.dumps(catalogue | {"sources": entries}, indent=1) + "\n")
    if overview:
        save_overview(results, folder, overview)
    if plots:
        from .report import write_report  # late: matplotlib is slow to load

        write_report(results, folder)


def save_overview(results: Results, folder: Path, overview: Overview) -> None:
    results.attach(overview)
    with staging(folder, OVERVIEW) as new, h5py.File(new / OVERVIEW, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for part, arrays in overview.items():
            file.create_group(part).update(arrays)


def _read_overview(path: Path) -> Overview:
    if not path.exists():
        return {}
    with h5py.File(path) as file:
        _require_known(file.attrs["format_version"], path)
        return {part: {n: item[()] for n, item in group.items()} for part, group in file.items()}


def load_results(folder: str | Path) -> Results:
    """The results that a run wrote to this folder."""
    folder = Path(folder).absolute()
    try:
        catalogue = json.loads((folder / CATALOGUE).read_bytes())
        _require_known(catalogue.pop("format_version"), folder)
        sources = [_read_source(folder, entry) for entry in catalogue.pop("sources")]
        results = Results(sources, **catalogue)
        results.attach(_read_overview(folder / OVERVIEW))
        return results
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder} does not hold whole results: {error}. Check the path."
        ) from error


def _require_known(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, from a later lisamesh. Upgrade to read it.")


def _read_source(folder: Path, entry: dict[str, Any]) -> SourceResult:
    source = SourceResult(**{name: entry[name] for name in _IN_CATALOGUE})
    if "posterior" in entry:
        path = folder / entry["posterior"]
        with h5py.File(path) as file:
            _require_known(file.attrs["format_version"], path)
            table = file["posterior_samples"][()]
            own = [name for name in table.dtype.names if name not in DERIVED_UNITS]
            source.samples = structured({name: table[name] for name in own})
            source.prior = json.loads(file["prior"][()])
        source.load_recipe = partial(_read_recipe, path.with_name(LIKELIHOOD))
    return source


def _write_posterior(path: Path, source: SourceResult) -> None:
    weighting, waveform = source.recipe.weighting, waveform_named(source.recipe.waveform)
    best = Source.of(source.best_fit)
    lines = weighting.correction.lines
    fine = lines.frequencies[
        (lines.frequencies > weighting.low) & (lines.frequencies < weighting.high)
    ]
    frequencies = np.union1d(np.geomspace(weighting.low, weighting.high, 2000), fine)
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file["posterior_samples"] = source.table()
        file["posterior_samples"].attrs["cosmology"] = COSMOLOGY
        file["prior"] = json.dumps(source.prior)
        file["log_evidence"], file["log_evidence_error"] = (
            source.log_evidence,
            source.log_evidence_error,
        )
        file["reference_frequency"] = waveform.reference_frequency(best.intrinsic)
        spectra = dict(
            zip(CHANNELS, weighting.spectra(frequencies) * lines(frequencies), strict=True)
        )
        file["noise_spectrum"] = structured({"frequency": frequencies} | spectra)


def _write_recipe(path: Path, recipe: Recipe) -> None:
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file["channels"] = recipe.stretch.channels
        file["start"], file["step"] = recipe.stretch.start, recipe.stretch.step
        detector = recipe.weighting.detector
        weighting = asdict(recipe.weighting) | {"detector": detector.describe()}
        if isinstance(orbit := detector.orbit, TabulatedOrbit):
            file["orbit_times"], file["orbit_positions"] = orbit.times, orbit.table
        correction = weighting.pop("correction")
        file["weighting"] = json.dumps(weighting)
        file["noise_frequencies"], file["noise_factors"] = (
            correction["frequencies"],
            correction["factors"],
        )
        file["line_spacing"], file["line_factors"] = correction["lines"].values()
        for field in fields(recipe)[2:]:
            file[field.name] = getattr(recipe, field.name)


def _read_recipe(path: Path) -> Recipe:
    try:
        with h5py.File(path) as file:
            _require_known(file.attrs["format_version"], path)
            return _recipe_from({name: item[()] for name, item in file.items()})
    except (OSError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged. Restore it, or run again.") from error


def _recipe_from(stored: dict[str, Any]) -> Recipe:
    band = json.loads(stored.pop("weighting"))
    noise, instrument = Noise(**band.pop("noise")), band.pop("detector")
    orbit: Orbit
    if kind := ORBITS.get(instrument["orbit"].pop("name")):
        orbit = kind(**instrument["orbit"])
    else:
        orbit = TabulatedOrbit.through(stored.pop("orbit_times"), stored.pop("orbit_positions"))
    detector = Detector(orbit, instrument["tdi_generation"])
    channels, start, step = (stored.pop(name) for name in ("channels", "start", "step"))
    lines = Lines(float(stored.pop("line_spacing")), stored.pop("line_factors"))
    band["correction"] = Correction(
        stored.pop("noise_frequencies"), stored.pop("noise_factors"), lines
    )
    stretch = TdiRecord(channels, start, step, detector, noise)
    stored |= {name: stored[name].decode() for name in ("waveform", "banded")}
    return Recipe(stretch, Weighting(noise, detector, **band), **stored)
