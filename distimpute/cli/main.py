"""The `distimpute` program: its commands, and how each way of ending is reported."""

import gc
import signal
import sys
from types import FrameType
from typing import Annotated, NoReturn

import typer

from distimpute import interrupts
from distimpute.cli import commands, evaluate, sweep
from distimpute.cli.display import printable
from distimpute.errors import UserError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    commands.impute,
    commands.ingest,
    commands.inspect,
    commands.train,
    commands.predict,
    evaluate.evaluate,
    sweep.sweep,
    commands.generate,
):
    app.command(no_args_is_help=True)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"distimpute {version('distimpute')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool,
        typer.Option("--version", help="Print the version.", callback=_print_version),
    ] = False,
) -> None:
    """Fill the missing node attributes of a graph."""


def main() -> None:
    gc.set_threshold(200_000)  # Importing torch and numba makes many objects and no garbage.
    received: list[int] = []

    def stop(number: int, _: FrameType | None) -> None:
        received.append(number)
        try:
            interrupts.on_signal()
        except interrupts.Interrupted:  # No `except Exception` on the way may swallow it.
            raise KeyboardInterrupt from None

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, stop)
    try:
        app()
    except BaseException as error:
        if isinstance(error, UserError | MemoryError | OSError):
            _fail(_explain(error))
        if received:  # Libraries turn an interrupt into errors of their own.
            print("Stopped. The same command resumes the job.", file=sys.stderr)
            sys.exit(128 + received[0])
        raise
    finally:
        gc.freeze()  # Spares the interpreter a last walk over all of them.


def _explain(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "the machine ran out of memory.\nPass a lower --memory, or use a larger machine."
    if isinstance(error, OSError):
        from distimpute.storage import NO_SPACE, redact

        if error.errno in NO_SPACE:
            return (
                f"a disk is full: {error.strerror}.\n"
                "Free some space, or point TMPDIR and --work at a larger disk."
            )
        return redact(str(error))
    return str(error)


def _fail(message: str) -> NoReturn:
    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(1)
