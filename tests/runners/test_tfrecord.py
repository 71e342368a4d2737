import gzip
import re
import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.runners.capped import run_capped
from tests.runners.stages import Spell
from typedflow.music.messages import Example, NoteSequence, SequenceExample
from typedflow.runners import read_tfrecord, run_pipeline, tf_record_iterator, tfrecord, write_tfrecord
from typedflow.schema.errors import ConfigError, DataError, LimitError

RECORDS = [b"first", b"", b"third record"]
OFFSETS = [0, 21, 37]
WHOLE = b"".join(map(tfrecord.framed, RECORDS))
COMPRESSORS = {"plain": bytes, "gzip": gzip.compress, "zlib": zlib.compress}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my données.tfrecord"


def header(length):
    packed = struct.pack("<Q", length)
    return packed + tfrecord._checksum(packed)


def offset_of(position):
    return max(offset for offset in OFFSETS if offset <= position)


def test_the_layout_follows_the_published_check_value_of_crc32c():
    masked = ((0xE3069283 >> 15 | 0xE3069283 << 17) + 0xA282EAD8) % 2**32
    frame = tfrecord.framed(b"123456789")
    assert frame[:8] == struct.pack("<Q", 9)
    assert frame[12:] == b"123456789" + struct.pack("<I", masked)


@given(st.lists(st.binary(max_size=300), max_size=6), st.sampled_from(sorted(COMPRESSORS)))
def test_records_come_back_as_written(tmp_path_factory, records, compression):
    path = tmp_path_factory.getbasetemp() / "round.tfrecord"
    write_tfrecord(path, records)
    path.write_bytes(COMPRESSORS[compression](path.read_bytes()))
    assert list(read_tfrecord(str(path))) == records


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_a_record_larger_than_a_chunk(path, compression):
    record = bytes(range(256)) * 10_000
    path.write_bytes(COMPRESSORS[compression](tfrecord.framed(record) + WHOLE))
    assert list(read_tfrecord(path)) == [record, *RECORDS]


def test_joined_gzip_files_are_read_to_the_end(path):
    path.write_bytes(gzip.compress(WHOLE) + gzip.compress(WHOLE))
    assert list(read_tfrecord(path)) == RECORDS * 2


@pytest.mark.parametrize("length", [0x8B1F, 0x9C78])
def test_a_length_that_looks_like_a_magic_number_is_a_length(path, length):
    write_tfrecord(path, [bytes(length)])
    assert list(read_tfrecord(path)) == [bytes(length)]


def test_any_flipped_byte_is_reported_with_file_and_offset(path):
    for position in range(len(WHOLE)):
        damaged = bytearray(WHOLE)
        damaged[position] ^= 0x40
        path.write_bytes(damaged)
        with pytest.raises(DataError, match=f"{path.name}.* offset {offset_of(position)} is corrupt"):
            list(read_tfrecord(path))


def test_any_cut_inside_a_record_is_reported_with_file_and_offset(path):
    for size in set(range(len(WHOLE))) - set(OFFSETS):
        path.write_bytes(WHOLE[:size])
        with pytest.raises(DataError, match=f"{path.name}.* offset {offset_of(size)} is cut short"):
            list(read_tfrecord(path))


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_a_cut_or_damaged_compressed_file_never_ends_in_silence(path, compression):
    packed = COMPRESSORS[compression](WHOLE)
    bad_checksum = packed[:-1] + bytes([packed[-1] ^ 1])
    for damaged in [*(packed[:size] for size in range(1, len(packed))), bad_checksum, packed + b"junk"]:
        path.write_bytes(damaged)
        with pytest.raises(DataError, match=f"{path.name}.* offset"):
            list(read_tfrecord(path))


def test_records_before_the_damage_are_yielded_first(path):
    path.write_bytes(WHOLE[:-1])
    records = read_tfrecord(path)
    assert [next(records), next(records)] == RECORDS[:2]
    with pytest.raises(DataError):
        next(records)


@pytest.mark.parametrize(
    ("compression", "length", "message"),
    [
        ("plain", 2**63, "DataError: .*claims 9,223,372,036,854,775,808 bytes, and 3 are left"),
        ("plain", tfrecord.MAX_RECORD_BYTES, "DataError: .*cut short"),
        ("gzip", tfrecord.MAX_RECORD_BYTES, "DataError: .*cut short"),
        ("gzip", tfrecord.MAX_RECORD_BYTES + 1, "LimitError: .*past the limit of 1,073,741,824"),
    ],
)
def test_a_huge_length_is_refused_without_allocating_it(path, compression, length, message):
    path.write_bytes(COMPRESSORS[compression](header(length) + b"abc"))
    done = run_capped("from typedflow.runners import read_tfrecord", "list(read_tfrecord(sys.argv[1]))", path)
    assert re.search(message, done.stderr)


def test_a_file_larger_than_memory_is_streamed(path):
    path.write_bytes(gzip.compress(tfrecord.framed(bytes(2**20))) * 300)
    code = "print(sum(map(len, read_tfrecord(sys.argv[1]))))"
    assert run_capped("from typedflow.runners import read_tfrecord", code, path).stdout == f"{300 * 2**20}\n"


def test_a_record_must_be_bytes(path):
    with pytest.raises(DataError, match=r"is a str\. Give bytes"):
        write_tfrecord(path, [b"1", "2"])
    assert not path.exists()


def test_a_record_that_could_not_be_read_is_not_written(path, monkeypatch):
    monkeypatch.setattr(tfrecord, "MAX_RECORD_BYTES", 5)
    write_tfrecord(path, [b"12345"])
    with pytest.raises(LimitError, match="6 bytes"):
        write_tfrecord(path, [b"1", b"123456"])
    assert list(read_tfrecord(path)) == [b"12345"]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"just some text, and no records", "is no TFRecord"),
        (tfrecord.framed(b"") + tfrecord.framed(b"\xff\xff"), "offset 16 is no NoteSequence"),
        (None, "No such file"),
    ],
)
def test_other_things_in_place_of_the_records(path, content, message):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(DataError, match=message) as caught:
        list(tf_record_iterator(path, NoteSequence))
    assert str(path) in str(caught.value)


def test_real_plain_records_are_read_and_written_alike(shared_data, path):
    real = shared_data / "tfrecord/tfrecord_iterator_test.tfrecord"
    assert list(read_tfrecord(real)) == [b"hello world", b"12345", b"success"]
    write_tfrecord(path, read_tfrecord(real))
    assert path.read_bytes() == real.read_bytes()


def test_real_note_sequences(shared_data):
    sequences = list(tf_record_iterator(shared_data / "tfrecord/notesequences.tfrecord", NoteSequence))
    assert (len(sequences), sum(len(sequence.notes) for sequence in sequences)) == (46, 12952)


def test_real_sequence_examples(shared_data):
    examples = list(tf_record_iterator(shared_data / "tfrecord/sequence_example.tfrecord", SequenceExample))
    assert len(examples) == 4
    kinds = {"x_byte": "bytes_list", "x_float": "float_list", "x_int": "int64_list"}
    assert {key: value.WhichOneof("kind") for key, value in examples[0].context.feature.items()} == kinds
    for key, kind in kinds.items():
        steps = examples[0].feature_lists.feature_list[f"{key}_seq"].feature
        assert [step.WhichOneof("kind") for step in steps] == [kind] * 3


def test_real_examples(shared_data):
    examples = list(tf_record_iterator(shared_data / "tfrecord/example.tfrecord", Example))
    assert len(examples) == 4
    assert list(examples[1].features.feature["x_float"].float_list.value) == list(range(10, 20))


def run_into(path, records):
    run_pipeline(Spell(), map(len, records), path.parent)


@pytest.mark.parametrize("write", [write_tfrecord, run_into])
class TestWhatIsReplaced:
    @pytest.fixture
    def path(self, tmp_path):
        return tmp_path / "dataset.tfrecord"

    @pytest.mark.parametrize("compress", COMPRESSORS.values())
    @pytest.mark.parametrize("content", [WHOLE, b""])
    def test_earlier_records_are(self, write, path, content, compress):
        path.write_bytes(compress(content))
        write(path, [b"1"])
        assert list(read_tfrecord(path)) == [b"1"]

    @pytest.mark.parametrize("compress", COMPRESSORS.values())
    def test_another_kind_of_file_is_not(self, write, path, compress):
        path.write_bytes(content := compress(b"solid wing\nendsolid wing\n"))
        with pytest.raises(ConfigError, match="is not a TFRecord file, and would be lost"):
            write(path, [b"1"])
        assert path.read_bytes() == content

    def test_the_input_is_not(self, write, path):
        path.write_bytes(WHOLE)
        (link := path.with_name("link")).symlink_to(path)
        with pytest.raises(ConfigError, match="both an input and an output"):
            write(path, read_tfrecord(link))
        assert list(read_tfrecord(path)) == RECORDS
        write(path, list(read_tfrecord(path))[:2])
        assert len(list(read_tfrecord(path))) == 2
