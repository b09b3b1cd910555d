"""The command line. Commands import what they run only when they run, so `--help` is quick."""
