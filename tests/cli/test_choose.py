from dendrotune.jobs.loading import load_run


def test_a_member_of_the_front_becomes_the_solution(cli):
    search = "--strategy", "nsga-ii", "--budget", "200", "--seed", "1"
    cli("run", "length-amplitude", *search, "--out", "front.json")
    before = load_run("front.json")
    other = 0 if before.chosen else len(before.front) - 1
    assert "Verdict" in cli("choose", "front.json", other, "--out", "other.json").stdout
    after = load_run("other.json")
    assert after.estimate.settings == before.front[other].settings != before.estimate.settings
    assert after.validation != before.validation
    assert "member" in cli("choose", "front.json", 99, status=2).stderr
