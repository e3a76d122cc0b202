from tests.safeguards.remove import ROOT, safeguards


def test_each_safeguard_still_stands_once_in_its_file():
    counts = {each.name: (ROOT / each.file).read_text(encoding="utf-8").count(each.text) for each in safeguards()}
    assert {name: count for name, count in counts.items() if count != 1} == {}
