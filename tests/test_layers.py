"""Imports point down the layers of docs/architecture.md."""

import re
from pathlib import Path

import harmonium

LAYERS = [
    "errors formulas",
    "backends",
    "model",
    "sampling",
    "learning likelihood",
    "data storage",
    "estimators",
    "cli diagnostics plots",
]
HEIGHTS = {package: height for height, layer in enumerate(LAYERS) for package in layer.split()}


def test_no_module_imports_from_a_higher_layer():
    root = Path(harmonium.__file__).parent
    imports = [
        (file.relative_to(root), imported)
        for file in root.glob("*/**/*.py")
        for imported in re.findall(r"(?:from|import) harmonium\.(\w+)", file.read_text(encoding="utf-8"))
    ]
    assert len(imports) > 100
    assert [(file, imported) for file, imported in imports if HEIGHTS[imported] > HEIGHTS[file.parts[0]]] == []
