import atexit
import gc
import importlib.metadata
import os
import shutil
import tempfile

import pytest

# Set in the environment, so that subprocesses follow too. The first test process makes the
# scratch folder, and its workers share it.
if "SBIAS_TEST_SCRATCH" not in os.environ:
    os.environ["SBIAS_TEST_SCRATCH"] = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, os.environ["SBIAS_TEST_SCRATCH"], ignore_errors=True)
os.environ.pop("SBIAS_DATA_DIR", None)
os.environ.update(
    NO_GCE_CHECK="true",
    ORT_DISABLE_TELEMETRY="1",
    TFDS_DATA_DIR=os.path.join(os.environ["SBIAS_TEST_SCRATCH"], "no-data"),
    JAX_COMPILATION_CACHE_DIR=os.path.join(os.environ["SBIAS_TEST_SCRATCH"], "compiled"),
    SBIAS_CACHE_DIR=os.path.join(os.environ["SBIAS_TEST_SCRATCH"], "images"),
    XDG_CACHE_HOME=os.environ["SBIAS_TEST_SCRATCH"],
    JAX_NUM_CPU_DEVICES="2",  # on any machine, so that sharding is always under test
    JAX_DEFAULT_MATMUL_PRECISION="float32",
    OMP_NUM_THREADS="1",  # each core has a worker already, and BLAS's idle threads spin
)

# Tests spend most of their time compiling, and these flags halve it. `make test-all` goes without.
_QUICK_COMPILER = "--xla_backend_optimization_level=1"
if importlib.metadata.version("jaxlib").startswith("0.10."):
    _QUICK_COMPILER += " --xla_cpu_use_fusion_emitters=false"
    _QUICK_COMPILER += " --xla_cpu_parallel_codegen_split_count=1"
os.environ.setdefault("XLA_FLAGS", _QUICK_COMPILER)

gc.set_threshold(100_000)  # tracing makes many small objects, and each collection visits them all

# The longest files go first, so that no worker is left alone with one at the end.
_LONGEST = ("test_contract.py",)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in _LONGEST)


@pytest.fixture(autouse=True, scope="session")
def draw_pdf():
    """Gives the function that draws a figure's PDF, and skips it: it is half of a report's time."""
    from sbias.reporting import page

    page._DPI = 50  # for the PNGs, which no test looks at closely
    shipped, page._pdf = page._pdf, lambda figure: b""
    return shipped
