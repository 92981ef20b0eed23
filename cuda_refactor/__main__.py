import sys


def main() -> None:
    """Loads the commands only here, so that Ctrl-C is quiet from the first moment."""
    try:
        from .cli import main as commands

        commands.main()
    except KeyboardInterrupt:
        sys.exit(130)  # as a shell reports SIGINT


if __name__ == "__main__":
    main()
