"""MkDocs hooks that add the pages from outside `docs/`: README, notebooks and reference."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from mkdocs.structure.files import File, Files

from mmtopics.cli import app

ROOT = Path(__file__).parents[2]
_SECTIONS = "models", "inference", "checks", "analysis", "metrics", "plots"
# These have the methods of TopicModel, which are shown once.
_PRESETS = "MMLDA", "CorrLDA", "TrMMLDA", "M3LDA"
_LINKED = "CITATION.cff", "notebooks/gallery.py"
_PINNED = (ROOT / "tests/fixtures/public.txt").read_text("utf-8").splitlines()


def on_files(files: Files, config: Any) -> Files:
    """Add the generated pages."""
    names = "CHANGELOG.md", "CONTRIBUTING.md", "notebooks/README.md"
    copied = {"index.md": "README.md"} | {name: name for name in names}
    pages = {page: (ROOT / name).read_text("utf-8") for page, name in copied.items()}
    pages |= {f"notebooks/{p.stem}.md": _notebook(p) for p in ROOT.glob("notebooks/*.ipynb")}
    pages |= {name: (ROOT / name).read_text("utf-8") for name in _LINKED}
    for page, content in (pages | _reference() | {"api/commands.md": _commands()}).items():
        files.append(File.generated(config, page, content=content))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Links are written for the repository, where the manual lies in `docs/`."""
    markdown = re.sub(r"\]\((\.\./)?docs/", r"](\1", markdown).replace(".ipynb)", ".md)")
    markdown = re.sub(r"<!-- include (\S+) -->", _included, markdown)
    return markdown if "/" in page.file.src_uri else markdown.replace("](../", "](")


def on_post_build(config: Any) -> None:
    """Fail a strict build if the reference lacks a public name or flag."""
    built = Path(config["site_dir"]).glob("api/*/index.html")
    html = "".join(page.read_text("utf-8") for page in built)
    names = {f'id="{_shown_as(name)}"' for name in _public_names()}
    flags = {f"<code>{flag}</code>" for flag in re.findall(r"--[\w-]+", " ".join(_PINNED))}
    for missing in sorted(one for one in names | flags if one not in html):
        logging.getLogger("mkdocs").warning("The reference lacks %s", missing)


def _included(comment: re.Match[str]) -> str:
    return f"```python\n{(ROOT / comment[1]).read_text('utf-8')}```"


def _public_names() -> list[str]:
    return [line.partition("(")[0] for line in _PINNED if line.startswith("mmtopics.")]


def _shown_as(name: str) -> str:
    shared = re.sub(rf"^mmtopics\.({'|'.join(_PRESETS)})\.", "mmtopics.TopicModel.", name)
    return shared if shared in _public_names() else name


def _commands() -> str:
    """What `--help` says of each command."""
    group = typer.main.get_command(app)
    commands = {"mmtopics": group} | {f"mmtopics {n}": one for n, one in group.commands.items()}
    lines = ["# Commands"]
    for name, command in commands.items():
        lines += ["", f"## {name}", "", command.help, ""]
        for one in command.params:
            is_flag = one.param_type_name == "option"
            spellings = [*one.opts, *one.secondary_opts] if is_flag else [one.metavar]
            default = f" [default: {one.default}]" if one.default and not one.required else ""
            lines.append(f"- {', '.join(f'`{own}`' for own in spellings)}: {one.help}{default}")
    return "\n".join(lines)


def _reference() -> dict[str, str]:
    """A page for each module, with just the names that are pinned as public."""
    members: dict[str, list[str]] = {}
    for name in _public_names():
        parent, _, last = name.rpartition(".")
        if parent.rpartition(".")[2][0].isupper():
            members[parent] += [last] * (_shown_as(name) == name)
        else:
            members[name] = []
    pages: dict[str, str] = defaultdict(str)
    for name, own in members.items():
        section = part if (part := name.split(".")[1]) in _SECTIONS else "mmtopics"
        pages[section] += f"::: {name}\n    options: {json.dumps({'members': own or False})}\n\n"
        if name.removeprefix("mmtopics.") in _PRESETS:
            pages[section] += (
                "It has the members of [TopicModel](#mmtopics.TopicModel), "
                "except `predictive_mean` and `treatments_`.\n\n"
            )
    titles = {section: f"mmtopics.{section}" for section in _SECTIONS} | {"mmtopics": "mmtopics"}
    return {
        f"api/{section}.md": f"# {titles[section]}\n\n{text}" for section, text in pages.items()
    }


def _notebook(path: Path) -> str:
    cells = json.loads(path.read_text("utf-8"))["cells"]
    return "\n\n".join(block for cell in cells for block in _blocks(cell))


def _blocks(cell: dict[str, Any]) -> Iterator[str]:
    source = "".join(cell["source"])
    yield f"```python\n{source}\n```" if cell["cell_type"] == "code" else source
    for output in cell.get("outputs", ()):
        data = output.get("data", {"text/plain": output.get("text", "")})
        if "image/png" in data:
            yield f'<img alt="A plot" src="data:image/png;base64,{data["image/png"].strip()}">'
        else:
            yield f"```text\n{''.join(data['text/plain']).rstrip()}\n```"
