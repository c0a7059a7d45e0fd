"""Typer's command and group classes, with the behaviour that every longtail command shares."""

from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from longtail.cli.streams import STDOUT_PATH, require_stdout


class Command(TyperCommand):
    """A command that refuses a closed stdout before it starts work, unless `--output` replaces stdout."""

    def invoke(self, ctx: Any) -> Any:
        if str(ctx.params.get("output") or STDOUT_PATH) == STDOUT_PATH:
            require_stdout()
        return super().invoke(ctx)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _prepare_help(self.get_params(ctx))
        super().format_help(ctx, formatter)


class Group(TyperGroup):
    """The `longtail` program itself."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _prepare_help(self.get_params(ctx))
        super().format_help(ctx, formatter)


def _prepare_help(parameters: list[Any]) -> None:
    require_stdout()
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""  # Typer's default, <bool>, suggests that a switch takes a value
