from collections.abc import Iterable, Mapping
from typing import TypeAlias

from google.protobuf.internal.containers import (
    MessageMap,
    RepeatedCompositeFieldContainer,
    RepeatedScalarFieldContainer,
)
from google.protobuf.message import Message

_Note: TypeAlias = Note
_Tempo: TypeAlias = Tempo
_TimeSignature: TypeAlias = TimeSignature

class Note(Message):
    pitch: int
    velocity: int
    start_time: float
    end_time: float
    instrument: int
    program: int
    is_drum: bool
    def __init__(
        self,
        *,
        pitch: int = ...,
        velocity: int = ...,
        start_time: float = ...,
        end_time: float = ...,
        instrument: int = ...,
        program: int = ...,
        is_drum: bool = ...,
    ) -> None: ...

class TimeSignature(Message):
    time: float
    numerator: int
    denominator: int
    def __init__(self, *, time: float = ..., numerator: int = ..., denominator: int = ...) -> None: ...

class Tempo(Message):
    time: float
    qpm: float
    def __init__(self, *, time: float = ..., qpm: float = ...) -> None: ...

class NoteSequence(Message):
    Note: TypeAlias = _Note
    Tempo: TypeAlias = _Tempo
    TimeSignature: TypeAlias = _TimeSignature
    id: str
    filename: str
    collection_name: str
    ticks_per_quarter: int
    total_time: float
    @property
    def time_signatures(self) -> RepeatedCompositeFieldContainer[TimeSignature]: ...
    @property
    def tempos(self) -> RepeatedCompositeFieldContainer[Tempo]: ...
    @property
    def notes(self) -> RepeatedCompositeFieldContainer[Note]: ...
    def __init__(
        self,
        *,
        id: str = ...,
        filename: str = ...,
        collection_name: str = ...,
        ticks_per_quarter: int = ...,
        time_signatures: Iterable[TimeSignature] = ...,
        tempos: Iterable[Tempo] = ...,
        notes: Iterable[Note] = ...,
        total_time: float = ...,
    ) -> None: ...

class BytesList(Message):
    @property
    def value(self) -> RepeatedScalarFieldContainer[bytes]: ...
    def __init__(self, *, value: Iterable[bytes] = ...) -> None: ...

class FloatList(Message):
    @property
    def value(self) -> RepeatedScalarFieldContainer[float]: ...
    def __init__(self, *, value: Iterable[float] = ...) -> None: ...

class Int64List(Message):
    @property
    def value(self) -> RepeatedScalarFieldContainer[int]: ...
    def __init__(self, *, value: Iterable[int] = ...) -> None: ...

class Feature(Message):
    @property
    def bytes_list(self) -> BytesList: ...
    @property
    def float_list(self) -> FloatList: ...
    @property
    def int64_list(self) -> Int64List: ...
    def __init__(
        self, *, bytes_list: BytesList = ..., float_list: FloatList = ..., int64_list: Int64List = ...
    ) -> None: ...

class Features(Message):
    @property
    def feature(self) -> MessageMap[str, Feature]: ...
    def __init__(self, *, feature: Mapping[str, Feature] = ...) -> None: ...

class FeatureList(Message):
    @property
    def feature(self) -> RepeatedCompositeFieldContainer[Feature]: ...
    def __init__(self, *, feature: Iterable[Feature] = ...) -> None: ...

class FeatureLists(Message):
    @property
    def feature_list(self) -> MessageMap[str, FeatureList]: ...
    def __init__(self, *, feature_list: Mapping[str, FeatureList] = ...) -> None: ...

class SequenceExample(Message):
    @property
    def context(self) -> Features: ...
    @property
    def feature_lists(self) -> FeatureLists: ...
    def __init__(self, *, context: Features = ..., feature_lists: FeatureLists = ...) -> None: ...

class Example(Message):
    @property
    def features(self) -> Features: ...
    def __init__(self, *, features: Features = ...) -> None: ...
