"""The engine file's format, which every later release must keep reading."""

import numpy as np
import pytest

import anysize

# y = x + w, with w = [1.5, 0, ..., 0, -2], for batches of 1 or 2. Never regenerate this.
FORMAT_1 = bytes.fromhex(
    "89414e5953495a4501000000000000001d99737da37cc07021000000000000007a0000000000000000040000000000000000000000000000"
    "00000000000000000a077079746f72636812140a120a017812030180021a0301800222030280021800080a3a700a0e0a01780a0177120179"
    "22034164641204746573742a3c08800210014201776a130a086c6f636174696f6e1207776569676874736a0b0a066f66667365741201306a"
    "0e0a066c656e67746812043130323470015a150a017812100a0e0801120a0a0312014e0a0308800262030a017942040a0010110000000000"
    "00000000000000000000000000000000000000000000000000000000000000000000c03f" + "00" * 1016 + "000000c0"
)


def test_a_file_of_format_1_opens_with_its_weights_and_options():
    engine = anysize.load(FORMAT_1)
    assert engine.run(np.ones((2, 256), np.float32))["y"].tolist() == [[2.5, *[1] * 254, -1]] * 2
    with pytest.raises(anysize.ShapeError, match="profile"):
        engine.run(np.ones((3, 256), np.float32))


def test_saving_it_again_gives_the_same_bytes(tmp_path):
    anysize.load(FORMAT_1).save(tmp_path / "again.engine")
    assert (tmp_path / "again.engine").read_bytes() == FORMAT_1


def test_a_newer_format_is_named():
    with pytest.raises(anysize.ModelError, match="format 2, from a newer release"):
        anysize.load(FORMAT_1[:8] + b"\x02" + FORMAT_1[9:])


def test_every_truncation_and_every_changed_byte_is_refused():
    for place in range(len(FORMAT_1)):
        with pytest.raises(anysize.ModelError, match="cut short" if place >= 8 else None):
            anysize.load(FORMAT_1[:place])
        with pytest.raises(anysize.ModelError, match="checksum" if place >= 48 else None):
            anysize.load(FORMAT_1[:place] + bytes([FORMAT_1[place] ^ 1]) + FORMAT_1[place + 1 :])
