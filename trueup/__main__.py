"""The `trueup` command: its list of subcommands, and how an error becomes a message and an exit code."""

import atexit
import errno
import gc
import os
import sys
from typing import Literal, NoReturn

from cyclopts import App, CycloptsError, Group, Parameter

from trueup.model.errors import TrueupError

app = App(
    name="trueup",
    help="Creates a Kubernetes cluster's cloud infrastructure, keeps it true to its manifest, and deletes it.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a completion script for a shell.

    Parameters
    ----------
    shell
        The shell. For bash, put this in ~/.bashrc: `source <(trueup completion bash)`.
    """
    import_commands()
    print(app.generate_completion(prog_name="trueup", shell=shell))


COMMANDS = {
    "Run": {
        "demo": "trueup.local.commands:demo",
        "dev": "trueup.local.commands:dev",
        "worker": "trueup.local.commands:worker",
        "sim": "trueup.local.commands:sim",
        "doctor": "trueup.cli.doctor:doctor",
        "verify": "trueup.verify.command:verify",
    },
    "Change": {
        "plan": "trueup.cli.plan:plan",
        "apply": "trueup.cli.apply:apply",
        "reconcile": "trueup.cli.reconcile:reconcile",
        "pause": "trueup.cli.reconcile:pause",
        "resume": "trueup.cli.reconcile:resume",
        "delete": "trueup.cli.delete:delete",
        "forget": "trueup.cli.delete:forget",
        "machines": "trueup.cli.machines:app",
        "rollout": "trueup.cli.rollout:app",
    },
    "Inspect": {
        "status": "trueup.cli.status:status",
        "list": "trueup.cli.status:list_",
        "discover": "trueup.cli.discover:discover",
        "events": "trueup.cli.events:events",
        "history": "trueup.cli.history:history",
        "get": "trueup.cli.history:get",
        "outputs": "trueup.cli.status:outputs",
        "wait": "trueup.cli.status:wait",
        "kubeconfig": "trueup.cli.access:kubeconfig",
        "authorities": "trueup.cli.access:authorities",
    },
    "Offline": {
        "init": "trueup.cli.init:init",
        "schema": "trueup.cli.init:schema",
        "validate": "trueup.cli.validate:validate",
        "convert": "trueup.cli.validate:convert",
        "graph": "trueup.cli.graph:graph",
        "completion": f"{__name__}:completion",
    },
}
"""Each command's import path, by group. Most of a command's time goes on imports, so it imports only its own module."""
for title, commands in COMMANDS.items():
    group = Group.create_ordered(title)
    for position, (name, path) in enumerate(commands.items()):
        app.command(path, name=name, group=group, sort_key=position)


def import_commands() -> None:
    """Import every command, for what describes them all: the first page of help, completion and the reference."""
    app.resolved_commands()


def _fail(message: object) -> NoReturn:
    """Print an error and exit with 1. A usage error does so too, since 2 means that a plan has changes."""
    from trueup.cli import display

    display.err.print(display.error(message))
    sys.exit(1)


def _discard_output() -> None:
    """Drop what is left of standard output, or Python would try to write it at exit and fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    # Imports make over 100,000 objects and leave no garbage, so a collection during them is wasted. So is one at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
            import_commands()
        code = app(exit_on_error=False, print_error=False)
        sys.stdout.flush()  # Flushing here lets the handlers below see a failure to write.
        sys.exit(code)
    except CycloptsError as error:
        command = " ".join(["trueup", *(error.command_chain or ())])
        _fail(f"{error}\nSee `{command} --help`.")
    except TrueupError as error:
        _fail(error)
    except KeyboardInterrupt:
        detached = "Detached. Any work that had begun goes on; see `trueup status NAME` or `trueup wait NAME`."
        print(f"\n{detached}", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:
        _discard_output()
        sys.exit(1)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        _discard_output()
        _fail(f"cannot write {error.filename or 'a file'}, because the disk is full ({error.strerror})")


if __name__ == "__main__":
    main()
