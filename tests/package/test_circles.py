from graphlib import TopologicalSorter
from importlib import import_module

import grimp
import pytest

from typedflow._moved import MOVED


def test_the_only_import_circle_is_the_one_that_chaining_needs():
    graph = grimp.build_graph("typedflow", cache_dir=None)
    graph.remove_import(importer="typedflow.core.kinds", imported="typedflow.core.chain")
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


@pytest.mark.parametrize("old", MOVED)
def test_an_old_module_has_the_names_of_its_successors(old):
    module = import_module(f"typedflow.{old}")
    for new in MOVED[old]:
        home = import_module(f"typedflow.{new}")
        for name, value in vars(home).items():
            if isinstance(value, type) and value.__module__ == home.__name__:
                assert getattr(module, name) is value
    assert not hasattr(module, "never_there")
