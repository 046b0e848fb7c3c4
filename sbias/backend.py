"""Process-wide JAX settings. Only entry points call `configure`."""

import contextlib
import os

import jax
from jax._src.xla_bridge import backends_are_initialized
from jax.experimental.compilation_cache import compilation_cache

from sbias.errors import require
from sbias.host.cache import cache_folder

_DETERMINISTIC = "--xla_gpu_deterministic_ops=true"
_AMPERE = 8  # NVIDIA's compute capability


def configure(cpu_devices: int = 0, deterministic: bool = False) -> None:
    """Makes each CPU core a device (or `cpu_devices` of them), and caches compiled programs.

    It keeps what the user has set, and the devices of a JAX that has started already.
    """
    flags = os.environ.get("XLA_FLAGS", "")
    if deterministic and _DETERMINISTIC not in flags and not backends_are_initialized():
        os.environ["XLA_FLAGS"] = f"{flags} {_DETERMINISTIC}".strip()
    in_flags = "xla_force_host_platform_device_count" in flags
    if cpu_devices or not (in_flags or jax.config.values["jax_num_cpu_devices"] > 0):
        with contextlib.suppress(RuntimeError):  # it has started
            jax.config.update("jax_num_cpu_devices", cpu_devices or usable_cores())
    if jax.config.values["jax_compilation_cache_dir"] is None:
        cache = cache_folder("xla")
        try:
            cache.mkdir(parents=True, exist_ok=True)
        except OSError:
            return  # a read-only home costs compile time only
        jax.config.update("jax_compilation_cache_dir", str(cache))
        compilation_cache.reset_cache()  # JAX looks for the folder at its first compilation only
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def check_gpu(precision: str, deterministic: bool) -> None:
    """Refuses settings that this process cannot honour, if it is on a GPU."""
    if jax.default_backend() != "gpu":
        return
    require(
        not deterministic or _DETERMINISTIC in os.environ.get("XLA_FLAGS", ""),
        "runtime.deterministic comes too late: JAX has started, and reads XLA's flags only once.\n"
        f"Start Python again with XLA_FLAGS={_DETERMINISTIC} in its environment.",
    )
    for device in jax.local_devices() if precision == "bfloat16" else ():
        major = str(getattr(device, "compute_capability", "")).partition(".")[0]
        require(
            not major.isdigit() or int(major) >= _AMPERE,  # AMD's are names, such as gfx90a
            f"precision=bfloat16 needs an NVIDIA GPU of the Ampere generation or later (compute "
            f"capability {_AMPERE}.0), and the {device.device_kind} is older. Use float32.",
        )


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
