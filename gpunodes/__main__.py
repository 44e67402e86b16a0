"""The entry point: signals, exit codes, and a quick start."""

import gc
import os
import signal
import sys

_INTERRUPTED, _BUG = 130, 70


def main() -> None:
    gc.disable()  # collecting during imports and decoding costs a fifth of a short command; a wait turns it on again
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from gpunodes.cli.app import run

        run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:  # as with `| head`; the flush at exit would complain again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        from gpunodes.cli.console import report_bug

        report_bug(error)
        sys.exit(_BUG)
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
