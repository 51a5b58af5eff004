"""Every command and code block of the README and the tutorial, in one folder, as a user would."""

import re
import shlex
from pathlib import Path

import pytest

import lisamesh
from lisamesh.cli import main

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```|^    (\S[^\n]*)", re.MULTILINE | re.DOTALL)


def follow(page, done):
    names = {}
    for language, code, command in BLOCK.findall((ROOT / page).read_text("utf-8")):
        if language == "toml":
            Path(code.split()[1]).write_text(code)  # its first line is its name
        elif language:
            assert language == "python"
            exec(code, names)
        elif not command.startswith("lisamesh "):
            assert command in (ROOT / ".ci" / "run").read_text().splitlines()
        elif command not in done:
            assert main(shlex.split(command, comments=True)[1:]) == 0, command
            done.add(command)
    return names


def test_the_tutorial_and_the_readme(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tutorial = follow("docs/tutorial.md", done := set())
    assert (
        tutorial["source"].sky.searched_probability(tutorial["ra"].rad, tutorial["dec"].rad) < 0.1
    )
    assert "The true position enters" in Path("results/report.html").read_text("utf-8")

    readme = follow("README.md", done)
    assert (readme["one"].waveform, readme["other"].waveform) == ("IMRPhenomD", "IMRPhenomXAS")
    assert lisamesh.load_results("out").sources[0].snr == pytest.approx(903, abs=4)
    for name in ("out", "results_volume"):
        assert Path(name, "report.html").exists() and Path(name, "source_1", "skymap.fits").exists()
    assert Path("results/source_1/bilby_result.hdf5").exists() and Path("comparison.png").exists()
    assert main(["report", "out", "--truth", "binary1"]) == 0
    assert ">matched<" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "page", sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")]), ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{target}#{anchor}"
