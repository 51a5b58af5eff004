"""Each fast likelihood against its plain twin, the exact one."""

from dataclasses import replace

import numpy as np
import pytest
from common import REF, exact_of, record_of

from lisamesh import InputError
from lisamesh.likelihood.compression import Compression
from lisamesh.likelihood.meshfree import MeshfreeLikelihood, choose_probes
from lisamesh.likelihood.sparse import SparseLikelihood
from lisamesh.physics.constants import DAY
from lisamesh.physics.frames import lisa_time
from lisamesh.physics.parameters import Source
from lisamesh.physics.waveforms import waveform_named

ARRIVAL = lisa_time(REF, record_of().detector.orbit) - REF.coalescence_time


@pytest.fixture(scope="module")
def source(finished_run):
    return finished_run[1].sources[0]


@pytest.fixture(scope="module")
def cloud(source):
    return Source.of(source.samples).batch


def largest_error(exact, cloud):
    meshfree = MeshfreeLikelihood(
        Compression(exact, REF, choose_probes(cloud), 0.007), cloud, 0.007, 1.5
    )
    values, trusted = meshfree.attempt(cloud[:30])
    assert trusted.all()
    return np.abs(values - exact.evaluate(cloud[:30])).max(), meshfree.compression


def test_the_three_likelihoods_agree_on_the_posterior(source):
    rows = source.samples[:60]
    exact = source.likelihood("exact")(rows)
    assert np.abs(source.likelihood("meshfree")(rows) - exact).max() < 0.05
    assert np.abs(source.likelihood("sparse")(rows) - exact).max() < 0.02


@pytest.mark.parametrize(
    ("before", "after"), [(4 * DAY, ARRIVAL + 20), (4 * DAY, ARRIVAL - 300), (3000, DAY)]
)
def test_data_that_stop_or_start_in_the_loud_part(cloud, before, after):
    error, compression = largest_error(exact_of(record_of(before=before, after=after)), cloud)
    assert error < 0.05
    assert compression.correction_rank > 0


def test_a_gap_just_before_the_merger(cloud):
    record = record_of()
    merger = int((REF.coalescence_time + ARRIVAL - record.start) / record.step)
    record.channels[:, merger - 300 : merger - 30] = np.nan
    assert largest_error(exact_of(record), cloud)[0] < 0.05


@pytest.mark.parametrize(
    ("before", "after"), [(2 * DAY, DAY), (2 * DAY, ARRIVAL + 20), (3000, DAY)]
)
def test_abrupt_ends_leave_the_peak_at_the_truth(before, after):
    """The data are cut from a longer simulation, so they were not made on the likelihood's grid."""
    whole = record_of(before=20 * DAY, after=3 * DAY, zero_noise=True)
    exact = exact_of(whole.between(REF.coalescence_time - before, REF.coalescence_time + after))
    residual = exact.stretch.channels - exact.template(REF)
    assert np.sqrt(np.sum(residual * exact.inverse_covariance(residual))) < 0.02


def test_many_harmonics_with_their_cross_terms(cloud):
    waveform, noise = waveform_named("IMRPhenomXHM"), record_of(sources=[])
    record = replace(noise, channels=noise.channels + noise.signal_of(REF, waveform))
    offsets = cloud[:, 4:] - REF.batch[:, 4:]
    near = cloud[(abs(offsets[:, 1:6]) < 0.5).all(axis=1)]
    # The cloud is IMRPhenomD's. The error is absolute only where these data have their posterior.
    exact = exact_of(record, waveform=waveform)
    rough = SparseLikelihood(Compression(exact, REF, choose_probes(near), 0.1)).attempt(near)[0]
    assert largest_error(exact, near[rough > rough.max() - 32])[0] < 0.05


@pytest.mark.parametrize("start", [0.0, 1e7])
def test_fast_and_exact_agree_on_time(start):
    source = REF._replace(coalescence_time=start + 4 * DAY)
    exact = exact_of(record_of(source, zero_noise=True), source)
    cloud = source.batch + np.random.default_rng(0).normal(size=(300, 11)) * (
        [1, 1] + [1e-4] * 8 + [0.03]
    )
    meshfree = MeshfreeLikelihood(
        Compression(exact, Source(*cloud[0]), cloud[:40], 0.007), cloud, 0.007, 1.5
    )
    half_snr_squared = exact.overlaps(source)[1] / 2
    for likelihood in (exact, meshfree, meshfree.fallback):
        assert likelihood(source._asdict()) == pytest.approx([half_snr_squared], abs=0.01)


@pytest.mark.parametrize(
    ("name", "shift"),
    [("coalescence_time", 300), ("coalescence_time", 1e5), ("mass_1", 3e5), ("spin_1z", -0.9)],
)
@pytest.mark.parametrize("kind", ["meshfree", "sparse"])
def test_far_from_the_posterior_the_value_is_still_right(source, kind, name, shift):
    rows = source.samples[:2].copy()
    rows[name] += shift
    exact = source.likelihood("exact")(rows)
    assert np.all(
        abs(source.likelihood(kind)(rows) - exact) < 2e-3 * (rows["log_likelihood"] - exact)
    )


def test_batch_size_and_table_type_do_not_matter(source):
    likelihood, rows = source.likelihood(), source.samples
    many = likelihood(np.resize(rows[:7], 100_000))
    np.testing.assert_array_equal(many, np.resize(likelihood(rows[:7]), 100_000))
    assert (
        likelihood(rows[3])
        == likelihood({name: [rows[3][name]] for name in Source._fields})
        == many[3]
    )
    assert likelihood(rows[:0]).shape == (0,)


def test_lisa_frame_and_chirp_mass_columns_serve_too(source):
    names = [
        n
        for n in source.samples.dtype.names
        if not n.startswith(("ecl", "coal", "psi", "mass_1", "mass_2"))
    ]
    rows = source.samples[:50]
    np.testing.assert_allclose(
        source.likelihood()(rows[names]), rows["log_likelihood"], rtol=0, atol=5e-3
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [("spin_1z", 1.5), ("mass_2", -1.0), ("psi", np.nan), ("luminosity_distance", 0.0)],
)
def test_impossible_parameters_are_named(source, name, value):
    with pytest.raises(InputError, match=name):
        source.likelihood()(source.best_fit | {name: value})


def test_gpu_equals_cpu(source):
    from numba import cuda

    if not cuda.is_available():
        with pytest.raises(InputError, match=r"lisamesh\[gpu\]"):
            source.likelihood(device="gpu")
        pytest.skip("no GPU")
    rows = source.samples.copy()
    rows["mass_1"][0] *= 1.3  # outside the region, so it goes to the CPU
    np.testing.assert_allclose(
        source.likelihood(device="gpu")(rows), source.likelihood()(rows), rtol=0, atol=5e-3
    )
