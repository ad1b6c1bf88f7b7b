import gc


def main() -> None:
    # Start-up allocates much and frees nothing. Collecting then, and again at exit, would be a sixth of a hit's time.
    gc.set_threshold(100_000)
    from modelcache.cli.main import run_command_line

    try:
        raise SystemExit(run_command_line())
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
