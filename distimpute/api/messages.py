"""Messages for Python users: notices are logged, and options are named as arguments."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields

from distimpute.api.parameters import Parameters
from distimpute.errors import UserError
from distimpute.telemetry import Event, Notice, Progress, listening

_log = logging.getLogger("distimpute")
_NAMES = "|".join(field.name.replace("_", "-") for field in fields(Parameters))
_WORDS = "or|and|if|is|that|for|names|with|instead"
_OPTION = re.compile(
    rf"(?<![\w'-])--({_NAMES})\b(?: ('[^']*'|[.,](?= |$)|(?!(?:{_WORDS})\b)\w+(?:\.\w+)*))?"
)


@contextmanager
def speaking_python() -> Iterator[None]:
    try:
        with listening(_log_event):
            yield
    except UserError as error:
        error.args = (as_arguments(str(error)),)
        raise


def as_arguments(message: str) -> str:
    """`pass --id new_id` becomes `pass id='new_id'`, and `--edge-source` `edge_source`."""

    def argument(match: re.Match[str]) -> str:
        name, value = match[1].replace("-", "_"), match[2]
        if value is None:
            return f"`{name}`"
        return f"{name}={value if value.startswith(chr(39)) else repr(value)}"

    return _OPTION.sub(argument, message).replace("--no-header", "header=False")


def _log_event(event: Event) -> None:
    if isinstance(event, Notice):
        _log.warning("%s", as_arguments(event.text))
    elif isinstance(event, Progress) and event.finished:
        _log.info("%s: %.1f s", event.stage, event.seconds)
