from graphlib import TopologicalSorter

import grimp


def test_the_only_import_circle_is_the_one_that_chaining_needs():
    graph = grimp.build_graph("typedflow", cache_dir=None)
    graph.remove_import(importer="typedflow.core.kinds", imported="typedflow.core.chain")
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
