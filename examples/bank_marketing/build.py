"""Build a govern project from UCI's Bank Marketing data (Moro, Laureano and Cortez, 2011).

usage: python examples/bank_marketing/build.py PATH/TO/bank-full.csv [DIR]
"""

import argparse
import shutil
import warnings
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from govern.config.starters import starters

HERE = Path(__file__).parent
MODEL = "term-deposit"
NUMBERS = ["age", "balance", "campaign", "pdays", "previous"]
CATEGORIES = ["job", "marital", "education", "default", "housing", "loan", "contact", "poutcome"]
# `duration` is known only after the call, so it would leak the outcome.
FEATURES = NUMBERS + CATEGORIES
REFERENCE, LIVE, DELAY = pd.Timestamp("2008-08-01"), pd.Timestamp("2008-09-01"), pd.Timedelta(days=14)


def read_calls(path: Path) -> pd.DataFrame:
    """The file is in date order but has no year: it starts in 2008, and the year rises whenever the month falls."""
    calls = pd.read_csv(path, sep=";")
    month = pd.to_datetime(calls.month, format="%b").dt.month
    year = 2008 + (month.diff() < 0).cumsum()
    called_on = pd.to_datetime(pd.DataFrame({"year": year, "month": month, "day": calls.day}))
    return calls.assign(id=range(1, len(calls) + 1), called_on=called_on)


def train(calls: pd.DataFrame) -> Pipeline:
    inputs = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), CATEGORIES))
    return make_pipeline(inputs, LogisticRegression(max_iter=1000)).fit(calls[FEATURES], calls.y)


def register(model: Pipeline, example: pd.DataFrame, folder: Path) -> None:
    import mlflow

    # The hint about integer columns does not apply: this data has no missing values.
    warnings.filterwarnings("ignore", "Hint: Inferred schema")
    mlflow.set_tracking_uri(f"sqlite:///{folder / '.govern' / 'mlflow.db'}")
    experiment = mlflow.create_experiment("training", (folder / ".govern" / "artifacts").as_uri())
    with mlflow.start_run(experiment_id=experiment):
        logged = mlflow.sklearn.log_model(
            model,
            name="model",
            registered_model_name=MODEL,
            pyfunc_predict_fn="predict_proba",
            signature=mlflow.models.infer_signature(example, model.predict_proba(example)),
            pip_requirements=mlflow.sklearn.get_default_pip_requirements(include_skops=True),
        )
    mlflow.MlflowClient().set_registered_model_alias(MODEL, "champion", logged.registered_model_version)


def build(source: Path, folder: Path) -> None:
    calls = read_calls(source)
    model = train(calls[calls.called_on < REFERENCE])
    calls["p_subscribe"] = model.predict_proba(calls[FEATURES])[:, 1]
    live, columns = calls[calls.called_on >= LIVE], ["id", "called_on", *FEATURES, "p_subscribe"]

    shutil.copytree(HERE / "project", folder, dirs_exist_ok=True)
    shutil.copy(starters("policies") / "baseline.yaml", folder / "policies")
    data = folder / "data"
    for made in (data, folder / ".govern"):
        made.mkdir()
    calls[calls.called_on.between(REFERENCE, LIVE, "left")][[*columns, "y"]].to_csv(data / "reference.csv", index=False)
    live[columns].to_parquet(data / "predictions.parquet", index=False)
    live[["id", "y"]].assign(known_on=live.called_on + DELAY).to_csv(data / "outcomes.csv", index=False)
    register(model, live[FEATURES], folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="the path of bank-full.csv")
    parser.add_argument("folder", type=Path, nargs="?", default=Path("bank-marketing"), help="where to build it")
    arguments = parser.parse_args()
    if not arguments.source.is_file():
        parser.error(f"{arguments.source} does not exist")
    if arguments.folder.exists() and any(arguments.folder.iterdir()):
        parser.error(f"{arguments.folder} is not empty")
    build(arguments.source, arguments.folder.absolute())
    print(f"Built {arguments.folder}. Next: govern run --project {arguments.folder} --as-of 2010-12-15")


if __name__ == "__main__":
    main()
