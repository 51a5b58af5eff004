"""The public functions that make a report or an export from finished results."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .data.glitches import without_glitches
from .data.reading import Data, paths_of, read_record
from .data.record import TdiRecord
from .data.sangria import write_sangria
from .errors import InputError
from .examples import simulate_example
from .files import staging
from .physics.parameters import Source
from .physics.waveforms import waveform_named
from .results.derived import COSMOLOGY
from .results.exports import RUN_WRITERS, SOURCE_WRITERS
from .results.overview import overview_of
from .results.records import Results
from .results.storage import EXPORTS, REPORT, load_results, save_overview
from .results.truth import read_truths
from .settings import Settings
from .threads import managed_threads


def _record_of(results: Results, data: Data | None) -> TdiRecord:
    """The data that the run analysed, from where it found them unless `data` says otherwise."""
    settings, known = Settings.load(results.settings), results.data
    if data is None and "example" in known:
        return simulate_example(known["example"], known["zero_noise"], settings).record
    data = data or str(known.get("file", "")).split(" + ")
    if not all(path.is_file() for path in paths_of(data)):
        raise InputError(
            f"This needs the run's data, {known.get('file', 'arrays')}. Give them with --data."
        )
    first, last = known["start"] + np.array([0, known["duration"]]) + known["step"] / 2
    margin = 50 * known["step"]  # decimation trims the ends
    record = read_record(data, settings.detector, first - margin, last + margin).between(
        first, last
    )
    spans = (record.start, record.end - record.start), (known["start"], known["duration"])
    if not np.allclose(*spans, rtol=0, atol=record.step / 2):
        raise InputError(
            f"The file does not cover the run's span, from {known['start']:.10g} s "
            f"for {known['duration']:.10g} s. Give the file that was analysed with --data."
        )
    return record


def report(folder: str | Path, *, truth: Any = None, data: Data | None = None) -> Path:
    """Make the report and the sky maps of the run in this folder again, and return the page's path.

    `truth` is a training file, a simulation's settings, or the name of the run's example. The data
    are read only if the run made no report; `data` says where they are, if they have moved.
    """
    from .results.report import write_report  # late: an export has no use for matplotlib

    folder = Path(folder)
    results = load_results(folder)
    truths = None if truth is None else read_truths(truth, results)
    with managed_threads():
        if not results.overview:
            overview = overview_of(
                _record_of(results, data), Settings.load(results.settings), results
            )
            save_overview(results, folder, overview)
        write_report(results, folder, truths)
    return folder / REPORT


def _write_residual(path: Path, results: Results, data: Data | None) -> None:
    record = without_glitches(_record_of(results, data), results.glitches)
    signal = np.zeros_like(record.channels)
    for source in results.sources:
        signal += record.signal_of(Source.of(source.best_fit), waveform_named(str(source.waveform)))
    # No catalogue: under `sky/` it would be taken for the truth of what is left.
    write_sangria(path, replace(record, channels=record.channels - signal), signal, [])


def export(
    results: str | Path | Results,
    to: str,
    output: str | Path | None = None,
    *,
    cosmology: Any = COSMOLOGY,
    data: Data | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a run's results as "bilby", "arviz", "csv" or "ldc", or the "residual" of its data.

    `results` is the run's folder, where the files then go, or what it returned, with a folder for
    `output`. Returns their paths.
    """
    if (to := to.lower()) not in EXPORTS:
        raise InputError(f"There is no export {to!r}. Use {', '.join(EXPORTS)}.")
    if not isinstance(results, Results):
        output, results = output or results, load_results(results)
    if output is None:
        raise InputError("These results have no folder of their own. Give one as `output`.")
    folder, (whole, each) = Path(output), EXPORTS[to]
    sources = {f"{s.id}/{each}": s for s in results.sources if each and s.samples is not None}
    if not (names := [*filter(None, [whole]), *sources]):
        raise InputError("No source has a posterior. Use `lisamesh run`, or export --to csv.")
    if not overwrite and (taken := [name for name in names if (folder / name).exists()]):
        raise InputError(f"{folder / taken[0]} already exists. Move it, or pass --overwrite.")
    with managed_threads(), staging(folder, names[0]) as new:
        if to == "residual":
            _write_residual(new / names[0], results, data)
        elif whole:
            RUN_WRITERS[to](new / whole, results, cosmology)
        for name, source in sources.items():
            (new / source.id).mkdir()
            SOURCE_WRITERS[to](new / name, source, results, cosmology)
    return [folder / name for name in names]
