"""The starter files, and the project that `govern init` makes of them."""

from pathlib import Path

from govern.config.sample import simulated_files
from govern.errors import InputError


def starters(kind: str) -> Path:
    """The `policies` or `expectations` folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    built = package / "starters" / kind
    return built if built.is_dir() else package.parent / kind


def write_project(folder: Path) -> list[Path]:
    """Returns the files written. Those that exist are left as they are."""
    if (folder / "govern.yaml").exists():
        raise InputError(f"{folder / 'govern.yaml'} exists already. Nothing was changed.")
    texts = {
        Path("govern.yaml"): Path(__file__).with_name("starter.yaml").read_text(encoding="utf-8"),
        Path(".gitignore"): ".govern/\n",
    }
    texts |= {Path(name): text for name, text in simulated_files().items()}
    for kind in ("policies", "expectations"):
        source = starters(kind)
        for path in sorted(source.rglob("*")):
            if path.is_file():
                texts[kind / path.relative_to(source)] = path.read_text(encoding="utf-8")
    written = [folder / name for name in texts if not (folder / name).exists()]
    try:
        for path in written:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(texts[path.relative_to(folder)], encoding="utf-8")
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from None
    return written
