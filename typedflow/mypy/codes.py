"""The error codes. Each has a section in docs/error-codes.md."""

from mypy.errorcodes import ErrorCode

_DESCRIPTIONS = {
    "type": "Check that the class on an edge fits",
    "key": "Check that needed keys are there, and that new keys are free",
    "dtype": "Check the dtypes on an edge",
    "shape": "Check the number and the sizes of axes",
    "rows": "Check that paired tensors are of one point set",
    "index": "Check that an index points to the rows it is used on",
    "order": "Check that sample stages come before the collator",
    "port": "Check the names of outputs and inputs",
    "graph": "Check the form and the topology of a DAG",
    "signature": "Check what a stage or a pipeline is declared as",
}

UNVERIFIED = ErrorCode("typedflow-unverified", "Report edges that cannot be verified", "typedflow", False)
BY_NAME = {
    f"typedflow-{name}": ErrorCode(f"typedflow-{name}", description, "typedflow")
    for name, description in _DESCRIPTIONS.items()
}
SIGNATURE = BY_NAME["typedflow-signature"]
