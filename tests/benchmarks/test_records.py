"""The manual's tables are those of the recorded figures."""

from benchmarks import publish, records, report


def test_the_manual_shows_the_recorded_figures():
    pages = publish.pages()
    stale = [p.name for p, text in pages.items() if p.read_text("utf-8") != text]
    assert not stale, "Run python -m benchmarks.publish"


def test_every_record_is_shown():
    text = "".join(publish.pages().values())
    names = [path.stem for path in records.FOLDER.glob("*.json")]
    assert names
    assert [name for name in names if f"<!-- results: {name} " not in text] == []


def test_a_run_replaces_its_own_rows_and_keeps_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "FOLDER", tmp_path)
    rows = [["a", "x", "1"], ["a", "y", "2"]]
    records.Record("t", ["data", "model", "error"], 2, rows, ["old", "old"]).save()
    row = report.table("t", "data", "model", "error", n_keys=2)
    row("a", "x", 3)
    row("b", "x")
    stored = records.Record.load("t")
    assert stored.rows == [["a", "x", "3"], ["a", "y", "2"], ["b", "x", ""]]
    assert stored.machines[1] == "old"
    assert "scikit-learn" in stored.machines[0]

    report.table("t", "data", "seconds")("a", 9)
    assert records.Record.load("t").rows == [["a", "9"]]
