"""Imports point down the layers of docs/architecture.md."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import harmonium

LAYERS = [
    "__version__ errors formulas",
    "backends",
    "model",
    "sampling",
    "learning likelihood",
    "data storage",
    "estimators",
    " ".join(harmonium.__all__),
    "__init__ __main__ cli diagnostics plots",
]
HEIGHTS = {name: height for height, layer in enumerate(LAYERS) for name in layer.split()}


def imported_by(source, package):
    """The name that follows "harmonium" in each import, wherever and however it is written."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), package) if hasattr(node, "level") else ""
            paths = (f"{home}.{alias.name}".lstrip(".").split(".") for alias in node.names)
            yield from ([*path, "__init__"][1] for path in paths if path[0] == "harmonium")


def test_every_way_to_import_is_seen():
    source = (
        "import harmonium, os\nfrom harmonium import RBM\nfrom ..cli import fit\ndef f(): import harmonium.data.grid"
    )
    assert list(imported_by(source, "harmonium.model")) == ["__init__", "RBM", "cli", "data"]


def test_no_module_imports_from_a_higher_layer():
    root = Path(harmonium.__file__).parent
    imports = [
        (place.with_suffix("").parts, imported)
        for place in (file.relative_to(root) for file in root.rglob("*.py"))
        for imported in imported_by((root / place).read_bytes(), ".".join(("harmonium", *place.parent.parts)))
    ]
    assert len(imports) > 100
    assert [(place, imported) for place, imported in imports if HEIGHTS[imported] > HEIGHTS[place[0]]] == []
