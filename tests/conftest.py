import hashlib
import os
from pathlib import Path

import pytest
from hypothesis import settings

# numba's cache misses changes in other files' functions, so each state of the source gets its own.
ROOT = Path(__file__).parent.parent
kernels = [
    p.read_bytes() for p in sorted((ROOT / "src").rglob("*.py")) if b"inlined" in p.read_bytes()
]
digest = hashlib.sha1(b"".join(kernels)).hexdigest()[:12]
os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".pytest_cache" / "numba" / digest)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    from lisamesh.threads import managed_threads

    with managed_threads():
        yield


@pytest.fixture(scope="session")
def data_file(tmp_path_factory):
    from common import simulation

    import lisamesh

    path = tmp_path_factory.mktemp("data") / "ref.h5"
    lisamesh.simulate(simulation(), path)
    return path


@pytest.fixture(scope="session")
def finished_run(data_file):
    """The folder and the results of a blind run on REF in noise."""
    import lisamesh

    folder = data_file.parent / "out"
    return folder, lisamesh.run(data_file, folder, samples=5000, seed=3)
