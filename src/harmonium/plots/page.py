"""The report as one HTML file, without scripts or links to anything outside it."""

import base64
import math
import os
import warnings
from html import escape
from importlib.resources import files
from typing import Any

from harmonium import __version__
from harmonium.diagnostics import Advice, Diagnosis, advise
from harmonium.plots.sections import Listing, Section, sections
from harmonium.storage.atomic import atomic_write

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(diagnosis: Diagnosis, path: str | os.PathLike[str], *, title: str | None = None) -> list[Advice]:
    """Write the page, and return the advice on it. The page shows some rows of the data."""
    advice, parts = advise(diagnosis), sections(diagnosis)
    title = escape(title or f"{type(diagnosis.model).__name__} report")
    topics = {section.topic: section.title for section in parts}
    links = "".join(f'<a href="#{topic}">{escape(name)}</a>' for topic, name in topics.items())
    findings = "".join(_advice(item, topics.get(item.topic)) for item in advice)
    notes = "".join(f"<li>{escape(note)}</li>" for note in diagnosis.notes)
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{title}</title>
<style>{files("harmonium.plots").joinpath("page.css").read_text(encoding="utf-8")}</style>
</head>
<body>
<header><h1>{title}</h1><p>{escape(_summary(diagnosis))}</p><nav>{links}</nav></header>
<main>
<section id="advice"><h2>Advice</h2>
{findings or '<p class="clear">None of the checks on this page found a fault.</p>'}
{notes and f'<ul class="notes">{notes}</ul>'}
</section>
{"".join(_section(section, diagnosis, advice) for section in parts)}
</main>
<footer>Made by harmonium {__version__}.</footer>
</body>
</html>
"""
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))
    return advice


def _summary(diagnosis: Diagnosis) -> str:
    subject = diagnosis.subject
    sizes = ", ".join(f"{layer.size:,}" for layer in subject.machine.layers[1:]) or "none"
    model = f"{type(subject.model).__name__}; hidden units: {sizes}"
    return f"{model}. {diagnosis.n_rows:,} rows of {subject.encoding.summary()}."


def _advice(advice: Advice, section: str | None = None) -> str:
    link = f' <a href="#{advice.topic}">{escape(section)}</a>' if section else ""
    return f'<p class="advice"><strong>{escape(advice.finding)}</strong> {escape(advice.remedy)}{link}</p>'


def _section(section: Section, diagnosis: Diagnosis, advice: list[Advice]) -> str:
    parts = [f"<h2>{escape(section.title)}</h2><p>{escape(section.text)}</p>"]
    parts += [_advice(item) for item in advice if item.topic == section.topic]
    if section.plot:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            picture = base64.b64encode(section.plot(diagnosis)._repr_png_()).decode()
        description = escape((section.plot.__doc__ or section.title).splitlines()[0])
        parts.append(f'<div class="wide"><img alt="{description}" src="data:image/png;base64,{picture}"></div>')
    parts += [_table(listing) for listing in section.listings if listing.rows]
    return f'<section id="{section.topic}">{"".join(parts)}</section>\n'


def _table(listing: Listing) -> str:
    header = "".join(f'<th scope="col">{escape(name)}</th>' for name in listing.header)
    body = "".join(f"<tr>{''.join(f'<td>{escape(_text(cell))}</td>' for cell in row)}</tr>" for row in listing.rows)
    start = f"<table><tr>{header}</tr>" if header else '<table class="letters">'
    return f'<h3>{escape(listing.caption)}</h3><div class="wide" tabindex="0">{start}{body}</table></div>'


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return "" if math.isnan(cell) else f"{cell:.0f}" if 1e4 <= abs(cell) < 1e15 else f"{round(cell, 6) + 0:.4g}"
