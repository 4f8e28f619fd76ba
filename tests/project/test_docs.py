import re
import runpy

from world import ROOT


def test_generated_files_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs" / "generate.py"))["generated"]().items():
        assert path.read_text() == text, "run python docs/generate.py"


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
