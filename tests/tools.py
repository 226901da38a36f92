"""Outside programs that judge our output."""

import json
import os
import shutil
import subprocess

import pytest


def program(name):
    if (path := shutil.which(name)) is None:
        (pytest.fail if "MMTOPICS_REQUIRE_TOOLS" in os.environ else pytest.skip)(f"no {name}")
    return path


def exiftool(*arguments):
    command = [program("exiftool"), "-q", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout


def fields(path):
    """Every XMP field that ExifTool reads, with a list where there may be several."""
    (found,) = json.loads(exiftool("-json", "-struct", "-G1", "-XMP:all", path))
    return {name: value for name, value in found.items() if name != "SourceFile"}
