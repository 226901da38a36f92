import sys

from mmtopics.cli import main

sys.exit(main())
