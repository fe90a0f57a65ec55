import pytest

from jaxdta.errors import InputError
from jaxdta.io import study_file
from jaxdta.io.study_file import read_study

STUDY = '[defaults]\nhours = 2\n[[case]]\nname = "Zürich 2"\nseed = 1\n[[case]]\nname = 2024\n'


def named(*names):
    return "".join(f"[[case]]\nname = '{name}'\n" for name in names)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_study_is_read_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "s.toml").write_text(STUDY, encoding, newline=newline)
    study = read_study(tmp_path / "s.toml")
    assert study.defaults == {"hours": 2}
    assert list(study.cases.items()) == [("Zürich 2", {"seed": 1}), ("2024", {})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[case]]\nname = a", r"not valid TOML.*line 2"),
        ('[[case]]\nname = "a"\ncounts = "data\\counts.csv"', "Write paths with /"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("[defaults]\nhours = 2", "has no cases"),
        ("[[cases]]\nname = 'a'", r"Begin each with \[\[case\]\]"),
        ("[case]\nname = 'a'", "not a list of tables"),
        ("[[defaults]]\n" + named("a"), "not one table"),
        ("hours = 2\n" + named("a"), "hours stands outside any case"),
        (named("a") + "[[case]]\nhours = 2", "case 2 needs a name"),
        (named("a", "b", "A"), "case 3: the name A is that of case 1"),
        (named("Batch.CSV"), "a file that batch writes"),
        *[
            (named(name), "cannot name a folder")
            for name in ("", "..", "../a", "a/b", "/a", "a\\b", ".a", "a.", "=1+1", "é" * 101)
        ],
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_in_the_file_is_named(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read_study(tmp_path / "s.toml", ["batch.csv"])


@pytest.mark.parametrize("limit", ["MOST_CASES", "MOST_BYTES"])
def test_a_study_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(study_file, limit, 1)
    (tmp_path / "s.toml").write_text(named("a", "b"))
    with pytest.raises(InputError, match="Split the study"):
        read_study(tmp_path / "s.toml")
