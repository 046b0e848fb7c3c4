"""What --compile-only counts, and that it can fail. The GPU compiler itself is too large for CI."""

import importlib
from pathlib import Path

import jax
import numpy as np
import pytest

HLO = """
%body (p: f32[]) -> f32[] {
  %p = f32[] parameter(0)
  %f = (f32[], f32[2]{0}) fusion(%p), kind=kLoop, calls=%fused
  ROOT %c = f32[] conditional(%p), branch_computations={%fused, %cheap}
}

%cheap (p: f32[]) -> f32[] {
  ROOT %b = f32[] bitcast(%p)
}

%fused (p: f32[]) -> f32[] {
  %a = f32[] copy(%p)
  ROOT %b = f32[] custom-call(%a)
}

ENTRY %main (p: f32[]) -> f32[] {
  %a = f32[] copy(%p)
  ROOT %w = f32[] while(%a), condition=%cheap, body=%body, config={"known_trip_count":{"n":"5"}}
}
"""


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module


def test_kernels_and_arithmetic_count_every_turn_of_a_loop(script):
    assert script("costs").kernels(HLO) == 1 + 5 * (1 + 2)

    def turn(x, _):
        return jax.lax.conv(x, np.ones((4, 4, 3, 3)), (1, 1), "SAME") @ np.ones((6, 6)), None

    program = jax.make_jaxpr(lambda x: jax.lax.scan(turn, x, None, 7))(np.ones((2, 4, 5, 6)))
    assert script("costs").flops(program.jaxpr) == 7 * 2 * (2 * 4 * 5 * 6) * (4 * 9 + 6)


def test_a_program_fails_if_it_does_not_fit_or_does_not_lower(script):
    compiling = script("compiling")
    on_host = jax.jit(lambda x: jax.pure_callback(np.sin, x, x))
    program = compiling.Program("", on_host, (np.float32(1),))
    found = compiling.checked(lambda gpu: {"gigabytes": 20}, lambda: compiling.for_tpu(program))
    assert ["error" in found[device] for device in ("H100", "T4", "TPU")] == [False, True, True]


def test_a_studys_programs_are_listed_without_training(script):
    groups = script("paper_jobs").groups_of("evo_heads:smoke")
    assert {group.kind: group.runs for group in groups} == {
        "EvolvingHeads CNN": 4,
        "FrozenTrunk CNN": 2,
        "Classifier CNN": 2,
    }
