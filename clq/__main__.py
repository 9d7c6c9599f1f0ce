import sys

from clq.cli import main

sys.exit(main())
