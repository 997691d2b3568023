"""`python -m karmed`."""

from karmed.cli import main

main()
