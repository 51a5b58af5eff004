import lal
import lalsimulation
import numpy as np
import pytest
from common import PHENOM_D, REF, exact_of, record_of
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from lisamesh import InputError
from lisamesh.physics.constants import SOLAR_MASS
from lisamesh.physics.unwrapping import chirps
from lisamesh.physics.waveforms import dominant, waveform_named

spins = st.floats(-0.99, 0.99)
binaries = st.builds(
    lambda log_mass, ratio, a, b: np.array([10**log_mass, ratio * 10**log_mass, a, b]),
    st.floats(4.5, 7.5), st.floats(0.05, 1), spins, spins,
)  # fmt: skip


def test_solar_mass_is_lals():
    assert pytest.approx(lal.MTSUN_SI, rel=1e-9) == SOLAR_MASS


def test_polarisations_equal_lalsimulation():
    """Binary 1, where LAL's time origin is 5.7497 s late and its phiRef is 0.12534."""
    intrinsic, iota = np.array([1.5e6, 5e5, 0, 0]), 1.05
    f_ref = PHENOM_D.reference_frequency(intrinsic)
    plus, cross = lalsimulation.SimInspiralChooseFDWaveform(
        *(intrinsic[:2] * lal.MSUN_SI), 0, 0, 0, 0, 0, 0, 1e6 * lal.PC_SI, iota,
        0.12533568973826587, 0, 0, 0, 1e-5, 1e-4, 0.02, f_ref, None, lalsimulation.IMRPhenomD,
    )  # fmt: skip
    bins = np.arange(20, 1900)
    ours = PHENOM_D(intrinsic, bins * 1e-5)[0] * np.exp(2j * np.pi * bins * 1e-5 * 5.749726538)
    harmonic, at = PHENOM_D.harmonics[0], np.polynomial.polynomial.polyval
    for expected, factor in (
        (plus, at(np.cos(iota), harmonic.plus)),
        (cross, -1j * at(np.cos(iota), harmonic.cross)),
    ):
        np.testing.assert_allclose(factor * ours, expected.data.data[bins], rtol=1e-5, atol=0)


@given(binaries, st.floats(0, np.pi), st.floats(0, 6.28), st.sampled_from(["XAS", "XHM"]))
def test_phenom_x_harmonics_sum_to_lalsimulation(intrinsic, iota, phase, family):
    waveform, at = waveform_named(f"IMRPhenom{family}"), np.polynomial.polynomial.polyval
    f_ref = waveform.reference_frequency(intrinsic)
    f = lal.CreateREAL8Sequence(40)
    f.data = np.geomspace(f_ref / 30, 2 * f_ref, 40)
    intrinsic[1] *= 0.999  # at equal masses LAL leaves the odd harmonics out
    expected = lalsimulation.SimInspiralChooseFDWaveformSequence(
        np.pi / 2 - phase, *(intrinsic[:2] * lal.MSUN_SI), 0, 0, intrinsic[2], 0, 0, intrinsic[3],
        waveform.reference_frequency(intrinsic), 1e6 * lal.PC_SI, iota, None,
        getattr(lalsimulation, waveform.name), f,
    )  # fmt: skip
    factors = [
        np.array([at(np.cos(iota), plus), -1j * at(np.cos(iota), cross)])
        * np.sin(iota) ** (m % 2)
        * np.exp(-1j * m * phase)
        for m, plus, cross in waveform.harmonics
    ]
    strain = waveform(intrinsic, f.data)
    for ours, theirs in zip(np.transpose(factors) @ strain, expected, strict=True):
        assert np.all(abs(ours - theirs.data.data) < 1e-3 * abs(strain).max(axis=0))


def test_phenom_hm_has_lisabetas_phases():
    """The values are from lisabeta 1.2.0, conjugated to our Fourier sign."""
    waveform, intrinsic = waveform_named("IMRPhenomHM"), np.array([2e6, 4e5, 0.7, -0.3])
    theirs = np.multiply(
        [
            4.096755e-12 - 6.216158e-12j,
            -9.538764e-14 - 5.844137e-13j,
            2.352257e-12 + 2.993332e-13j,
            -1.852735e-13 + 3.961693e-13j,
            -1.025236e-12 - 1.087410e-13j,
            1.925217e-14 + 1.546636e-13j,
        ],
        [(-1) ** ell for ell, _ in waveform.modes],
    )
    np.testing.assert_allclose(
        waveform(intrinsic, np.array([0.005474326613584696]))[:, 0] / np.sqrt(5 / 16 / np.pi),
        theirs,
        rtol=1e-4,
    )


@given(binaries)
def test_phenom_hm_has_phenom_d_for_its_quadrupole(intrinsic):
    f = PHENOM_D.reference_frequency(intrinsic) * np.array([1.2, 0.1, 0.5])
    ours = waveform_named("IMRPhenomHM")(intrinsic, f)[:1]
    np.testing.assert_allclose(ours, PHENOM_D(intrinsic, f), rtol=1e-4)


@pytest.mark.parametrize("family", ["IMRPhenomHM", "IMRPhenomXHM"])
def test_harmonics_can_be_chosen(family):
    whole, some = waveform_named(family), waveform_named(f"{family.lower()}: 44, 22")
    f = np.array([1e-3, 8e-3])
    np.testing.assert_array_equal(some(REF.intrinsic, f), whole(REF.intrinsic, f)[[0, 4]])
    assert waveform_named(some.name) is some and waveform_named(f"{family}:22") is dominant(whole)
    for listed in ("33", "22,55", ""):
        with pytest.raises(InputError, match="has the harmonics 22,21,33"):
            waveform_named(f"{family}:{listed}")


@given(binaries)
def test_phase_and_delay_vanish_at_the_reference_frequency(intrinsic):
    _, phase, time = chirps(
        PHENOM_D, intrinsic[None], np.array([PHENOM_D.reference_frequency(intrinsic)])
    )
    assert abs(phase.item()) < 1e-8
    assert abs(time.item()) < 1e-3 * intrinsic[:2].sum() * SOLAR_MASS


@given(binaries)
def test_sparse_phase_equals_densely_unwrapped_phase(intrinsic):
    f_ref = PHENOM_D.reference_frequency(intrinsic)
    dense = np.geomspace(f_ref / 60, f_ref, 60001)
    expected = np.unwrap(np.angle(PHENOM_D(intrinsic, dense)[0]))
    phase = chirps(PHENOM_D, intrinsic[None], dense[::20000]).phase[0, 0]
    np.testing.assert_allclose(phase, expected[::20000] - expected[-1], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "changes",
    [
        {"spin_1z": 0.99, "spin_2z": -0.99},
        {"iota": 0.0},
        {"iota": np.pi},
        {"mass_1": 1e10, "mass_2": 1e10},
    ],
)
def test_edges_of_the_range_are_finite(changes):
    assert np.isfinite(
        exact_of(record_of(step=100.0)).evaluate(REF._replace(**changes).batch)
    ).all()


@pytest.mark.parametrize("family", ["IMRPhenomXAS", "IMRPhenomXHM", "IMRPhenomHM"])
@given(
    st.floats(1e5, 1e7),
    st.sampled_from([1, 1 - 1e-9, 0.05]),
    *[st.sampled_from([-0.99, 0, 0.99])] * 2,
)
def test_the_corners_of_masses_and_spins_are_finite(family, mass, ratio, spin_1, spin_2):
    intrinsic, f = np.array([mass, ratio * mass, spin_1, spin_2]), np.geomspace(1e-4, 0.05, 9)
    assert np.isfinite(waveform_named(family)(intrinsic, f)).all()


def test_stellar_masses_are_refused_with_the_range():
    with pytest.raises(InputError, match="mass_1 = 30 must be from 100 to 1e"):
        record_of(REF._replace(mass_1=30.0, mass_2=30.0))


@pytest.mark.parametrize(
    ("index", "one", "other"),
    [
        (0, (1e6, 5e4, 0.3, 0.2), (1e6, 6e4, 0.3, 0.2)),
        (1, (1e6, 3e5, -0.1, 0.6), (1e6, 3e5, 0.0, 0.6)),
        (2, (1e6, 2.5e5, 0.8, 0.2), (1e6, 2.5e5, 0.9, 0.2)),
    ],
)
def test_lal_jumps_exactly_at_the_seams(index, one, other):
    waveform, frequencies = waveform_named("IMRPhenomXHM"), np.geomspace(2e-3, 3e-2, 50)

    def along(share):
        return np.array(one) + share * np.subtract(other, one)

    def step(share):
        before, after = (waveform(along(share + side), frequencies) for side in (-1e-8, 1e-8))
        return np.linalg.norm(after[2] - before[2]) / np.linalg.norm(before[2])

    seam = brentq(lambda share: waveform.seams[index](along(share)[None])[0], 0, 1)
    assert step(seam) > 100 * max(step(seam - 1e-6), step(seam + 1e-6))
