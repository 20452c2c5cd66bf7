import sys

from rltv_fiji.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
