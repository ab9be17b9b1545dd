"""What a job takes, in measurements, hardware runs and time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from dendrotune.text import counted

if TYPE_CHECKING:
    from dendrotune.jobs.job import Job
    from dendrotune.results import Progress, Snapshot

SLOW_SECONDS = 20
"""A job that is expected to take longer says so before it starts."""


class Cost(NamedTuple):
    """What a job is expected to take."""

    measurements: int
    hardware_runs: int
    seconds: float
    most_hardware_runs: int = 0

    @classmethod
    def of(cls, job: Job[Any]) -> Cost:
        from dendrotune.jobs.costs import most_hardware_runs

        return cls(job.planned, job.planned_hardware_runs, job.seconds, most_hardware_runs(job))

    @property
    def counts(self) -> str:
        """Its measurements and hardware runs, with their limit if the job may take more."""
        most = self.most_hardware_runs
        limit = f", {most:,} at most" if most > self.hardware_runs else ""
        runs = counted(self.hardware_runs, "hardware run")
        return f"{counted(self.measurements, 'measurement')} ({runs} on the chip{limit})"

    def __str__(self) -> str:
        return f"{self.counts}, about {duration(self.seconds)}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def time_left(progress: Progress) -> str:
    return "" if progress.seconds_left is None else f"{duration(progress.seconds_left)} left"


def hardware_text(result: Snapshot) -> str:
    """The hardware runs that a result took, or that a simulated one would take."""
    if result.hardware_runs is None:
        return ""
    runs = counted(result.hardware_runs, "hardware run")
    return f"the chip would take {runs}" if result.backend.simulated else runs
