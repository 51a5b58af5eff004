"""The response against the LISA consortium's time-domain simulators and its closed form."""

import lisagwresponse
import lisaorbits
import numpy as np
import pytest
from common import PHENOM_D, REF, exact_of, record_of
from pytdi import michelson
from scipy import fft
from scipy.special import ndtr

from lisamesh.data.covariance import InverseCovariance, Weighting
from lisamesh.examples import example_settings
from lisamesh.physics.constants import DAY
from lisamesh.physics.detector import XYZ_TO_AET, Detector
from lisamesh.physics.frames import (
    SKY_MODES,
    Orientation,
    all_columns,
    direction,
    sky_mode_image,
    source_from_columns,
)
from lisamesh.physics.noise import Noise
from lisamesh.physics.orbits import KeplerianOrbit
from lisamesh.physics.parameters import Source
from lisamesh.physics.response import Response
from lisamesh.physics.trigonometry import SINC_LIMIT, phasor, sinc
from lisamesh.physics.waveforms import frequency_at

LINKS = (12, 23, 31, 13, 32, 21)
MICHELSON = {
    1: (michelson.X1_ETA, michelson.Y1_ETA, michelson.Z1_ETA),
    2: (michelson.X2_ETA, michelson.Y2_ETA, michelson.Z2_ETA),
}


def barycentric_strain(source, step=2.5, days=12):
    """Times, h+ and h× with psi applied, from 10 days before the merger."""
    size, start = int(days * DAY / step), source.coalescence_time - (days - 2) * DAY
    f = fft.rfftfreq(size, step)
    band = slice(1, np.searchsorted(f, 0.039))
    first = frequency_at(6 * DAY, all_columns(source, Detector().orbit)["chirp_mass"])
    h = np.zeros(len(f), complex)
    h[band] = PHENOM_D(source.intrinsic, f[band])[0] * ndtr(25 * (f[band] / first - 1))
    h *= np.exp(-2j * (source.phase + np.pi * f * (source.coalescence_time - start)))
    cos = np.cos(source.iota)
    plus, cross = (
        fft.irfft([h * (1 + cos**2) / 2, -1j * cos * h], size) / step / source.luminosity_distance
    )
    c, s = np.cos(2 * source.psi), np.sin(2 * source.psi)
    return start + step * np.arange(size), plus * c - cross * s, plus * s + cross * c


@pytest.mark.parametrize(
    ("generation", "position", "rotation", "orbit"),
    [
        (1, 0, 0, "equal"),
        (2, 0, 0, "equal"),
        (1, 0.4, 1.0, "equal"),
        (1, 0.4, 1.0, "keplerian"),
        (2, 0.4, 1.0, "file"),
    ],
)
def test_against_lisagwresponse_and_pytdi(tmp_path, generation, position, rotation, orbit):
    kind = lisaorbits.EqualArmlengthOrbits if orbit == "equal" else lisaorbits.KeplerianOrbits
    orbits = kind(lambda1=rotation, m_init1=position - rotation)
    orbits.write(tmp_path / "orbits.h5", dt=DAY / 4, size=40, t0=REF.coalescence_time - 5 * DAY)
    phases = {"initial_position": position, "initial_rotation": rotation}
    detector = {
        "equal": phases,
        "keplerian": phases | {"orbit": "Keplerian"},
        "file": {"orbit": tmp_path / "orbits.h5"},
    }[orbit] | {"tdi_generation": generation}
    record = record_of(before=2 * DAY, after=DAY / 4, step=5.0, zero_noise=True, detector=detector)
    wave = lisagwresponse.ReadStrain(
        *barycentric_strain(REF), gw_beta=REF.ecliptic_latitude, gw_lambda=REF.ecliptic_longitude,
        orbits=tmp_path / "orbits.h5", orbit_interp_order=5,
    )  # fmt: skip
    times = record.start + record.step * np.arange(-100, record.size + 100)
    links = dict(
        zip(
            (f"eta_{k}" for k in LINKS),
            wave.compute_gw_response(times, LINKS).T.copy(),
            strict=True,
        )
    )
    delays = {f"d_{k}": wave.ltt[k](times) for k in LINKS}
    xyz = [c.build(delays, 1 / record.step)(links, unit="frequency") for c in MICHELSON[generation]]

    theirs, ours = XYZ_TO_AET @ np.array(xyz)[:, 100:-100], record.channels
    weighting = Weighting(
        record.noise, record.detector, 1e-4, 0.08, "AET" if orbit == "equal" else "AE"
    )
    weigh = InverseCovariance(weighting, record.step, record.size, record.missing)
    error, norm = (np.sum(x * weigh(x)) for x in (theirs - ours, theirs))
    assert error / norm / 2 < 1e-7  # the mismatch, with nothing fitted
    # The simulator's light times differ by 1e-4 with direction, which leaks A and E into T.
    assert np.linalg.norm((theirs - ours)[2]) < 0.05 * np.linalg.norm(theirs[2])


@pytest.mark.parametrize("generation", [1, 2])
def test_noise_spectra_follow_from_pytdis_combinations(generation):
    f, noise, detector = np.geomspace(1e-4, 0.1, 50), Noise(), Detector(tdi_generation=generation)
    delay, c = np.exp(-2j * np.pi * f * detector.orbit.light_time), 299792458.0
    test_mass = (3e-15 / (2 * np.pi * f * c)) ** 2 * (1 + (4e-4 / f) ** 2) * (1 + (f / 8e-3) ** 4)
    optical = (15e-12 * 2 * np.pi * f / c) ** 2 * (1 + (2e-3 / f) ** 4)

    def transfer(link):
        terms = [
            combination.components.get(f"eta_{link}", []) for combination in MICHELSON[generation]
        ]
        return XYZ_TO_AET @ [sum((k * delay ** len(ops) for k, ops in t), 0 * delay) for t in terms]

    expected = sum(
        abs(transfer(k)) ** 2 * optical
        + abs(transfer(k) + delay * transfer(str(k)[::-1])) ** 2 * test_mass
        for k in LINKS
    )
    np.testing.assert_allclose(noise.spectra(f, detector), expected, rtol=1e-7)


@pytest.mark.parametrize("generation", [1, 2])
def test_the_noises_parts_add_up_to_its_spectra_and_unequal_arms_leak_into_t(generation):
    f, noise = np.geomspace(1e-4, 0.1, 50), Noise(confusion=True)
    equal, flexing = Detector(tdi_generation=generation), Detector(KeplerianOrbit(), generation)
    powers = [sum(abs(part) ** 2 for part in noise.parts(f, d, 1e7)) for d in (equal, flexing)]
    np.testing.assert_allclose(powers[0], noise.spectra(f, equal), rtol=1e-7)
    np.testing.assert_allclose(powers[1][:2, :30], powers[0][:2, :30], rtol=0.05)
    assert powers[1][2, 0] > 3 * powers[0][2, 0]


def closed_form(source, f, time, detector):
    """Each link as the difference of the wave at its two ends."""
    orbit, longitude, latitude = detector.orbit, source.ecliptic_longitude, source.ecliptic_latitude
    k, u, v = (
        -direction(longitude, latitude),
        direction(longitude - np.pi / 2, 0),
        direction(longitude, latitude + np.pi / 2),
    )
    x = orbit.offsets(time) + orbit.centre(time)
    plus, cross = (1 + np.cos(source.iota) ** 2) / 2, -1j * np.cos(source.iota)
    c, s, delay = (
        np.cos(2 * source.psi),
        np.sin(2 * source.psi),
        np.exp(-2j * np.pi * f * orbit.light_time),
    )

    def eta(i, j):
        n = (x[i] - x[j]) / orbit.light_time
        strain = (plus * c - cross * s) * ((u @ n) ** 2 - (v @ n) ** 2) + (
            plus * s + cross * c
        ) * 2 * (u @ n) * (v @ n)
        ends = delay * np.exp(-2j * np.pi * f * (k @ x[j])) - np.exp(-2j * np.pi * f * (k @ x[i]))
        return strain / (2 * (1 - k @ n)) * ends

    xyz = [
        eta(a, c) + delay * eta(c, a) - eta(a, b) - delay * eta(b, a)
        for a, b, c in [(0, 1, 2), (1, 2, 0), (2, 0, 1)]
    ]
    return (
        (1 - delay**2)
        * (XYZ_TO_AET @ xyz)
        * np.exp(-2j * source.phase)
        / source.luminosity_distance
    )


def test_compiled_response_equals_the_closed_form():
    rng, detector, f = np.random.default_rng(1), Detector(), np.geomspace(1e-4, 0.1, 64)
    delays = -1e7 * (f / 1e-4) ** (-8 / 3)
    gain = np.tile(detector.common_factor(f), (3, 1))
    response = Response(detector, PHENOM_D, f, REF.coalescence_time, delays[None], gain)
    for _ in range(20):
        source = Source(
            *REF[:5],
            *rng.uniform([0, 0, 0, 0, -1.57], [3.14, 3.14, 6.28, 6.28, 1.57]),
            REF.coalescence_time,
        )
        expected = closed_form(source, f, source.coalescence_time + delays, detector)
        assert np.all(
            abs(response(source.batch)[0, 0] - expected)
            < 1e-5 * abs(gain) / REF.luminosity_distance
        )


def test_polynomial_trigonometry():
    for x in np.linspace(-1, 1, 201):
        assert sinc(SINC_LIMIT * x) == pytest.approx(np.sinc(SINC_LIMIT * x / np.pi), abs=1e-6)
        assert complex(*phasor(x / 2)) == pytest.approx(np.exp(1j * np.pi * x), abs=5e-7)


def test_a_frozen_point_like_detector_cannot_tell_the_sky_modes_apart():
    detector, columns = Detector(), all_columns(REF, Detector().orbit)
    f = np.full(16, 1e-7)
    response = Response(
        detector, PHENOM_D, f, columns["lisa_time"], np.zeros((1, 16)), np.ones((3, 16))
    )
    home = Orientation(
        *(columns.pop(name) for name in ("lisa_longitude", "lisa_latitude", "lisa_psi"))
    )
    rest = {
        k: v for k, v in columns.items() if not k.startswith(("ecliptic", "coalescence", "psi"))
    }
    for mode in SKY_MODES:
        image, iota = sky_mode_image(home, REF.iota, *mode)
        moved = dict(
            zip(
                ("lisa_longitude", "lisa_latitude", "lisa_psi", "iota"), (*image, iota), strict=True
            )
        )
        source = source_from_columns(rest | moved, detector.orbit)
        np.testing.assert_allclose(
            response(source.batch)[0, 0, :2], response(REF.batch)[0, 0, :2], rtol=2e-3
        )


@pytest.mark.parametrize("antipode", [False, True])
def test_the_merger_arrives_with_the_delay_to_lisa(antipode):
    source = REF._replace(
        ecliptic_longitude=2.2 + np.pi * antipode, ecliptic_latitude=0.4 if antipode else -0.4
    )
    record = record_of(source, zero_noise=True)
    peak = record.start + record.step * np.argmax(np.hypot(*record.channels[:2]))
    delay = -499.005 * np.cos(0.4) * np.cos(1.990983675e-7 * 1e7 - source.ecliptic_longitude)
    assert abs(delay) > 400
    assert peak == pytest.approx(1e7 + delay, abs=100)


def test_a_late_ringdown_does_not_wrap_to_the_start():
    heavy = REF._replace(mass_1=6e7, mass_2=4e7, ecliptic_longitude=3.56)
    cut, whole = (
        record_of(heavy, after=after, zero_noise=True).channels for after in (1000.0, 5 * DAY)
    )
    np.testing.assert_allclose(cut, whole[:, : cut.shape[1]], rtol=0, atol=2e-5 * abs(whole).max())


@pytest.mark.parametrize(("name", "snr"), [("binary1", 903.3), ("binary2", 1323.7)])
def test_the_papers_snrs(name, snr):
    source = Source(**example_settings(name)["sources"][0])
    exact = exact_of(record_of(source, before=60 * DAY, zero_noise=True), source)
    assert np.sqrt(exact.overlaps(source)[1]) == pytest.approx(snr, rel=1e-3)


def test_snr_does_not_depend_on_the_step_or_the_length():
    snrs = [
        np.sqrt(exact_of(record_of(step=step, after=DAY + extra, zero_noise=True)).overlaps(REF)[1])
        for step, extra in ((2.5, 0), (5.0, 0), (5.0, 5), (15.0, 0))
    ]
    assert snrs == pytest.approx([snrs[0]] * 4, rel=1e-4)
