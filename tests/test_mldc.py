from dataclasses import replace
from pathlib import Path

import lal
import lalsimulation
import numpy as np
import pytest
from common import assert_contains
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lisamesh
from lisamesh.analysis import Analysis
from lisamesh.data.conditioning import model_weighting
from lisamesh.data.covariance import InverseCovariance
from lisamesh.data.mldc import ARM_LENGTH, CHALLENGE_DEFAULTS
from lisamesh.data.noise_estimate import NoiseEstimate
from lisamesh.data.reading import read_record
from lisamesh.data.simulation import signal_in, simulate_record
from lisamesh.detection.published.channels import alone
from lisamesh.detection.published.square_grid import GridSearch
from lisamesh.detection.whitened import WhitenedData
from lisamesh.examples import example_settings
from lisamesh.likelihood.fstatistic import point_of
from lisamesh.physics import tapered_inspiral
from lisamesh.physics.constants import DAY, SOLAR_MASS
from lisamesh.physics.detector import XYZ_TO_AET, Detector
from lisamesh.physics.frames import all_columns
from lisamesh.physics.noise import NOISE_MODELS
from lisamesh.physics.orbits import EqualArmOrbit
from lisamesh.physics.parameters import Source
from lisamesh.physics.unwrapping import chirps
from lisamesh.physics.waveforms import MLDC2PN
from lisamesh.settings import DetectorSettings, Settings, SimulationSettings

WAVEFORM, SETTINGS = MLDC2PN(), Settings(channels="AE").over(CHALLENGE_DEFAULTS)
HEADER = """<?xml version="1.0"?>
<!DOCTYPE XSIL SYSTEM "lisa-xml.dtd">
<XSIL>
  <XSIL Type="LISAData"><XSIL Name="LISA" Type="PseudoLISA">
    <Param Name="TimeOffset" Unit="Second"> 0 </Param>
    <Param Name="InitialPosition" Unit="Radian"> 0.0 </Param>
    <Param Name="InitialRotation" Unit="Radian"> 0.0 </Param>
    <Param Name="Armlength" Unit="Second"> 16.6782 </Param>
  </XSIL></XSIL>
  <XSIL Type="TDIData"><XSIL Name="t,Xf,Yf,Zf" Type="TDIObservable">
    <Param Name="DataType">FractionalFrequency</Param>
    <XSIL Name="t,Xf,Yf,Zf" Type="TimeSeries"><Array Name="t,Xf,Yf,Zf" Type="double">
      <Dim Name="Length">{}</Dim><Dim Name="Records">4</Dim>
      <Stream Type="Remote" Encoding="Binary,LittleEndian">data-0.bin</Stream>
    </Array></XSIL>
  </XSIL></XSIL>
</XSIL>"""


def simulated(name, **changes):
    changes = {"step": 120.0, "zero_noise": True} | changes
    return simulate_record(SimulationSettings.load(example_settings(name) | changes))


def inner_product(record):
    weighted = InverseCovariance(
        model_weighting(record, SETTINGS), record.step, record.size, record.missing
    )
    return lambda a, b: np.sum(a * weighted(b), axis=1)[:2]


def write(folder, record, header=HEADER, order="<"):
    times = record.start + record.step * np.arange(record.size)
    table = np.column_stack([times, record.channels.T @ XYZ_TO_AET])
    table.astype(f"{order}f8").tofile(folder / "data-0.bin")
    (folder / "data.xml").write_text(header.format(record.size))
    return folder / "data.xml"


@pytest.mark.parametrize(("name", "snr"), [("mldc-1.2.1", 667.734), ("MLDC-1.2.2", 106.77)])
def test_examples_have_the_challenges_snrs(name, snr):
    record, signal, _ = simulated(name)
    assert np.sqrt(inner_product(record)(signal, signal).sum()) == pytest.approx(snr, rel=0.01)


def test_the_papers_fit_has_its_published_overlaps_with_the_key():
    """Its entry to the challenge, and the overlaps that the challenge's evaluation gives it."""
    entry = Source(
        2965052.611818, 713030.3328824, 0.0, 0.0, 16811.33872986, 0.6168310864205,
        5.885567184374, 0.2331167185027, 4.039339551204, 0.5355061665337, 13374072.7268,
    )  # fmt: skip
    record, signal, _ = simulated("mldc-1.2.1")
    theirs = np.array([[2, -1, -1], [0, -(3**0.5), 3**0.5], [0, 0, 0]]) @ XYZ_TO_AET.T
    a, b = theirs @ signal, theirs @ signal_in(record, WAVEFORM.from_key(entry), WAVEFORM)
    product = inner_product(record)
    assert_allclose(
        product(a, b) / np.sqrt(product(a, a) * product(b, b)), [0.9944, 0.9958], atol=5e-4
    )


def test_noise_is_the_challenges():
    f, detector = np.geomspace(3e-5, 0.02, 30), Detector(EqualArmOrbit(ARM_LENGTH))
    x, mass, optical = 2 * np.pi * f * 16.6782, 2.5e-48 / f**2 + 2.5e-56 / f**4, 1.8e-37 * f**2
    own = 16 * np.sin(x) ** 2 * (2 * (1 + np.cos(x) ** 2) * mass + optical)
    cross = -4 * np.sin(2 * x) * np.sin(x) * (optical + 4 * mass)
    assert_allclose(NOISE_MODELS["mldc"].spectra(f, detector)[0], own - cross, rtol=1e-10)


def test_the_early_inspiral_is_lals_taylorf2():
    f, orders = np.geomspace(2e-5, 1e-4, 20), lal.CreateDict()
    lalsimulation.SimInspiralWaveformParamsInsertPNPhaseOrder(orders, 4)
    sequence = lal.CreateREAL8Sequence(len(f))
    sequence.data = f
    expected = lalsimulation.SimInspiralChooseFDWaveformSequence(
        0, 1e6 * lal.MSUN_SI, 4e5 * lal.MSUN_SI, *[0] * 6, 0, 1e6 * lal.PC_SI, 0, orders,
        lalsimulation.TaylorF2, sequence,
    )[0].data.data  # fmt: skip
    scaled, eta = 1.4e6 * SOLAR_MASS * f, 0.4 / 1.4**2
    turned = (expected * np.exp(-1j * tapered_inspiral.stationary_phase(scaled, eta))) ** 2
    assert_allclose(np.angle(turned), 0, atol=1e-5)
    v = np.cbrt(np.pi * scaled)  # LAL's amplitude has only the leading order of the sweep rate
    sweep = 1 - (743 / 336 + 11 / 4 * eta) * v**2 + 4 * np.pi * v**3
    ours = abs(WAVEFORM(np.array([1e6, 4e5, 0, 0]), f)[0])
    assert_allclose(ours, abs(expected) / np.sqrt(sweep), rtol=3e-3)


@given(
    st.floats(0.1, 1),
    st.floats(0, 6.28),
    st.floats(-1.5, 1.5),
    st.floats(0, 3.14),
    st.integers(1, 2),
)
def test_templates_match_the_time_domain(ratio, longitude, latitude, iota, generation):
    record, _, (source,) = simulated("mldc-1.2.1", start=1.3e7, duration=5 * DAY, step=60.0)
    record = replace(record, detector=replace(record.detector, tdi_generation=generation))
    source = source._replace(
        mass_2=ratio * source.mass_1, ecliptic_longitude=longitude, ecliptic_latitude=latitude
    )._replace(iota=iota)
    signal, product = signal_in(record, source, WAVEFORM), inner_product(record)
    error = signal - record.signal_of(source, WAVEFORM)
    assert product(error, error).sum() / product(signal, signal).sum() / 2 < 5e-6


def test_unwrapped_phase_is_continuous_when_the_reference_frequency_has_a_delay():
    ratios = np.linspace(0.1, 1, 300)
    intrinsic = np.column_stack(
        [2e6 / (1 + ratios), 2e6 * ratios / (1 + ratios), 0 * ratios, 0 * ratios]
    )
    phases = chirps(WAVEFORM, intrinsic, np.array([8e-4, 1.3e-3])).phase
    assert np.abs(np.diff(phases, axis=0)).max() < 1


@pytest.fixture(scope="module")
def short():
    return simulated("mldc-1.2.1", start=1.0e7, duration=45 * DAY, zero_noise=False)


def test_headers_are_read_however_they_are_spelt(tmp_path, short):
    odd = HEADER.replace("Binary,Little", "binary, Big").replace("t,Xf,Yf,Zf", "T, XF, YF, ZF")
    odd = odd.replace('"Second"> 16.6782', f'"Meter">{ARM_LENGTH}').replace("\n", "\r\n")
    for header, order in ((HEADER, "<"), (odd, ">")):
        read = read_record(write(tmp_path, short.record, header, order), DetectorSettings())
        assert_allclose(read.channels, short.record.channels, rtol=0, atol=1e-34)
        assert (read.start, read.step, read.noise) == (1e7, 120, short.record.noise)
        assert read.detector == short.record.detector


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("TDIObservable", "PlaneWave", "holds no TDI data"),
        ("FractionalFrequency", "Strain", "Synthetic LISA version"),
        ("data-0", "other", "There is no file"),
        ("{}", "100", "where its header gives"),
        ("{}", "900000000", "where its header gives"),
        ("{}", "many", "not a whole"),
        ("Binary,LittleEndian", "Text", "no binary stream"),
        ("PseudoLISA", "SampledLISA", "PseudoLISA"),
        ("16.6782", "1e5", "has arms of"),
        ('"Second"> 0', '"Second"> 100', "TimeOffset"),
        ("</Array>", "", "not a whole"),
    ],
)
def test_a_bad_header_gets_one_clear_error(tmp_path, short, old, new, cause):
    with pytest.raises(lisamesh.InputError, match=cause):
        lisamesh.search(write(tmp_path, short.record, HEADER.replace(old, new)))


def test_the_challenges_defaults_give_way_to_the_users():
    settings = Settings.load({"band": {"maximum": 0.01}, "waveform": "imrphenomd"})
    settings = settings.over(CHALLENGE_DEFAULTS)
    assert (settings.band.minimum, settings.band.maximum) == (3e-5, 0.01)
    assert (settings.waveform, settings.search.days_after_end) == ("IMRPhenomD", 80)


def test_spins_are_refused(tmp_path, short):
    with pytest.raises(lisamesh.InputError, match="has no spins"):
        lisamesh.run(write(tmp_path, short.record), config={"priors": {"spin_1z": [0, 0.5]}})
    with pytest.raises(lisamesh.InputError, match="has no spins"):
        signal_in(short.record, short.sources[0]._replace(spin_1z=0.3), WAVEFORM)


def test_the_default_run_on_a_challenge_file(tmp_path, short):
    config = {"search": {"minimum_mass": 1e6}}
    (found,) = lisamesh.run(write(tmp_path, short.record), config=config, samples=1000).sources
    truth = all_columns(short.sources[0], short.record.detector.orbit)
    assert found.waveform == "MLDC2PN" and not found.warnings
    assert_contains(found.samples, short.sources[0])
    assert found.stages["track"]["chirp_mass"] == pytest.approx(truth["chirp_mass"], rel=2e-3)


def test_the_published_search(tmp_path, short):
    config = Settings.load(Path(__file__).parent.parent / "examples" / "three_stage.toml")
    config = config.model_dump(exclude_unset=True)
    config["search"]["steps"] = 600
    results = lisamesh.search(write(tmp_path, short.record), tmp_path / "out", config=config)
    (found,), truth = results.sources, all_columns(short.sources[0], short.record.detector.orbit)
    channels = found.stages["track"]["channels"]
    assert list(channels) == ["X", "Y", "Z"] and results.tracks[0]["source"] == found.id
    assert found.stages["track"]["chirp_mass"] == pytest.approx(
        np.mean([fit["chirp_mass"] for fit in channels.values()])
    )
    for stage, share, seconds in (
        ("track", 0.02, 2000),
        ("fixed_angles", 5e-3, 200),
        ("chains", 2e-3, 60),
    ):
        assert found.stages[stage]["chirp_mass"] == pytest.approx(truth["chirp_mass"], rel=share)
        assert found.stages[stage]["lisa_time"] == pytest.approx(truth["lisa_time"], abs=seconds)
    assert found.snr > 0.994 * np.sqrt(inner_product(short.record)(*[short.signal] * 2).sum())


def test_the_square_grid_starts_from_equal_masses():
    source = example_settings("mldc-1.2.1")["sources"][0] | {"mass_1": 2e6, "mass_2": 2e6}
    record = simulated("mldc-1.2.1", start=1.3e7, duration=6 * DAY, sources=[source]).record
    noise = NoiseEstimate(model_weighting(record, SETTINGS))
    start = point_of(Source(**source), record.detector.orbit)[:5]
    best = GridSearch(WhitenedData(*alone(record, noise, "X"), WAVEFORM), start)()[-1]
    assert best.point[0] == pytest.approx(start[0], abs=0.02)


def test_infer_forgets_the_triggers_of_a_source_that_it_has_subtracted(tmp_path):
    source = example_settings("binary1")["sources"][0] | {"coalescence_time": 19 * DAY}
    record = simulated("mldc-1.2.1", duration=20 * DAY, step=30.0, sources=[source]).record
    settings = SETTINGS.over({"search": {"minimum_mass": 1e6}})
    (found,) = Analysis(record, settings, lambda *_: None).search([source]).results.sources
    assert found.checks["residual_snr"] < 7


def test_a_late_mergers_likelihood_follows_its_own_arrival_times(tmp_path):
    record, _, (source,) = simulated("mldc-1.2.2", step=480.0, zero_noise=False)
    config = {"noise": {"model": "mldc"}, "search": {"minimum_mass": 1e6, "maximum_mass": 4e6}}
    options = {"start": source._asdict(), "config": config, "samples": 1000}
    (found,) = lisamesh.infer(write(tmp_path, record), **options).sources
    assert_contains(found.samples, source)
    rows = found.samples[np.argsort(found.samples["mass_ratio"])[[0, 1, 2, -3, -2, -1]]]
    assert_allclose(
        found.likelihood("sparse")(rows), found.likelihood("exact")(rows), rtol=0, atol=0.02
    )
