"""Read a YAML file so that every later complaint can name its line."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean

from govern.config import limits
from govern.errors import InputError, redact, suggest

Place = tuple[str | int, ...]
VARIABLE = re.compile(r"\$\{(\w+)\}")


class Strict(BaseModel):
    """Settings that refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=False)


Model = TypeVar("Model", bound=BaseModel)


@dataclass
class Document:
    path: Path
    text: str
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    unset: dict[Place, str] = field(default_factory=dict)
    """Environment variables that the file names and that are not set."""

    def problem(self, place: Sequence[str | int], message: str) -> str:
        known = tuple(place)
        while known and known not in self.lines:
            known = known[:-1]
        return f"{shown(self.path)}:{self.lines.get(known, 1)}: {message}"

    def parse(self, model: type[Model]) -> Model:
        """The file as `model`, or an error that lists everything wrong with it."""
        try:
            return model.model_validate(self.data, context={"base": self.path.parent})
        except ValidationError as error:
            complaints = sorted(explain(error, model), key=lambda item: self.lines.get(item[0], 0))
            raise InputError("\n".join(self.problem(place, message) for place, message in complaints)) from None


def parse_arguments(model: type[Model], arguments: Mapping[str, Any]) -> Model:
    """Settings that come from a call, and so have no file or line."""
    try:
        return model.model_validate(arguments)
    except ValidationError as error:
        raise InputError("\n".join(message for _, message in explain(error, model))) from None


def shown(path: Path | str) -> str:
    """A path as the user would type it here, or a URL without its login and signature."""
    if "://" in str(path):
        return re.sub(r"\?.*=.*", "", redact(path))
    path = Path(path)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def read(path: Path, *, environment: bool = False) -> Document:
    """Read YAML 1.2, in which `yes` and `NO` are text. With `environment`, fill in each `${NAME}`."""
    text = ""
    try:
        if path.stat().st_size > limits.YAML_BYTES:
            raise InputError(f"{shown(path)}: larger than the limit of {limits.YAML_BYTES:,} bytes for a YAML file.")
        text = path.read_text(encoding="utf-8-sig")
        document = Document(path, text)
        document.data = _plain(YAML().load(text), (), document, environment)
    except OSError as error:
        raise InputError(f"{shown(path)}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{shown(path)}: not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{shown(path)}: nested too deeply.") from None
    except (YAMLError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(_syntax_problem(error, path, text)) from None
    if not isinstance(document.data, dict):
        raise InputError(document.problem((), "expected settings written as `key: value` lines."))
    return document


def _syntax_problem(error: Exception, path: Path, text: str) -> str:
    # The parser's own text quotes the line, which may hold a secret.
    problem = getattr(error, "problem", None) or "not readable"
    mark = getattr(error, "problem_mark", None)
    if isinstance(error, DuplicateKeyError):
        problem = problem.split(" with value")[0].replace("found duplicate", "repeated")
    elif "character '\\t'" in problem:
        problem = "found a tab. Indent with spaces"
    elif mark and (odd_space := re.search("[:-]\u00a0|^ *\u00a0", text, re.M)):
        odd_line = text.count("\n", 0, odd_space.start()) + 1
        problem += f". Line {odd_line} has a no-break space: retype it as a plain one"
    line = mark.line + 1 if mark else 1
    return f"{shown(path)}:{line}: not valid YAML: {problem}."


def _children(node: Mapping[Any, Any] | list[Any]) -> Iterator[tuple[Any, str | int, Any]]:
    """Each child's key as the parser has it, its name in a `Place`, and the child."""
    if isinstance(node, list):
        for at, child in enumerate(node):
            yield at, at, child
    else:
        for key, child in node.items():
            name = str(key).lower() if isinstance(key, bool) else str(key)
            yield key, name, child


def _plain(node: Any, place: Place, document: Document, environment: bool) -> Any:
    if len(document.lines) > limits.YAML_VALUES:
        raise InputError(f"{shown(document.path)}: expands to more than {limits.YAML_VALUES:,} values.")
    if isinstance(node, Mapping | list):
        marks = getattr(getattr(node, "lc", None), "data", None) or {}
        children = {}
        for key, name, child in _children(node):
            document.lines[*place, name] = marks[key][0] + 1 if key in marks else document.lines.get(place, 1)
            children[name] = _plain(child, (*place, name), document, environment)
        return children if isinstance(node, Mapping) else list(children.values())
    if isinstance(node, str) and environment:
        for variable in VARIABLE.findall(node):
            if not os.environ.get(variable):
                document.unset[place] = variable
        return VARIABLE.sub(lambda match: os.environ.get(match[1]) or match[0], str(node))
    if isinstance(node, bool | ScalarBoolean):
        return bool(node)
    if isinstance(node, datetime):  # the parser's own class loses its zone when copied
        return datetime.combine(node.date(), node.timetz())
    for kind in (str, int, float):
        if isinstance(node, kind):
            return kind(node)
    return node


def explain(error: ValidationError, model: type[BaseModel]) -> Iterator[tuple[Place, str]]:
    """Pydantic's complaints in plain words. They never quote a value, which may be a secret, unless asked to."""
    details = error.errors()
    hints = {}
    for detail in details:
        if detail["type"] == "extra_forbidden":
            hints[detail["loc"]] = suggest(detail["loc"][-1], _keys(model, detail["loc"][:-1]), shown=40)
    for detail in details:
        place = detail["loc"]
        kind = detail["type"]
        key = next((part for part in reversed(place) if isinstance(part, str)), "")
        if kind == "extra_forbidden":
            yield place, f"unknown key '{key}'. {hints[place]}"
        elif kind == "missing":
            misspelled = any(at[:-1] == place[:-1] and f"'{key}'" in hint for at, hint in hints.items())
            if not misspelled:
                yield place, f"'{key}' is required."
        elif kind == "too_short" and detail["input"]:
            continue  # its items are there, and have complaints of their own
        elif kind == "literal_error":
            choices = re.findall(r"'([^']*)'", detail["ctx"]["expected"])
            given = "" if detail["input"] is None else detail["input"]
            wrong = "is empty" if given == "" else f"'{given}' is not allowed"
            yield place, f"{key}: {wrong}. {suggest(given, choices)}"
        else:
            message = detail["msg"].removeprefix("Value error, ").replace("Input should be", "should be")
            message = re.sub(r"a valid dictionary.*", "`key: value` settings", message).replace("valid tuple", "list")
            if message[-1] not in ".?":
                message += "."
            if key:
                message = f"{key}: {message}"
            yield place, message


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)


def _keys(model: type[BaseModel], place: Place) -> list[str]:
    def fields(of: type[BaseModel]) -> dict[str, Any]:
        return {info.alias or name: info.annotation for name, info in of.model_fields.items()}

    previous: Any = None
    for part in place:
        # The name that the user gave an entry of a mapping is no field, even when it is spelled like one.
        if getattr(previous, "__origin__", None) is dict or part not in fields(model):
            previous = None
            continue
        previous = fields(model)[str(part)]
        model = next(_models(previous), model)
    return list(fields(model))
