"""What the layers in pyproject.toml cannot say. Imports inside functions count here too."""

import graphlib

import grimp
import pytest


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("sbias", exclude_type_checking_imports=True, cache_dir=None)


def test_no_modules_import_each_other_in_a_circle(graph):
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()  # its CycleError names the circle


def test_only_results_calls_back_up_to_the_public_names(graph):
    assert graph.find_modules_that_directly_import("sbias") <= {"sbias.reporting.results"}
