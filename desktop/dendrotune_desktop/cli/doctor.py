"""doctor and check: testing the back ends, and a solution against NEURON."""

from pathlib import Path
from typing import Any

import click

from dendrotune.errors import BackendError, DendrotuneError, InputError
from dendrotune.registry import BACKENDS
from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.help import command


@command()
@click.argument("source", metavar="[EXPERIMENT]", default="length")
@click.option("--save", is_flag=True, help="If the back end works, keep these settings for it.")
@options.backend_options
def doctor(source: str, save: bool, name: str | None, **settings: Any) -> None:
    """Test which back ends work here, and say how to get the rest.

    Each takes one measurement, of the paper's neuron unless you name an experiment. With --backend,
    only that one is tested, and its failure is an error.
    """
    from dendrotune.api import load_experiment
    from dendrotune.backends.doctor import availability
    from dendrotune.jobs.spot_checks import ConnectionJob
    from dendrotune.storage.workstation import backend_choice, remember, settings_file
    from dendrotune_desktop.cli.drive import drive

    experiment = load_experiment(source)
    if name is not None:
        choice = backend_choice(name, **settings)
        click.echo(drive(ConnectionJob(experiment, choice)).summary)
        if save:
            remember(choice)
            click.echo(f"Saved in {settings_file()}")
        return
    if save or any(value is not None for value in settings.values()):
        raise InputError("say which back end these settings are for, with --backend")
    for choice in map(backend_choice, BACKENDS):
        ready, text = availability(choice)
        state = "missing"
        if ready:
            try:
                state, text = "ok", ConnectionJob(experiment, choice).result().summary
            except (BackendError, InputError) as error:
                state, text = "failed", str(error)
        click.echo(f"{choice.name:<8} {state:<8} {text}")


@command()
@click.argument("solution", type=options.PATH)
@options.field_option("--launcher", "backend.launcher", metavar="COMMAND")
@options.field_option("--timeout", "backend.timeout", type=float, metavar="SECONDS")
def check(solution: Path, **settings: Any) -> None:
    """Check a simulated solution against the NEURON simulator.

    SOLUTION may also be a journal. If the two disagree, the exit status is 1.
    """
    from dendrotune.jobs.loading import load_run
    from dendrotune.jobs.spot_checks import CrossCheckJob, checking_choice
    from dendrotune_desktop.cli.drive import drive

    result = drive(CrossCheckJob(load_run(solution), checking_choice(**settings)))
    if not result.passed:
        raise DendrotuneError(result.summary)
    click.echo(result.summary)
