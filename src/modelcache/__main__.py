import gc
import os
import sys


def run() -> int:
    # Start-up allocates much and frees nothing, so collecting during it only costs time.
    gc.set_threshold(100_000)
    from modelcache.cli.quick_imports import import_without

    import_without("click", "inspect", "gettext", "uuid")
    from modelcache.cli.main import run_command_line

    return run_command_line()


def main() -> None:
    """The installed command. Every file is closed by now, and tearing the interpreter down is a sixth of a hit."""
    code = run()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os._exit(code)


if __name__ == "__main__":
    sys.exit(run())  # An ordinary exit, for profilers.
