"""Data sets that are classes with one `getitem_<key>` method for each key."""

from collections.abc import Callable, Mapping, Sized
from typing import Any, get_args, get_origin

from typing_extensions import TypeVar, is_typeddict

from typedflow.aero.config import AeroConfig
from typedflow.aero.data.dataset import CaseDataset, Sample
from typedflow.aero.data.faults import naming
from typedflow.aero.data.selection import sample_keys, select_fields
from typedflow.aero.data.tensors import as_field, check_rows
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.fields import SampleField

Wrapped = TypeVar("Wrapped", default=dict[str, Any])

_PREFIX = "getitem_"


class GetitemDataset(CaseDataset[Sample]):
    """Subclass this with `__len__` and a method `getitem_<key>(index)` for each key.

    Only the methods for the keys of the sample type, as in `GetitemDataset[Sample]`, are called; with none,
    all are. Given a config, it calls those that the pipeline needs, and makes their results float32
    `[rows, width]` tensors, checked against the data spec. A subclass need not call `__init__`.
    """

    # The defaults serve subclasses that do not call `__init__`, and the names avoid theirs.
    __sample: type[object] | None = None
    __keys: tuple[str, ...] | None = None
    __fields: dict[str, SampleField] | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for base in vars(cls).get("__orig_bases__", ()):
            if get_origin(base) is GetitemDataset and is_typeddict(get_args(base)[0]):
                cls.__sample = get_args(base)[0]

    def __init__(
        self, config: AeroConfig | None = None, sample: type[Sample] | None = None, *, targets: bool = True
    ) -> None:
        declared = sample or self.__sample
        if config is not None:
            self.__fields = select_fields(config, declared, targets)
            self.__keys = self.__choose({key: field.optional for key, field in self.__fields.items()})
        elif not targets:
            raise ConfigError("`targets=False` needs the config, which says which keys are targets.")
        elif declared:
            self.__keys = self.__choose(sample_keys(declared))

    @staticmethod
    def wrap(
        source: Sized,
        config: AeroConfig | None = None,
        sample: type[Wrapped] | None = None,
        *,
        targets: bool = True,
    ) -> "GetitemDataset[Wrapped]":
        """A data set over any object that has a length and `getitem_<key>` methods."""
        return _Wrapper(source, config, sample, targets)

    def case_name(self, index: int) -> str:
        """What errors call a case. Override it where cases have names."""
        return str(index)

    def _getitem_owner(self) -> object:
        return self

    def _read_case(self, index: int) -> Mapping[str, object]:
        if self.__keys is None:
            self.__keys = self.__choose(sample_keys(self.__sample) if self.__sample else None)
        values = {key: self.__call_method(key, index) for key in self.__keys}
        if self.__fields is None:
            return values
        case, tensors = self.case_name(index), {}
        for key, value in values.items():
            with naming(case, key):
                tensors[key] = as_field(value, self.__fields[key], f"the result of {_PREFIX}{key}")
        check_rows(case, tensors, self.__fields)
        return tensors

    def __call_method(self, key: str, index: int) -> object:
        try:
            return getattr(self._getitem_owner(), _PREFIX + key)(index)
        except Exception as error:
            error.add_note(f"In {_PREFIX}{key}, for case {quoted(self.case_name(index))}.")
            raise

    def __choose(self, wanted: Mapping[str, bool] | None) -> tuple[str, ...]:
        """The keys to read, given for each wanted key whether it is optional."""
        owner = self._getitem_owner()
        methods = [name for name in dir(owner) if name.startswith(_PREFIX)]
        if wanted is None:
            if not methods:
                raise ConfigError(
                    f"{type(owner).__name__} has no {_PREFIX}<key> method. Add one for each key."
                )
            return tuple(name.removeprefix(_PREFIX) for name in methods)
        for key, optional in wanted.items():
            if not optional and not hasattr(owner, _PREFIX + key):
                spare = [name for name in methods if name.removeprefix(_PREFIX) not in wanted]
                raise ConfigError(
                    f"{type(owner).__name__} has no method {quoted(_PREFIX + key)}, only {listed(methods)}."
                    f"{did_you_mean(_PREFIX + key, spare)} Add it, as samples need {quoted(key)}."
                )
        return tuple(key for key in wanted if hasattr(owner, _PREFIX + key))


class _Wrapper(GetitemDataset[Sample]):
    def __init__(
        self, source: Sized, config: AeroConfig | None, sample: type[Sample] | None, targets: bool
    ) -> None:
        self._source = source
        super().__init__(config, sample, targets=targets)

    def __len__(self) -> int:
        return len(self._source)

    def case_name(self, index: int) -> str:
        name: Callable[[int], object] = getattr(self._source, "case_name", str)
        return str(name(index))

    def _getitem_owner(self) -> object:
        return self._source
