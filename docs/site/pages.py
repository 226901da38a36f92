"""MkDocs hooks that add the pages from outside `docs/`: README, notebooks and API reference."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
_SECTIONS = "models", "inference", "checks", "analysis", "metrics", "plots"
# A preset's methods are TopicModel's, so they are shown once.
_PRESETS = "MMLDA", "CorrLDA", "TrMMLDA", "M3LDA", "LDA"


def on_files(files: Files, config: Any) -> Files:
    """Add the generated pages."""
    names = "CHANGELOG.md", "CONTRIBUTING.md", "notebooks/README.md"
    copied = {"index.md": "README.md"} | {name: name for name in names}
    pages = {page: (ROOT / name).read_text("utf-8") for page, name in copied.items()}
    pages |= {f"notebooks/{p.stem}.md": _notebook(p) for p in ROOT.glob("notebooks/*.ipynb")}
    for page, content in (pages | _reference()).items():
        files.append(File.generated(config, page, content=content))
    citation = (ROOT / "CITATION.cff").read_text("utf-8")
    files.append(File.generated(config, "CITATION.cff", content=citation))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Links are written for the repository, where the manual lies in `docs/`."""
    markdown = re.sub(r"\]\((\.\./)?docs/", r"](\1", markdown).replace(".ipynb)", ".md)")
    return markdown if "/" in page.file.src_uri else markdown.replace("](../", "](")


def _reference() -> dict[str, str]:
    """A page for each module, with just the names that are pinned as public."""
    lines = (ROOT / "tests/fixtures/public.txt").read_text("utf-8").splitlines()
    names = [line.partition("(")[0] for line in lines if line.startswith("mmtopics.")]
    members: dict[str, list[str]] = {}
    for name in names:
        parent, _, last = name.rpartition(".")
        if parent.rpartition(".")[2][0].isupper():
            members[parent] += [last] * (parent.removeprefix("mmtopics.") not in _PRESETS)
        else:
            members[name] = []
    pages: dict[str, str] = defaultdict(str)
    for name, own in members.items():
        section = part if (part := name.split(".")[1]) in _SECTIONS else "mmtopics"
        pages[section] += f"::: {name}\n    options: {json.dumps({'members': own or False})}\n\n"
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
