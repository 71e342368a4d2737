"""Data sets that are classes with one `getitem_<key>` method for each key."""

import inspect
from collections.abc import Callable, Mapping, Sized
from typing import Any, get_args, get_origin

from typing_extensions import TypeVar, is_typeddict

from typedflow.core.runtime.call import stopped
from typedflow.data.case_dataset import CaseDataset, Sample, not_shuffled_error
from typedflow.data.config.protocol import DataConfig
from typedflow.data.own_values import own_tensors
from typedflow.data.sample_keys import sample_keys, select_fields
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.fields import SampleField

Wrapped = TypeVar("Wrapped", default=dict[str, Any])

_PREFIX = "getitem_"


class GetitemDataset(CaseDataset[Sample]):
    """A data set that you write as `__len__` and one method `getitem_<key>(index)` for each key.

    | It is given | It calls | The results are |
    |---|---|---|
    | nothing | every method | as returned |
    | a sample type, as in `GetitemDataset[Sample]` | the methods for its keys | as returned |
    | a config | those that the pipeline or the sample type needs | tensors, checked against the data spec |

    A subclass with its own `__init__` passes the config on with `super().__init__(config)`; without a config
    it need not call that. Given a config, values that float32 would harm are refused: subtract a reference
    value, or return float32. Read-only arrays are copied, so map large files with `mmap_mode="c"`.

    The class has all its cases, whatever the config's splits say. Train on a store that `convert` has made of
    it, or give it only the training cases.

    Under `time`, an output is `[rows, steps, width]`: one window for a pipeline, or a whole trajectory for
    `convert` and `measure`.

    A method `pre_getitem(index)` runs first for each case. If it returns a dict, each `getitem_` method gets
    the entries that it takes by keyword. `post_getitem(index, that_dict)` runs last, also after an error.

    Args:
        config: Says which keys to read, and what they must hold.
        sample: A TypedDict of the keys to read, in place of the class's type argument.
        targets: False leaves out the outputs, for cases that were never simulated. It needs `config`.

    >>> class Squares(GetitemDataset):
    ...     def __len__(self): return 4
    ...     def getitem_area(self, index): return index**2
    >>> Squares()[3]
    {'area': 9, 'index': 3}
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
        self, config: DataConfig | None = None, sample: type[Sample] | None = None, *, targets: bool = True
    ) -> None:
        declared = sample or self.__sample
        if config is not None:
            if config.draw_blocks:
                raise not_shuffled_error(type(self._getitem_owner()).__name__)
            self.__fields = select_fields(config, declared, targets)
            self.__keys = self.__choose({key: field.optional for key, field in self.__fields.items()})
        elif not targets:
            raise ConfigError("`targets=False` needs the config, which says which keys are targets.")
        elif declared:
            self.__keys = self.__choose(sample_keys(declared))

    @staticmethod
    def wrap(
        source: Sized,
        config: DataConfig | None = None,
        sample: type[Wrapped] | None = None,
        *,
        targets: bool = True,
    ) -> "GetitemDataset[Wrapped]":
        """A data set over an object that cannot change its base class.

        `source` needs a length and `getitem_<key>` methods. Its hooks and the other arguments are as for a
        subclass.
        """
        return _Wrapper(source, config, sample, targets)

    def case_name(self, index: int) -> str:
        """The name of a case in errors, splits and stores. Unless you override it, that is the index."""
        return str(index)

    def _getitem_owner(self) -> object:
        return self

    def _read_case(self, index: int) -> Mapping[str, object]:
        if self.__keys is None:
            self.__keys = self.__choose(sample_keys(self.__sample) if self.__sample else None)
        shared = self.__call_method("pre_getitem", index)
        offered = shared if isinstance(shared, Mapping) else {}
        try:
            values = {key: self.__call_method(_PREFIX + key, index, offered) for key in self.__keys}
        finally:
            self.__call_method("post_getitem", index, more=(shared,))
        if self.__fields is None:
            return values
        return own_tensors(self.case_name(index), values, self.__fields, f"the result of {_PREFIX}{{key}}")

    def __call_method(
        self,
        name: str,
        index: int,
        offered: Mapping[str, object] | None = None,
        more: tuple[object, ...] = (),
    ) -> object:
        """Call a method, if there is one, with as much of `more` and of `offered` as it takes."""
        if not hasattr(self._getitem_owner(), name):
            return None
        method, named = getattr(self._getitem_owner(), name), {}
        if offered or more:
            parameters = list(inspect.signature(method).parameters.values())[1:]
            takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
            names = {each.name for each in parameters}
            named = {key: value for key, value in (offered or {}).items() if takes_all or key in names}
            more = more[: len(parameters)]
        try:
            return method(index, *more, **named)
        except StopIteration as error:
            raise stopped(f"{name}, for case {quoted(self.case_name(index))}") from error
        except Exception as error:
            error.add_note(f"In {name}, for case {quoted(self.case_name(index))}.")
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
        self, source: Sized, config: DataConfig | None, sample: type[Sample] | None, targets: bool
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
