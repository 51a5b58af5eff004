"""Results in other tools' formats. None of those tools is needed to write them."""

import csv
import json
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..arrays import Array, structured
from ..data.sangria import challenge_fields
from ..physics.parameters import Source
from .derived import redshift, with_derived
from .intervals import ALL_UNITS, interval_of
from .records import FORMAT_VERSION, Results, SourceResult

_BILBY_NAMES = {"chi_1": "spin_1z", "chi_2": "spin_2z", "theta_jn": "iota"}
_BILBY_SHAPES: dict[str, tuple[str, dict[str, str]]] = {
    "uniform": ("Uniform", {}),
    "sine": ("Sine", {}),
    "cosine": ("Cosine", {}),
    "power_law": ("PowerLaw", {"alpha": "exponent"}),
    "normal": ("TruncatedGaussian", {"mu": "mean", "sigma": "sigma"}),
}
_IN_COMPONENTS = {"chirp_mass": "ChirpMass", "mass_ratio": "MassRatio"}
_CHALLENGE_UNITS = {
    "Mass": "Msun",
    "CoalescenceTime": "s",
    "Distance": "Mpc",
    "Spin": "1",
    "Redshift": "1",
}


def _provenance(source: SourceResult, cosmology: Any) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "lisamesh_version": version("lisamesh"),
        "waveform": source.waveform,
        "cosmology": str(cosmology),
        "effective_samples": source.checks["effective_samples"],
        "warnings": " ".join(source.warnings),
    }


def _bilby_priors(source: SourceResult, settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Two masses carry the density, and the other two are constraints."""
    parts, priors = source.prior, {}
    fixed = {name for name, part in parts.items() if part["minimum"] == part["maximum"]}
    shaped = {name for name, setting in settings.items() if setting.get("distribution")}
    unused = ("mass_1", "mass_2") if (shaped | fixed) & _IN_COMPONENTS.keys() else _IN_COMPONENTS
    for name, part in parts.items():
        module, (kind, renamed) = "core", _BILBY_SHAPES[part["shape"]]
        arguments = {"minimum": part["minimum"], "maximum": part["maximum"]}
        if name in fixed:
            kind, arguments = "DeltaFunction", {"peak": part["minimum"]}
        elif name in unused:
            kind = "Constraint"
        elif name in _IN_COMPONENTS and name not in shaped:
            module, kind = "gw", f"UniformInComponents{_IN_COMPONENTS[name]}"
        else:
            arguments |= {theirs: part[ours] for theirs, ours in renamed.items()}
        priors[name] = {
            **{"__prior__": True, "__module__": f"bilby.{module}.prior", "__name__": kind},
            "kwargs": arguments | {"name": name, "latex_label": name.replace("_", " ")},
        }
    return priors


def write_bilby(path: Path, source: SourceResult, results: Results, cosmology: Any) -> None:
    """The layout of bilby's Result.save_to_file(extension="hdf5")."""
    columns = with_derived(source.posterior_samples, cosmology)
    columns |= {theirs: columns[ours] for theirs, ours in _BILBY_NAMES.items()}
    priors = _bilby_priors(source, results.settings["priors"])
    roles = {"DeltaFunction": "fixed", "Constraint": "constraint"}
    with h5py.File(path, "w") as file:
        file.create_group("posterior").update(columns)
        file.create_group("meta_data/lisamesh").update(_provenance(source, cosmology))
        file.create_group("sampler_kwargs")
        for role in ("search", *roles.values()):
            names = [n for n, p in priors.items() if roles.get(p["__name__"], "search") == role]
            file[f"{role}_parameter_keys"] = np.array(names, "S")
        # This kind of dictionary knows how to apply constraints on the masses.
        file["priors"] = json.dumps(
            priors | {"__module__": "bilby.gw.prior", "__name__": "BBHPriorDict"}
        )
        file["label"], file["sampler"], file["use_ratio"] = source.id, "lisamesh", True
        file["log_evidence"] = file["log_bayes_factor"] = source.log_evidence
        file["log_evidence_err"], file["log_noise_evidence"] = source.log_evidence_error, 0.0


def write_arviz(path: Path, source: SourceResult, results: Results, cosmology: Any) -> None:
    """InferenceData in netCDF-4, which is HDF5 with dimension scales, as one chain."""
    columns = with_derived(source.posterior_samples, cosmology)
    terms = {name: columns.pop(name) for name in ("log_prior", "log_likelihood")}
    statistics = {"lp": sum(terms.values()), "total_log_likelihood": terms["log_likelihood"]}
    with h5py.File(path, "w") as file:
        for name, variables in {"posterior": columns, "sample_stats": statistics}.items():
            group = file.create_group(name, track_order=True)
            group.attrs.update(_provenance(source, cosmology), log_evidence=source.log_evidence)
            for dimension, size in {"chain": 1, "draw": len(source.posterior_samples)}.items():
                group.create_dataset(dimension, data=np.arange(size)).make_scale(dimension)
            for variable, values in variables.items():
                dataset = group.create_dataset(variable, data=values[None])
                dataset.attrs["units"] = ALL_UNITS.get(variable) or "1"
                for axis, dimension in zip(dataset.dims, ("chain", "draw"), strict=True):
                    axis.attach_scale(group[dimension])


def _write_rows(path: Path, names: list[str], rows: Any) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow([*names, "format_version"])
        writer.writerows([*row, FORMAT_VERSION] for row in rows)


def write_samples_csv(path: Path, source: SourceResult, results: Results, cosmology: Any) -> None:
    table = source.table(cosmology)
    _write_rows(path, list(table.dtype.names or ()), table.tolist())


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def write_catalogue_csv(path: Path, results: Results, cosmology: Any) -> None:
    """Medians and 90% intervals, or the best fit alone where there is no posterior."""
    own = ["id", "snr", "false_alarm_rate", "waveform", "log_evidence", "log_evidence_error"]
    names = [*own, "sky_area_50", "sky_area_90"]
    names += [name + end for name in ALL_UNITS for end in ("", "_05", "_95")]
    origin, rows = results.data.get("file") or results.data.get("example"), []
    for source in results.sources:
        row = [getattr(source, name) for name in own]
        if source.samples is None:
            fit = with_derived(source.best_fit, cosmology)
            row += [None, None, *(v for n in ALL_UNITS for v in (float(fit[n]), None, None))]
        else:
            table = source.table(cosmology)
            row += [source.sky.area(level) for level in (0.5, 0.9)]
            row += [value for name in ALL_UNITS for value in interval_of(table[name], name)[:3]]
        rows.append(map(_inert, [*row, " ".join(source.warnings), str(cosmology), str(origin)]))
    _write_rows(path, [*names, "warnings", "cosmology", "data"], rows)


def write_challenge(path: Path, results: Results, cosmology: Any) -> None:
    """The best fits where a Sangria file has its catalogue, and each posterior in those fields."""

    def write(name: str, sources: Source) -> None:
        fields = challenge_fields(sources) | {"Redshift": redshift(sources[4], cosmology)}
        file[name] = structured(fields)[:, None]
        for field in fields:
            file[name].attrs[field] = _CHALLENGE_UNITS.get(field.rstrip("12"), "rad")

    fits: Array = np.array([Source.of(source.best_fit) for source in results.sources])
    with h5py.File(path, "w") as file:
        file.attrs.update(format_version=FORMAT_VERSION, cosmology=str(cosmology))
        file.attrs["Approximant"] = results.data["waveform"]
        write("sky/mbhb/cat", Source(*fits.reshape(-1, len(Source._fields)).T))
        for source in results.sources:
            if source.samples is not None:
                write(f"posteriors/{source.id}", Source.of(source.samples))


RUN_WRITERS: dict[str, Callable[..., None]] = {"csv": write_catalogue_csv, "ldc": write_challenge}
SOURCE_WRITERS = {"bilby": write_bilby, "arviz": write_arviz, "csv": write_samples_csv}
