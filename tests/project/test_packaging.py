import subprocess
import sys
import zipfile

from world import ROOT


def test_the_wheel_has_one_top_level_package_with_all_its_files(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    names = set(zipfile.ZipFile(next(tmp_path.glob("mlflow_govern-*.whl"))).namelist())
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"govern"}
    sources = {str(path.relative_to(ROOT)) for path in (ROOT / "govern").rglob("*.*") if "__pycache__" not in str(path)}
    starters = {
        f"govern/starters/{path.relative_to(ROOT)}"
        for kind in ("policies", "expectations")
        for path in (ROOT / kind).rglob("*.*")
    }
    assert names >= sources | starters
