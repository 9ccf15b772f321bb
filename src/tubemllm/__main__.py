import sys

from tubemllm.cli import main

sys.exit(main())
