"""The report of a reproduction, as Markdown."""

from collections.abc import Sequence

from dendrotune.jobs.paper.claims import Claim, fitted_claims, predicted_claims
from dendrotune.jobs.paper.experiments import Paper


def report(paper: Paper, pictures: Sequence[str]) -> str:
    backend, seed = paper.sweep.backend, paper.sweep.experiment.search.seed
    fitted = "Virtual chip 0 was fitted to these figures, so there they test only the fit."
    predicted = "Nothing in the virtual chip was fitted to these."
    paragraphs = [
        "# Reproduction of Stock et al., Open Research Europe 3:144",
        f"Back end: {backend.label}. Seed {seed}. {score(paper)}",
        f"## Fitted\n\n{fitted}\n\n{_table(list(fitted_claims(paper)))}",
        f"## Predicted\n\n{predicted}\n\n{_table(list(predicted_claims(paper)))}",
        "## Figures",
        *(f"{name}\n\n![{name}]({name}.png)" for name in pictures),
    ]
    return "\n\n".join(paragraphs) + "\n"


def score(paper: Paper) -> str:
    fitted, predicted = list(fitted_claims(paper)), list(predicted_claims(paper))
    return (
        f"Met: {sum(claim.met for claim in fitted)} of {len(fitted)} fitted figures, and "
        f"{sum(claim.met for claim in predicted)} of {len(predicted)} predicted ones."
    )


def _table(claims: Sequence[Claim]) -> str:
    rows = [(*claim[:4], "met" if claim.met else "**not met**") for claim in claims]
    head = [("Fig.", "The paper", "Computed", "Test", "Result"), ("---",) * 5]
    return "\n".join(f"| {' | '.join(row)} |" for row in [*head, *rows])
