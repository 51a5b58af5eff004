"""Settings of a run and of a simulation, as read from TOML."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from .errors import InputError
from .physics.constants import DAY
from .physics.frames import COLUMNS
from .physics.noise import NOISE_MODELS
from .physics.waveforms import waveform_named

LIKELIHOODS = ("meshfree", "sparse", "exact", "banded")
MOST_SAMPLES_IN_TIME = 70_000_000  # over ten years at 5 s


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _known_keys(table: Any, known: Any) -> Any:
    if not isinstance(table, Mapping):
        return table
    lowered = {_lower(key): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise ValueError("a key is given twice, in different letter case. Remove one")
    for key in lowered:
        if key not in known:
            nearest = difflib.get_close_matches(str(key), known, 1, 0.5)
            way_out = f"Did you mean {nearest[0]!r}?" if nearest else f"Use {', '.join(known)}."
            raise ValueError(f"there is no setting {key!r}. {way_out}")
    return lowered


_ANY_CASE = BeforeValidator(_lower)
_BY_COLUMN = BeforeValidator(lambda table: _known_keys(table, COLUMNS))
_ONE_OR_MORE = BeforeValidator(lambda tables: [tables] if isinstance(tables, Mapping) else tables)
NameOrPath = Annotated[str | None, BeforeValidator(lambda p: str(p) if isinstance(p, Path) else p)]
Number = Annotated[float, Field(strict=True)]
Positive = Annotated[Number, Field(gt=0)]
WaveformName = Annotated[str, AfterValidator(lambda name: waveform_named(name).name)]
Parameters = Annotated[dict[str, Number], _BY_COLUMN]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        return _known_keys(table, list(cls.model_fields))

    @classmethod
    def load(cls, source: "str | Path | Mapping[str, Any] | Self | None") -> Self:
        """From a TOML file, a dictionary of the same shape, or nothing."""
        if isinstance(source, str | Path):
            try:
                table: Any = tomllib.loads(Path(source).read_text("utf-8-sig"))
            except OSError as error:
                raise InputError(
                    f"Cannot read {source}: {error.strerror}. Check the path."
                ) from None
            except ValueError as error:
                raise InputError(f"{source} is not TOML in UTF-8: {error}.") from None
        else:
            table = source or {}
        try:
            return cls.model_validate(table)
        except ValidationError as errors:
            first = errors.errors()[0]
            place = ".".join(str(part) for part in first["loc"]) or "the settings"
            reason = first["msg"].removeprefix("Value error, ")
            if first["type"] not in ("value_error", "missing"):
                reason += f", not {first['input']!r}"
            raise InputError(f"In {place}: {reason}{'' if reason[-1] in '.?' else '.'}") from None


class PriorSetting(Table):
    """A number alone fixes the parameter, and a pair of numbers bounds it."""

    distribution: Annotated[
        Literal["uniform", "log_uniform", "power_law", "normal", "sine", "cosine"] | None, _ANY_CASE
    ] = None
    minimum: Number | None = None
    maximum: Number | None = None
    value: Number | None = None
    exponent: Number | None = None
    mean: Number | None = None
    sigma: Positive | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if isinstance(given, list | tuple):
            if len(given) != 2:
                raise ValueError("a range is [minimum, maximum]")
            return {"minimum": given[0], "maximum": given[1]}
        return given if isinstance(given, Mapping | PriorSetting) else {"value": given}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = set(self.model_dump(exclude_none=True))
        needs = {"power_law": {"exponent"}, "normal": {"mean", "sigma"}}
        if "value" in given and len(given) > 1:
            raise ValueError("a fixed value cannot also have a range or a distribution")
        if given & {"exponent", "mean", "sigma"} != needs.get(self.distribution or "", set()):
            raise ValueError("'power_law' alone takes exponent, and 'normal' alone mean and sigma")
        return self


NO_SPINS = dict.fromkeys(("spin_1z", "spin_2z"), PriorSetting(value=0))


class NoiseSettings(Table):
    model: Annotated[Literal[tuple(NOISE_MODELS)] | None, _ANY_CASE] = None  # type: ignore[valid-type]
    test_mass: Annotated[Number, Field(ge=1e-18, le=1e-11)] | None = None
    optical: Annotated[Number, Field(ge=1e-14, le=1e-8)] | None = None
    confusion: bool | None = None
    confusion_years: Annotated[Number, Field(ge=0.25, le=10)] | None = None
    table: NameOrPath = None
    check: bool = True

    @property
    def is_measured(self) -> bool:
        """Whether nothing describes the noise, so that it must come from the data."""
        return not self.model_dump(exclude_none=True, exclude={"check"})

    @model_validator(mode="after")
    def _one_description(self) -> Self:
        if self.table and len(self.model_dump(exclude_none=True, exclude={"check"})) > 1:
            raise ValueError("a table takes the place of the model and its levels. Keep one")
        return self


class DetectorSettings(Table):
    tdi_generation: Annotated[
        Literal[1, 2] | None, BeforeValidator(lambda g: 1 if g == 1.5 else g)
    ] = None
    orbit: NameOrPath = None
    arm_length: Annotated[Number, Field(ge=1e8, le=1e10)] | None = None
    initial_position: Number | None = None
    initial_rotation: Number | None = None


class BandSettings(Table):
    minimum: Annotated[Number, Field(ge=1e-5, le=0.05)] = 1e-4
    maximum: Annotated[Number, Field(ge=1e-4, le=0.1)] = 0.1


class SearchSettings(Table):
    minimum_mass: Annotated[Number, Field(ge=2e4, le=1e9)] = 1e5
    maximum_mass: Annotated[Number, Field(ge=2e4, le=1e9)] = 1e8
    false_alarm_rate: Annotated[Number, Field(gt=0, le=1)] = 0.01  # per year
    days_after_end: Annotated[Number, Field(ge=30, le=365)] = 30.0
    method: Annotated[Literal["default", "published"], _ANY_CASE] = "default"
    chains: Annotated[int, Field(ge=1, le=256)] = 8  # these two are the published method's
    steps: Annotated[int, Field(ge=10, le=100_000)] = 3500

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.minimum_mass > self.maximum_mass:
            raise ValueError("minimum_mass is above maximum_mass. Swap them")
        return self


class BandedSettings(Table):
    bands: Annotated[int, Field(ge=10, le=1000)] = 100
    spacing: Annotated[Literal["log", "snr"], _ANY_CASE] = "log"
    nodes: Annotated[int, Field(ge=50, le=3000)] = 800  # in each patch
    rank: Annotated[int, Field(ge=1, le=100)] = 15
    time_window: Annotated[Number, Field(ge=10, le=20_000)] = 1800.0
    region: Annotated[Literal["box", "contour"] | None, _ANY_CASE] = None
    chirp_times: Annotated[Number, Field(gt=0, le=100)] = 2.5
    match: Annotated[Number, Field(ge=0.9, le=1)] = 1.0
    patches: Annotated[int, Field(ge=1, le=8)] = 1


class DynestySettings(Table):
    live_points: Annotated[int, Field(ge=50, le=10_000)] = 800
    walks: Annotated[int, Field(ge=5, le=2000)] = 150
    dlogz: Annotated[Number, Field(gt=0, le=1)] = 0.01
    coordinates: Annotated[Literal["fitted", "plain"], _ANY_CASE] = "fitted"


class Settings(Table):
    """The settings of `run` and `infer`."""

    seed: Annotated[int, Field(ge=0)] = 0
    samples: Annotated[int, Field(ge=1, le=1_000_000)] = 10_000
    waveform: WaveformName | None = None
    likelihood: Annotated[Literal[LIKELIHOODS], _ANY_CASE] = "meshfree"  # type: ignore[valid-type]
    sampler: Annotated[Literal["population", "dynesty"], _ANY_CASE] = "population"
    channels: Annotated[
        Literal["AET", "AE"] | None, BeforeValidator(lambda c: c and str(c).upper())
    ] = None
    band: BandSettings = BandSettings()
    noise: NoiseSettings = NoiseSettings()
    detector: DetectorSettings = DetectorSettings()
    search: SearchSettings = SearchSettings()
    banded: BandedSettings = BandedSettings()
    dynesty: DynestySettings = DynestySettings()
    priors: Annotated[dict[str, PriorSetting], _BY_COLUMN] = {}

    def over(self, defaults: Mapping[str, Any]) -> "Settings":
        """With these in place of the usual defaults."""
        given = self.model_dump(exclude_unset=True)
        for key, value in defaults.items():
            is_table = isinstance(value, Mapping)
            given[key] = {**value, **given.get(key, {})} if is_table else given.get(key, value)
        return Settings.load(given)


class _Sources(Table):
    sources: Annotated[list[Parameters], _ONE_OR_MORE] = []


class GlitchSettings(Table):
    kind: Annotated[Literal["test_mass", "readout"], _ANY_CASE] = "test_mass"
    link: Literal[12, 21, 23, 32, 31, 13] = 12
    time: Number
    width: Annotated[Number, Field(ge=0.1, le=DAY)]
    frequency: Annotated[Number, Field(ge=0, le=0.1)] = 0.0
    snr: Annotated[Number, Field(gt=0, le=1e6)]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.frequency and self.kind == "test_mass":
            raise ValueError("only kind = 'readout' takes a frequency. Set that, or remove it")
        return self


class SimulationSettings(_Sources):
    """The settings of `simulate`. Times are in seconds."""

    duration: Positive
    start: Number = 0.0
    step: Annotated[Number, Field(ge=0.25, le=500)] = 5.0
    seed: Annotated[int, Field(ge=0)] = 0
    zero_noise: bool = False
    waveform: WaveformName = "IMRPhenomD"
    noise: NoiseSettings = NoiseSettings()
    detector: DetectorSettings = DetectorSettings()
    gaps: list[tuple[Number, Number]] = []
    glitches: Annotated[list[GlitchSettings], _ONE_OR_MORE] = []

    @model_validator(mode="after")
    def _artefacts_in_the_data(self) -> Self:
        end = self.start + self.duration
        span = f"in seconds on the data's clock, which runs from {self.start:.10g} to {end:.10g}"
        for first, last in self.gaps:
            if not max(first, self.start) < min(last, end):
                raise ValueError(f"the gap [{first:.10g}, {last:.10g}] must be [from, to], {span}")
        for glitch in self.glitches:
            if not self.start <= glitch.time < end:
                raise ValueError(f"a glitch's time = {glitch.time:.10g} must be {span}")
        return self

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.noise.table:
            raise ValueError("noise is simulated from a model, not from noise.table. Remove it")
        if self.duration < DAY / 24:
            raise ValueError(
                f"duration = {self.duration:g} is in seconds, and must be 3600 or more"
            )
        if self.duration / self.step > MOST_SAMPLES_IN_TIME:
            raise ValueError(f"duration / step is over {MOST_SAMPLES_IN_TIME:,}. Raise step")
        return self


class StartingPoints(_Sources):
    """The sources of `infer`: a file of [[sources]], which may be a simulation's settings."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        table = _known_keys(table, [*SimulationSettings.model_fields, *COLUMNS])
        alone = {name: value for name, value in table.items() if name in COLUMNS}
        return {"sources": table.get("sources", [alone] if alone else [])}
