"""The `bcart` command. A command's module imports JAX and pandas only once the command runs."""

import importlib
import os
import warnings
from typing import Any

import click

from bcart_jax import __version__, _process

# Each is a function of that name, in a module of that name.
_COMMANDS = ("fit", "edit", "predict", "report", "export", "compare")
_OWN_PROCESS = "own process"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        """Show the library's warnings and errors as plain messages."""
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # Click ends quietly, as `bcart predict ... | head` needs.
            except MemoryError as error:
                raise click.ClickException(f"Out of memory. {error}") from error
            except OSError as error:
                where = f": {error.filename!r}" if error.filename else ""
                raise click.ClickException(f"{error.strerror or error}{where}") from error
            except (ValueError, TypeError) as error:
                raise click.ClickException(str(error)) from error


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {message}", err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="bcart")
@click.option(
    "--no-cache",
    is_flag=True,
    envvar="BCART_NO_CACHE",
    show_envvar=True,
    help="Keep no compiled programs on disk.",
)
@click.pass_context
def main(context: click.Context, no_cache: bool) -> None:
    """Bayesian classification and regression trees.

    Try: bcart fit example:kyphosis --target Kyphosis
    """
    # Arrow's own pool reserves 1 GB of address space, which counts under `ulimit -v`.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if context.obj == _OWN_PROCESS:
        _process.take_over(context.invoked_subcommand, keeps_programs=not no_cache)


def run() -> None:
    """The installed command. Another program may call `main`, which leaves its process alone."""
    main(obj=_OWN_PROCESS)
