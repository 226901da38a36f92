"""Outside programs that judge our output."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest


def program(name):
    if (path := shutil.which(name)) is None:
        (pytest.fail if "MMTOPICS_REQUIRE_TOOLS" in os.environ else pytest.skip)(f"no {name}")
    return path


def exiftool(*arguments):
    command = [program("exiftool"), "-q", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout


def embed(path, values):
    """Have ExifTool set these fields, and remove those that are empty."""
    settings = (f"-{name}={value}" for name, value in values.items())
    exiftool("-m", "-overwrite_original", *settings, path)
    return path


def copy_keywords_in(folder):
    """Run the manual's own command on `folder/Photos`."""
    manual = (Path(__file__).parents[1] / "docs/photo-managers.md").read_text("utf-8")
    program("exiftool")
    command = re.search(r"```sh\n(exiftool .*?)```", manual, re.DOTALL)[1]
    subprocess.run(command, shell=True, cwd=folder, capture_output=True, check=True)


def fields(path):
    """Every XMP field that ExifTool reads, with a list where there may be several."""
    (found,) = json.loads(exiftool("-json", "-struct", "-G1", "-XMP:all", path))
    return {name: value for name, value in found.items() if name != "SourceFile"}
