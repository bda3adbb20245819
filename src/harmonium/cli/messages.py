"""What the commands print: results on standard output, and one line per notice or error on standard error."""

import atexit
import gc
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


class Interrupted(click.ClickException):
    exit_code = 130

    def show(self, file: Any = None) -> None:
        notify(self.message)


class _UsageMistake(click.ClickException):
    exit_code = 2


class OneLineGroup(click.Group):
    """A group whose commands report mistakes with neither a traceback nor a screen of usage."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """As a program of its own. Searching the libraries' objects for cycles would take a third of a short run."""
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _one_line_messages():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_messages():
            return super().invoke(ctx)


def notify(message: str) -> None:
    click.echo(_one_line(message), err=True)


def report(text: str, fields: Mapping[str, Any], as_json: bool) -> None:
    """Print a command's result, for people or for programs."""
    click.echo(json.dumps(fields, default=lambda numpy_value: numpy_value.tolist()) if as_json else text)


def report_rows(output: Path, shape: tuple[int, ...], as_json: bool) -> None:
    n_rows, n_columns = (*shape, 1) if len(shape) == 1 else shape[-2:]
    fields = {"output": str(output), "n_rows": n_rows, "n_columns": n_columns}
    report(f"Wrote {output}: {' x '.join(map(str, shape))} values.", fields, as_json)


@contextmanager
def _one_line_messages() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: notify(f"Warning: {_with_options(str(message))}")
        try:
            yield
        except click.exceptions.NoArgsIsHelpError, BrokenPipeError:
            # click shows the help for the first, and ends quietly on the second.
            raise
        except click.UsageError as error:
            hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
            raise _UsageMistake(_one_line(error.format_message() + hint)) from error
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            raise click.ClickException(_one_line(cause)) from error
        except MemoryError as error:
            detail = f" ({_with_options(str(error))})" if str(error) else ""
            raise click.ClickException(
                _one_line(f"Out of memory{detail}. Use fewer rows, samples, chains or hidden units.")
            ) from error
        except ValueError as error:
            raise click.ClickException(_one_line(_with_options(str(error)))) from error
        except KeyboardInterrupt:
            raise Interrupted("Interrupted.") from None


def _with_options(message: str) -> str:
    """Put an estimator's advice about its parameters in terms of options."""
    message = re.sub(r"visible=\{'?(.+?)'?: '(\w+)'\}", r"--column '\1=\2'", message)
    message = re.sub(r"device='([\w:]+)'", r"--device \1", message)
    return message.replace("`visible`", "--visible or --column").replace("the model's effort", "--effort")


def _one_line(message: str) -> str:
    return " ".join(message.splitlines())
