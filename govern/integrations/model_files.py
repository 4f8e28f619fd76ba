"""MLflow model folders: open one, and write one that callers can use in its place."""

import re
import shutil
import sys
import warnings
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import packages_distributions
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from govern.scratch import scratch_folder


@dataclass(frozen=True)
class Saved:
    """A model version's folder on this machine."""

    folder: Path

    @cached_property
    def meta(self) -> Any:
        from mlflow.models import Model

        return Model.load(str(self.folder))

    @property
    def is_sklearn(self) -> bool:
        return "sklearn" in self.meta.flavors

    @property
    def pyfunc_settings(self) -> dict[str, Any]:
        return dict(self.meta.flavors.get("python_function", {}))

    @property
    def input_types(self) -> dict[str, str]:
        """By the signature, where it names columns."""
        schema = self.meta.signature and self.meta.signature.inputs
        if not schema or schema.is_tensor_spec() or not schema.has_input_names():
            return {}
        return {column.name: getattr(column.type, "name", "string") for column in schema.inputs}

    @property
    def example(self) -> Any:
        return self.meta.load_input_example(str(self.folder))

    def load(self) -> Any:
        """The estimator itself where there is one with probabilities, else the pyfunc."""
        import mlflow

        with warnings.catch_warnings(action="ignore"):
            if self.is_sklearn:
                return mlflow.sklearn.load_model(str(self.folder))
            return mlflow.pyfunc.load_model(str(self.folder))

    def requirements(self, *more: str) -> list[str]:
        """Its own, with `more` pinned to what is installed here, since that is what wrote the new model."""
        file = self.folder / "requirements.txt"
        lines = file.read_text().splitlines() if file.exists() else []
        pins = {canonicalize_name(name) for name in more}
        kept = []
        for line in filter(None, map(str.strip, lines)):
            package = re.match(r"[\w.-]*", line)
            is_file = line.startswith(("-c", "-r", "--constraint", "--requirement", "#"))
            if not is_file and package and canonicalize_name(package[0]) not in pins:
                kept.append(line)
        return kept + pinned(*dict.fromkeys(more))

    def code(self, apart_from: str) -> list[str]:
        return [
            str(path)
            for path in sorted((self.folder / "code").glob("*"))
            if path.name not in (apart_from, "__pycache__")
        ]


def pinned(*packages: str) -> list[str]:
    return [f"{name}=={installed(name)}" for name in packages]


def signature(inputs: Any, outputs: Any) -> Any:
    """Types only: no example is saved, since that would be a customer's row."""
    from mlflow.models import infer_signature

    with warnings.catch_warnings(action="ignore"):
        return infer_signature(inputs, outputs)


def save_estimator(
    estimator: Any, folder: Path, like: Saved | None, code: Path | None, signed: Any, method: str
) -> None:
    """With the scikit-learn flavour, in `like`'s format."""
    import mlflow.sklearn
    import skops.io

    form = "skops"
    if like and like.is_sklearn:
        form = like.meta.flavors["sklearn"].get("serialization_format", "cloudpickle")
    try:
        foreign = skops.io.get_untrusted_types(data=skops.io.dumps(estimator))
    except Exception:  # skops cannot write every object
        foreign = []
        form = "cloudpickle"
    modules = {name.partition(".")[0] for name in foreign}
    if code:
        modules.discard(code.stem)
    # A class from a trainer's own file cannot be imported where the model is served, so it must travel whole.
    if not modules <= set(sys.modules):
        form = "cloudpickle"
    needs = ["mlflow", "numpy", "pandas", "scipy", "scikit-learn", "skops" if form == "skops" else "cloudpickle"]
    for name in modules - {"sklearn", "numpy", "scipy", "pandas"}:
        needs += packages_distributions().get(name, ())
    code_paths = None
    if code:
        inherited = like.code(code.name) if like else []
        code_paths = [*inherited, str(code)]
    with warnings.catch_warnings(action="ignore"):
        mlflow.sklearn.save_model(
            estimator,
            str(folder),
            code_paths=code_paths,
            serialization_format=form,
            skops_trusted_types=foreign if form == "skops" else None,
            signature=signed or False,
            pip_requirements=like.requirements(*needs) if like else pinned(*needs),
            pyfunc_predict_fn=method,
        )


def save_wrapper(folder: Path, code: Path, plan: str, base: Saved | None, signed: Any) -> None:
    """A pyfunc that `code` loads from its plan and, where there is one, a copy of the base model."""
    import mlflow.pyfunc

    with scratch_folder() as scratch, warnings.catch_warnings(action="ignore"):
        data = Path(scratch, "repaired")
        data.mkdir()
        (data / "plan.json").write_text(plan)
        if base:
            shutil.copytree(base.folder, data / "base", ignore=shutil.ignore_patterns("*input_example*", "__pycache__"))
        needs = ("mlflow", "numpy", "pandas")
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=code.stem,
            data_path=str(data),
            code_paths=[str(code)],
            signature=signed,
            pip_requirements=base.requirements(*needs) if base else pinned(*needs),
        )
