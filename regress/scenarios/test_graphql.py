"""Our GraphQL engine and the reference, graphql-js, answer the same requests alike."""

import json

from harness import BUILD
from harness.reference import run_reference


def test_random_requests_are_refused_or_answered_as_by_the_reference():
    report = json.loads(run_reference("compare.js", BUILD / "graphql/drive", 1000))
    assert report["differences"][:3] == []
    assert min(report["refused"], report["partial"], report["whole"]) > 100
