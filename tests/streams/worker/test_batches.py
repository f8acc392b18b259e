from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from phigate.streams.worker.internals.batches import UNPACKED_BYTES, unpack


def compressed(offset, values):
    builder = DefaultRecordBatchBuilder(2, DefaultRecordBatch.CODEC_ZSTD, 0, -1, -1, -1, 2**31 - 1)
    for index, value in enumerate(values):
        builder.append(index, 0, b"world", value, [])
    return offset.to_bytes(8) + bytes(builder.build())[8:]


def test_a_small_fetch_of_compressed_batches_is_unpacked_a_bounded_part_at_a_time():
    value = b"a" * (UNPACKED_BYTES // 5)
    log = [compressed(offset, [value, value]) for offset in range(0, 16, 2)]
    offset, parts = 0, []
    while offset < 16:
        records, offset = unpack(b"".join(log[offset // 2 :]), [], offset)
        parts.append([record.offset for record in records])
    assert parts == [[*range(6)], [*range(6, 12)], [*range(12, 16)]]
