from tests.safeguards.remove import ROOT, safeguards


def test_each_safeguard_still_stands_once_in_its_file():
    counts = {each.name: (ROOT / each.file).read_text(encoding="utf-8").count(each.text) for each in safeguards()}
    assert {name: count for name, count in counts.items() if count != 1} == {}


def test_each_safeguard_names_a_test_that_exists():
    tests = {each.test.partition("[")[0] for each in safeguards()}
    for file, _, name in (test.partition("::") for test in sorted(tests)):
        assert f"def {name}(" in (ROOT / file).read_text(encoding="utf-8"), f"{file}::{name}"
