"""Every valid document in the shared data, those inside cases included."""

import json

import pytest

from support.shared import CASES, DOCUMENTS


def _valid_documents():
    for param in (*DOCUMENTS, *CASES):
        value = json.loads(param.values[0].read_text(encoding="utf-8"))
        if "expected" not in value:
            yield pytest.param(value, id=param.id)
        elif value["expected"]["valid"]:
            yield pytest.param(value["workflow"], id=param.id)


VALID_DOCUMENTS = list(_valid_documents())
