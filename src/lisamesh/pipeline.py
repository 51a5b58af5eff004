"""The public functions."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from .analysis import Analysis
from .data.noise_table import read_table
from .data.reading import Data, paths_of, read_record
from .data.record import TdiRecord
from .data.sangria import write_sangria
from .data.simulation import simulate_record
from .errors import InputError
from .examples import example_settings, simulate_example
from .progress import progress_bars
from .results.checkpoint import Checkpoint
from .results.overview import overview_of
from .results.records import Results
from .results.storage import require_writable, save_results
from .settings import NO_SPINS, Settings, SimulationSettings, StartingPoints
from .signals import optimal_snrs
from .threads import managed_threads
from .times import Time

Config = str | Path | Mapping[str, Any]
Starts = Sequence[Mapping[str, float]]


def run(
    data: Data | None = None,
    output: str | Path | None = None,
    *,
    since: Time | None = None,
    until: Time | None = None,
    example: str | None = None,
    zero_noise: bool = False,
    config: Config | None = None,
    seed: int | None = None,
    samples: int | None = None,
    no_spins: bool = False,
    waveform: str | None = None,
    likelihood: str | None = None,
    sampler: str | None = None,
    overwrite: bool = False,
    report: bool = True,
    progress: bool = False,
    start: Config | Starts | None = None,
) -> Results:
    """Find the mergers in a file, or in a built-in example, and give each a checked posterior.

    `data` is a file, a list of Mojito files to sum, or arrays. `since` and `until` select a span.
    `config` is a TOML file or a dictionary; the other arguments win over it. The results are also
    written to the folder `output`, if one is given, with plots unless `report` is false.
    With `start`, this is `infer`.
    """
    options = {"seed": seed, "samples": samples, "waveform": waveform, "likelihood": likelihood}
    settings = settings_with(config, options | {"sampler": sampler}, no_spins)
    if settings.sampler == "dynesty" and not all(map(find_spec, ("dynesty", "greenlet"))):
        raise InputError("--sampler dynesty needs more packages. Install lisamesh[dynesty].")
    starts = None if start is None else _starting_points(start)
    job = _Job(data, since, until, example, zero_noise, output, overwrite, report, progress)
    return job.carry_out(settings, starts, posteriors=True)


def search(
    data: Data | None = None,
    output: str | Path | None = None,
    *,
    since: Time | None = None,
    until: Time | None = None,
    example: str | None = None,
    zero_noise: bool = False,
    config: Config | None = None,
    seed: int | None = None,
    waveform: str | None = None,
    overwrite: bool = False,
    report: bool = True,
    progress: bool = False,
) -> Results:
    """As `run`, without the posteriors: every merger, with its best fit and its significance."""
    settings = settings_with(config, {"seed": seed, "waveform": waveform}, False)
    job = _Job(data, since, until, example, zero_noise, output, overwrite, report, progress)
    return job.carry_out(settings, None, posteriors=False)


class _Job(NamedTuple):
    data: Data | None
    since: Time | None
    until: Time | None
    example: str | None
    zero_noise: bool
    output: str | Path | None
    overwrite: bool
    report: bool
    progress: bool

    def _record(self, settings: Settings) -> tuple[TdiRecord, dict[str, Any]]:
        if self.data is None:
            record = simulate_example(str(self.example), self.zero_noise, settings).record
            return record, {"example": self.example, "zero_noise": self.zero_noise}
        record = read_record(self.data, settings.detector, self.since, self.until)
        names = " + ".join(map(str, paths_of(self.data)))
        return record, {"format": record.format} | ({"file": names} if names else {})

    def carry_out(self, settings: Settings, starts: Starts | None, posteriors: bool) -> Results:
        if (self.data is None) == (self.example is None):
            raise InputError("Give either a data file or --example binary1, but not both.")
        if self.zero_noise and self.example is None:
            raise InputError("--zero-noise applies only to --example. Leave it out.")
        if self.example is not None and (self.since, self.until) != (None, None):
            raise InputError("--from and --until apply only to a data file. Leave them out.")
        folder = None if self.output is None else Path(self.output)
        if folder:
            require_writable(folder, self.overwrite)
        with managed_threads(), progress_bars(self.progress) as show:
            record, origin = self._record(settings)
            settings = settings.over(record.defaults)
            analysis = Analysis(record, settings, show)
            table = settings.noise.table and read_table(settings.noise.table).tolist()
            choices = settings, starts, posteriors, table
            checkpoint = Checkpoint(folder, record, choices, self.overwrite) if folder else None
            if not (findings := checkpoint.findings() if checkpoint else None):
                findings = analysis.search(starts)
                if checkpoint and posteriors and findings.peaks:
                    checkpoint.begin(findings)
            results = analysis.measure(findings, checkpoint) if posteriors else findings.results
            results.data |= origin
            if folder and checkpoint:
                show("Writing", 0.0)
                picture = overview_of(record, settings, results) if self.report else None
                require_writable(folder, self.overwrite)  # another run may have finished meanwhile
                save_results(results, folder, self.report, picture)
                checkpoint.remove()
        return results


def infer(
    data: Data | None = None,
    output: str | Path | None = None,
    *,
    start: Config | Starts | None = None,
    **options: Any,
) -> Results:
    """As `run`, without the search: fit only the sources in `start`.

    `start` is a TOML file with [[sources]], a dictionary of one source's parameters, or a list of
    those. Each needs its masses and its time. An example starts from its own parameters.
    """
    if start is None and not options.get("example"):
        raise InputError("infer needs starting parameters. Give --start, or use `lisamesh run`.")
    return run(
        data,
        output,
        start=example_settings(options["example"]) if start is None else start,
        **options,
    )


def simulate(settings: Config, output: str | Path, *, overwrite: bool = False) -> list[float]:
    """Write simulated data in the Sangria layout, and return each source's optimal SNR."""
    chosen, path = SimulationSettings.load(settings), Path(output)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file, such as data.h5.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")
    with managed_threads():
        record, signal, sources = simulate_record(chosen)
        snrs = optimal_snrs(record, sources, chosen.waveform) if sources else []
        write_sangria(path, record, signal, sources)
    return snrs


def settings_with(config: Config | None, options: dict[str, Any], no_spins: bool) -> Settings:
    settings = Settings.load(config)
    changes = {name: value for name, value in options.items() if value is not None}
    if no_spins:
        changes["priors"] = settings.priors | NO_SPINS
    return Settings.load(settings.model_dump(exclude_unset=True) | changes)


def _starting_points(start: Config | Starts) -> list[dict[str, float]]:
    given = start if isinstance(start, str | Path | Mapping) else {"sources": start}
    if not (sources := StartingPoints.load(given).sources):
        raise InputError("The starting parameters name no source. Add a [[sources]] table.")
    return sources
