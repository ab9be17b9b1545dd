from dendrotune.targets.tables import read_table
from tests.jobs.test_suiting import QUICK, RIG, TWO, connect, write_table


def test_the_form_follows_what_a_rig_can_set(user, monkeypatch):
    connect(monkeypatch)
    table = read_table(write_table())
    user.session.document.apply(lambda x: table.applied_to(x).edited(QUICK), "Import")
    user.use_function(RIG)
    run = user.run()
    assert (run.status, user.experiment.neuron.tune) == ("finished", TWO)
    assert user.experiment.asks_the_same(run.experiment)
    assert "tunes leak, coupling" in user.banner
