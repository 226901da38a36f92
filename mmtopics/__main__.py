"""Runs the command line for `python -m mmtopics`."""

import sys

from mmtopics.cli import main

sys.exit(main())
