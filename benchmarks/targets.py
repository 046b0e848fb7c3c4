"""GPUs that XLA can compile for without having one, from their published specifications."""

import dataclasses
import functools

import jax

PLUGIN = (
    f"jax-cuda12-plugin=={jax.__version__} jax-cuda12-pjrt=={jax.__version__} nvidia-cuda-nvcc-cu12"
)


@dataclasses.dataclass(frozen=True)
class GPU:
    name: str
    capability: tuple[int, int]
    memory_gib: float  # that a program can use
    processors: int  # streaming multiprocessors
    float_units: int  # of each
    threads: int  # of each
    shared_kib: tuple[int, int]  # of each, and the most for one block
    l2_mib: int
    clock_ghz: float
    bytes_per_s: float

    @property
    def gigabytes(self) -> float:
        """What JAX would report as the limit, which is three quarters of the memory."""
        return 0.75 * self.memory_gib * 2**30 / 1e9

    @functools.cache  # noqa: B019 (there are two, and they last)
    def device(self) -> jax.Device:
        """Programs can be compiled for it, but no array can be placed on it."""
        from jax.experimental import topologies

        described = topologies.get_topology_desc(
            platform="cuda", target_config=self._description(), topology="1x1x1"
        )
        return described.devices[0]

    def _description(self) -> str:
        """XLA's GpuTargetConfigProto, as text."""
        fields = {
            "threads_per_block_limit": 1024,
            "threads_per_warp": 32,
            "threads_per_core_limit": self.threads,
            "registers_per_core_limit": 2**16,
            "registers_per_block_limit": 2**16,
            "shared_memory_per_block": 48 * 2**10,
            "shared_memory_per_core": self.shared_kib[0] * 2**10,
            "shared_memory_per_block_optin": self.shared_kib[1] * 2**10,
            "block_dim_limit_x": 2**31 - 1,
            "block_dim_limit_y": 2**16 - 1,
            "block_dim_limit_z": 2**16 - 1,
            "core_count": self.processors,
            "fpus_per_core": self.float_units,
            "clock_rate_ghz": self.clock_ghz,
            "l2_cache_size": self.l2_mib * 2**20,
            "memory_bandwidth": int(self.bytes_per_s),
            "device_memory_size": int(self.memory_gib * 2**30),
            "cuda_compute_capability": "{{ major: {} minor: {} }}".format(*self.capability),
        }
        return (
            f"gpu_device_info {{ {' '.join(f'{k}: {v}' for k, v in fields.items())} }} "
            f'platform_name: "CUDA" device_description_str: "{self.name}" '
            "dnn_version_info { major: 9 minor: 10 } runtime_version { major: 12 minor: 9 }"
        )


GPUS = {
    "H100": GPU("NVIDIA H100 80GB HBM3", (9, 0), 79, 132, 128, 2048, (228, 227), 50, 1.98, 3.35e12),
    "T4": GPU("Tesla T4", (7, 5), 14.5, 40, 64, 1024, (64, 64), 4, 1.59, 320e9),
}
