from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from longtail import InputError
from longtail.settings import validate_settings


@dataclass
class Settings:
    steps: int | None
    dropout: float
    paper: bool
    train: str | Path | Sequence[str | Path]


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [("steps", None, None), ("dropout", 1, 1.0), ("dropout", np.float64(0.5), 0.5), ("train", Path("a"), Path("a"))],
)
def test_a_valid_value_gets_the_type_of_its_field(key, value, expected):
    (actual,) = validate_settings({key: value}, Settings).values()
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"stepz": 1}, "unknown setting 'stepz'; did you mean 'steps'"),
        ({"steps": 1.0}, "steps must be a whole number, not 1.0"),
        ({"dropout": True}, "dropout must be a number, not True"),
        ({"dropout": None}, "dropout must be a number, not None"),
        ({"paper": "yes"}, "paper must be true or false, not 'yes'"),
        ({"train": {"a", "b"}}, "train cannot be a set"),
    ],
)
def test_an_invalid_setting_is_named(values, message):
    with pytest.raises(InputError, match=message):
        validate_settings(values, Settings)
