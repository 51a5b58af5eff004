from itertools import combinations

import numpy as np
import pytest
from common import REF

from lisamesh.physics.frames import (
    LISA_ANGLES,
    SKY_MODES,
    Orientation,
    all_columns,
    direction,
    sky_mode_image,
    sky_mode_index,
    source_from_columns,
)
from lisamesh.physics.orbits import EqualArmOrbit


def test_lisa_frame_is_lisabetas():
    source = REF._replace(
        ecliptic_longitude=0.94, ecliptic_latitude=1.02, psi=2.03, coalescence_time=18144000.0
    )
    columns = all_columns(source, EqualArmOrbit())
    assert columns["lisa_time"] == pytest.approx(18144232.9447, abs=1e-3)
    expected = [2 * np.pi - 3.109279, 0.979701, 1.250921]
    assert [columns[name] for name in LISA_ANGLES] == pytest.approx(expected, abs=2e-5)


def polarisation_tensor(longitude, latitude, psi):
    axis = np.cos(psi) * direction(longitude - np.pi / 2, 0 * latitude)
    axis += np.sin(psi) * direction(longitude, latitude + np.pi / 2)
    return axis[:, None] * axis


def test_round_trips_including_the_poles():
    rng, orbit = np.random.default_rng(0), EqualArmOrbit(initial_position=0.3)
    latitude = np.append(np.arcsin(rng.uniform(-1, 1, 998)), [np.pi / 2, -np.pi / 2])
    longitude, psi, time = rng.uniform(0, [[6.28], [3.14], [1e8]], (3, 1000))
    source = REF._replace(
        ecliptic_longitude=longitude, ecliptic_latitude=latitude, psi=psi, coalescence_time=time
    )
    columns = all_columns(source, orbit)
    kept = {
        k: v
        for k, v in columns.items()
        if not k.startswith(("ecliptic", "coalescence", "psi", "mass_1", "mass_2"))
    }
    back = source_from_columns(kept, orbit)
    angles = back.ecliptic_longitude, back.ecliptic_latitude, back.psi
    assert np.abs(direction(*angles[:2]) - direction(longitude, latitude)).max() < 1e-9
    assert (
        np.abs(polarisation_tensor(*angles) - polarisation_tensor(longitude, latitude, psi)).max()
        < 1e-9
    )
    assert np.abs(back.coalescence_time - time).max() < 1e-7
    assert back[:2] == pytest.approx(REF[:2], rel=1e-13)


@pytest.mark.parametrize(
    "pair", list(combinations(["mass_1", "mass_2", "chirp_mass", "mass_ratio"], 2))
)
def test_any_two_masses_give_the_source(pair):
    columns = all_columns(REF, EqualArmOrbit())
    given = {name: columns[name] for name in (*pair, *REF._fields[2:])}
    assert source_from_columns(given, EqualArmOrbit()) == pytest.approx(REF, rel=1e-12)


def test_each_sky_mode_has_its_own_index():
    home = Orientation(5.9, -0.3, 1.0)
    images = [sky_mode_image(home, 0.5, *mode)[0] for mode in SKY_MODES]
    assert [sky_mode_index(np.array(i.longitude), i.latitude, home) for i in images] == list(
        range(8)
    )
