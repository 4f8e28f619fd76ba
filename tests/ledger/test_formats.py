"""Stored formats change only on purpose."""

import zlib
from dataclasses import fields

import msgspec
import numpy as np
import pytest
from samples import FEATURES, REFERENCE, draw

import govern
from govern.errors import DamagedLedger
from govern.ledger.formats import Stored, blobs, digest, entries
from govern.metrics.evidence.sample import Sample
from govern.metrics.registry import Measurement
from govern.policy.verdicts import Verdict


def layout(module):
    """Each stored type's kind, and the names of its fields as they are written."""
    kinds = [each for each in vars(module).values() if isinstance(each, type) and issubclass(each, Stored)]
    return sorted((getattr(each, "KIND", each.__name__), each.__struct_encode_fields__) for each in kinds)


def test_the_released_formats_are_unchanged():
    """Before changing these digests, add a format or a migration that reads what is already stored."""
    assert (entries.FORMAT, digest(layout(entries)), digest(layout(blobs))) == (
        2,
        "e835f4170b7edbf17bde4300eda1caea",
        "b2ef2861ff4b496f6a0c885d1e453424",
    )


@pytest.mark.parametrize(
    ("stored", "held"),
    [(blobs.StoredFigure, Measurement), (blobs.StoredVerdict, Verdict), (blobs.StoredSample, Sample)],
)
def test_nothing_in_memory_is_left_out_of_its_format(stored, held):
    assert set(stored.__struct_fields__) == {field.name for field in fields(held)}


def test_figures_and_evidence_come_back_as_they_were():
    assessment = govern.assess(draw(1, 2000), "p", "y", by="g", reference=REFERENCE, features=FEATURES)
    assert blobs.FIGURES.decode(blobs.FIGURES.encode(assessment.measurements)) == list(assessment.measurements)
    evidence = assessment.views()[0].evidence
    restored = blobs.EVIDENCE.decode(blobs.EVIDENCE.encode(evidence))
    assert list(restored) == list(evidence)
    assert all(np.array_equal(restored[key].matrix, evidence[key].matrix) for key in evidence)


def test_a_renamed_field_is_an_error_and_not_a_missing_value():
    [figure] = msgspec.msgpack.decode(msgspec.msgpack.encode([Measurement("recall", value=0.5)]))
    figure["estimate"] = figure.pop("value")
    with pytest.raises(DamagedLedger, match="figures/1"):
        blobs.FIGURES.decode(blobs.FIGURES.header + zlib.compress(msgspec.msgpack.encode([figure])))


def test_a_blob_of_another_format_is_refused():
    with pytest.raises(DamagedLedger, match="not in the format"):
        blobs.FIGURES.decode(blobs.FIGURES.encode([]).replace(b"/1", b"/2", 1))
