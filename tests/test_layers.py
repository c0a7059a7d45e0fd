"""Imports point one way: down the table of layers in docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter

from toy import ROOT

import longtail

PACKAGE = ROOT / "src" / "longtail"
TABLE = (ROOT / "docs" / "architecture.md").read_text().partition("## Layers")[2].partition("\n## ")[0]
ROWS = [re.findall(r"`(\w+)", row.split("|")[1]) for row in TABLE.splitlines() if row.startswith("|")][2:]
DEPTHS = {name: depth for depth, names in enumerate(ROWS) for name in names}
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (*PACKAGE.glob("[!_]*.py"), *PACKAGE.glob("*/**/*.py"))
}


def imports(module, at_once=False):
    """`at_once` leaves out those inside a function, and those for the type checker."""
    tree = ast.parse(MODULES[module].read_text())
    for node in tree.body if at_once else ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
            yield from {node.module} - {"longtail"}


def own(names):
    return {name.removeprefix("longtail.") for name in names if name.startswith("longtail.")} & MODULES.keys()


def layer(module):
    return module.partition(".")[0]


def test_the_table_names_every_layer():
    assert set(map(layer, MODULES)) == set(DEPTHS)


def test_no_import_points_up():
    edges = [(module, other) for module in MODULES for other in own(imports(module))]
    assert len(edges) > len(MODULES)
    assert [(module, other) for module, other in edges if DEPTHS[layer(other)] < DEPTHS[layer(module)]] == []
    public = {"longtail", *(f"longtail.{name}" for name in longtail.__all__)}
    assert {layer(module) for module in MODULES if public & set(imports(module))} == {"cli"}


def test_there_is_no_cycle_and_only_four_layers_load_torch():
    graph = {module: own(imports(module)) for module in MODULES}
    loading = set()
    for module in TopologicalSorter(graph).static_order():
        names = set(imports(module, at_once=True))
        if any("torch" in name.split(".") for name in names) or own(names) & loading:
            loading.add(module)
    assert set(map(layer, loading)) == {"export", "teachers", "training", "models"}
