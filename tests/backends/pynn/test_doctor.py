from dendrotune.storage.workstation import backend_choice


def lines_by_backend(done):
    return {line.split()[0]: line.split(maxsplit=2)[1:] for line in done.stdout.splitlines()}


def test_doctor_lists_what_works_and_how_to_get_the_rest(cli):
    lines = lines_by_backend(cli("doctor"))
    assert list(lines) == ["virtual", "ideal", "neuron", "bss2"]
    assert lines["ideal"][0] == "ok"
    assert "(simulated)" in lines["ideal"][1]
    assert lines["bss2"][0] == "missing"
    assert "launcher" in lines["bss2"][1]


def test_only_settings_that_work_are_saved(cli, rig):
    arguments = ("doctor", "--backend", "bss2", "--launcher", rig.launcher, "--save")
    assert "circuits 6 to 15" in cli(*arguments, "--first-circuit", 6).stdout
    rig.configure(chip="zeromock")
    assert "a mock, not a chip" in cli(*arguments, status=1).stderr
    assert backend_choice("bss2") == rig.choice(first_circuit=6)
