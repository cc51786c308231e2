import sys

from agentrun_command.main import main

sys.exit(main())
