import inspect
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import harmonium as hm
from harmonium import diagnostics, plots

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page, text in PAGES.items()
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL)
]
REFERENCE = PAGES[ROOT / "docs/api.md"]
SHORT_NAMES = dict(re.findall(r"^\| `(\w+)` \| ([A-Z]+) \|", REFERENCE.split("## Settings")[0], re.MULTILINE))


@pytest.mark.parametrize("code", EXAMPLES)
def test_the_example_runs_and_leaves_a_fitted_model(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    assert any(hasattr(value, "n_features_in_") for value in names.values())


def as_written(name, function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return name + str(inspect.Signature(bare))


def listed_for(short_name):
    """The entries of the reference's rows whose second cell covers this estimator."""
    covering = {short_name} if short_name == "SK" else {short_name, "all"}
    rows = re.findall(r"^\| (`.*?`) \| (.*?) \|", REFERENCE.split("## Settings")[1], re.MULTILINE)
    return {entry for names, users in rows if covering & {*users.split(", ")} for entry in names.split("`")[1::2]}


@pytest.mark.parametrize("name", [name for name in hm.__all__ if hasattr(getattr(hm, name), "fit")])
def test_the_reference_lists_exactly_the_settings_methods_and_attributes(name):
    model, rows = getattr(hm, name)(), np.tile(np.eye(2), (5, 1))
    entries = {f"{setting}={default!r}" for setting, default in model.get_params().items()}
    settings = {"BernoulliRBM": {}, "DeepClassifier": {"n_epochs": 1, "pretraining": "dbn"}}.get(name, {"n_epochs": 1})
    model.set_params(**settings).fit(rows, rows[:, 0])
    for member in (member for member in dir(model) if not member.startswith("_")):
        if member.endswith("_"):
            entries.add(member)
        elif inspect.ismethod(method := getattr(model, member)) and method.__module__.startswith("harmonium"):
            entries.add(as_written(member, method))
    assert listed_for(SHORT_NAMES[name]) == entries


@pytest.mark.parametrize("package", [hm, diagnostics, plots])
def test_the_reference_lists_every_public_name(package):
    for name in package.__all__:
        value = getattr(package, name)
        assert f"`{as_written(name, value) if inspect.isfunction(value) else name}`" in REFERENCE


def test_each_formula_names_code_that_exists():
    paths = re.findall(r"`(\w+(?:\.\w+){2,})`", PAGES[ROOT / "docs/learning-rule.md"])
    assert paths
    assert not any(inspect.ismodule(pkgutil.resolve_name(f"harmonium.{path}")) for path in paths)


def test_links_lead_to_files_and_headings():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), f"{page.name} links to {file}"
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in ["", *anchors], f"{page.name} links to {file}#{anchor}"
