"""The error codes. docs/checking.md describes each."""

from mypy.errorcodes import ErrorCode

_DESCRIPTIONS = {
    "type": "Check that the class on an edge fits",
    "key": "Check that needed keys are there, and that new keys are free",
    "dtype": "Check the dtypes on an edge",
    "shape": "Check the number and the sizes of axes",
    "layout": "Check the order of the axes of a grid and of time",
    "rows": "Check that paired tensors are of one point set",
    "index": "Check that an index points to the rows it is used on",
    "unfed": "Report an optional key that nothing feeds, while a similar one goes unused",
    "unit": "Check the units on an edge, and that physical and normalized values are kept apart",
    "delta": "Check that changes in time and states are kept apart",
    "columns": "Check which keys a packed tensor was joined from, and in what order",
    "normalized": "Check that no key is normalized twice",
    "order": "Check that sample stages come before the collator",
    "port": "Check the names of outputs and inputs",
    "graph": "Check the form and the topology of a DAG",
    "signature": "Check what a stage or a pipeline is declared as",
    "crash": "Report an expression that the plugin has failed on",
}

UNVERIFIED = ErrorCode("typedflow-unverified", "Report edges that cannot be verified", "typedflow", False)
BY_NAME = {
    f"typedflow-{name}": ErrorCode(f"typedflow-{name}", description, "typedflow")
    for name, description in _DESCRIPTIONS.items()
}
CRASH = BY_NAME["typedflow-crash"]
UNFED = BY_NAME["typedflow-unfed"]
SIGNATURE = BY_NAME["typedflow-signature"]
