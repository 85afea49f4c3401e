import re
import struct
import sys
import wave

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgated.feature_extraction._video import Video, check_videos


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(
        np.iinfo(dtype).max, size=shape, dtype=dtype
    )


def read(source):
    pairs = list(Video(source, 3).frame_pairs((4, 4)))
    return np.array([pairs[0][0]] + [following for _, following in pairs])


def assert_refused(path, reason, error=ValueError):
    with pytest.raises(error, match=re.escape(f"Video 3 ({path})") + f".*{reason}"):
        read(path)


def test_colour_becomes_luma_and_alpha_is_ignored():
    rgba = noise(3, 5, 6, 4)
    assert_allclose(read(rgba), rgba[..., :3] @ [0.299, 0.587, 0.114], atol=1e-4)
    assert_array_equal(read(rgba[..., :3]), read(rgba))
    for channels in ([0], [0, 0, 0]):
        assert_array_equal(read(rgba[..., channels]), rgba[..., 0])


@pytest.mark.parametrize("as_path", [str, bytes, lambda path: path])
@pytest.mark.parametrize(
    ("name", "frames", "options"),
    [
        ("grey.mkv", noise(5, 17, 23), {}),
        ("colour.avi", noise(5, 17, 23, 3), {}),
        ("deep.mkv", noise(5, 17, 23, dtype=np.uint16), {}),
        ("café 100%d.mov", noise(5, 17, 23, 3), {"codec": "png", "pix_fmt": "rgb24"}),
    ],
)
def test_lossless_file_equals_its_array(name, frames, options, as_path, write_video):
    path = write_video(name, frames, **options)
    assert_array_equal(read(as_path(path)), read(frames))


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.ts", "mpeg2video", "yuv420p"),
        ("a.avi", "mpeg4", "yuv420p"),
        ("a.webm", "libvpx", "yuv420p"),
        ("a.gif", "gif", "gray"),
    ],
)
def test_reads_every_frame_of_common_formats(name, codec, pix_fmt, write_video):
    frames = (np.arange(12)[:, None, None] * 15 + np.ones((34, 50))).astype(np.uint8)
    assert_allclose(read(write_video(name, frames, codec, pix_fmt)), frames, atol=4)


@pytest.mark.parametrize(
    ("matrix", "show"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda frame: np.rot90(frame, 2)),
        ((0, 1, -1, 0), lambda frame: np.rot90(frame, 3)),
        ((0, 1, 1, 0), np.transpose),
        ((0, -1, -1, 0), lambda frame: np.rot90(frame, 2).T),
    ],
)
def test_rotates_and_mirrors_as_a_player_does(matrix, show, write_video):
    def encoded(a, b, c, d):
        return struct.pack(">9i", *(n << 16 for n in (a, b, 0, c, d, 0, 0, 0, 2**14)))

    frames = noise(3, 8, 12)
    path = write_video("phone.mov", frames, "png", "gray")
    # The last such matrix is that of the track's header.
    before, _, after = path.read_bytes().rpartition(encoded(1, 0, 0, 1))
    path.write_bytes(before + encoded(*matrix) + after)
    assert_array_equal(read(path), [show(frame) for frame in frames])


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_grey_keeps_its_levels(bits, write_video):
    levels = noise(2, 32, 32, dtype=np.uint16) >> (16 - bits)
    assert_array_equal(read(write_video("deep.mkv", levels, bits=bits)), levels)


def test_deep_colour_keeps_its_further_bits_as_fractions(write_video):
    frames = noise(2, 16, 16, 3, dtype=np.uint16)
    path = write_video("deep.mkv", frames, pix_fmt="gbrp12le")
    assert_allclose(read(path), read(frames) * 255 / 65535, atol=0.15)


def test_tags_need_not_be_utf_8(write_video):
    frames = noise(2, 8, 8)
    path = write_video("old.avi", frames)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "café".encode("latin-1")))
    assert_array_equal(read(path), frames)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", {}),
        ("a.avi", {}),
        ("a.mp4", {"codec": "mpeg4", "pix_fmt": "yuv420p"}),
        ("b.mp4", {"codec": "mpeg4", "pix_fmt": "yuv420p", "movflags": "faststart"}),
    ],
)
def test_refuses_a_truncated_file(name, options, write_video):
    path = write_video(name, noise(30, 32, 32), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert_refused(path, "could not be read")


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.txt"])
@pytest.mark.parametrize(
    "text", ["", "This is no video.\n" * 500], ids=["empty", "text"]
)
def test_refuses_a_file_that_is_no_video(name, text, tmp_path):
    pytest.importorskip("av")
    (tmp_path / name).write_text(text)
    assert_refused(tmp_path / name, "could not be read")


def test_refuses_sound_alone(tmp_path):
    pytest.importorskip("av")
    with wave.open(str(tmp_path / "a.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    assert_refused(tmp_path / "a.wav", "no video stream")


def test_refuses_a_short_or_small_file(write_video):
    assert_refused(write_video("short.mkv", noise(1, 8, 8)), "only one frame")
    assert_refused(write_video("small.mkv", noise(2, 8, 3)), "smaller than a patch")


def test_only_existing_files_reach_the_reader(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    for path in [tmp_path / "missing.mp4", tmp_path, "https://example.invalid/a.mp4"]:
        assert_refused(path, "not an existing file", FileNotFoundError)


@pytest.mark.skipif(sys.platform == "win32", reason="No colons in file names.")
def test_file_name_is_never_taken_for_a_protocol(write_video, tmp_path, monkeypatch):
    frames = noise(2, 8, 8)
    write_video("take:1.mkv", frames)
    monkeypatch.chdir(tmp_path)
    assert_array_equal(read("take:1.mkv"), frames)


def test_names_the_extra_for_files(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    (tmp_path / "a.mp4").touch()
    with pytest.raises(ImportError, match="'video' extra"):
        read(tmp_path / "a.mp4")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (np.ones((1, 8, 8)), "only one frame"),
        (np.ones((0, 8, 8)), "no frames"),
        (np.ones((2, 8, 3)), r"\(8, 3\), smaller than a patch of \(4, 4\)"),
        (np.ones((8, 8)), r"as \[video\]"),
        (np.ones((2, 3, 8, 8)), "1, 3 or 4 channels"),
        ([np.ones((8, 8)), np.full((8, 8), np.nan)], "NaN or infinity in frame 1"),
        ([np.ones((8, 8)), np.ones((8, 9))], "different shapes"),
        (np.ones((2, 8, 8), complex), "real numbers"),
        (None, "NoneType"),
    ],
)
def test_refuses_a_bad_array(source, reason):
    with pytest.raises(ValueError, match=f"Video 3 .*{reason}"):
        read(source)


def test_what_counts_as_a_list_of_videos(tmp_path):
    pd = pytest.importorskip("pandas")
    pl = pytest.importorskip("polars")
    (tmp_path / "a.mp4").touch()
    paths = [str(tmp_path / "a.mp4")] * 2
    frames = [pd.DataFrame({"path": paths}), pl.DataFrame({"path": paths})]
    for X in [tuple(paths), np.array(paths), pd.Series(paths, [7, 5]), *frames]:
        assert [video.source for video in check_videos(X)] == paths
    for X in [paths[0], tmp_path, iter(paths), set(paths), pd.DataFrame([paths])]:
        with pytest.raises(TypeError, match="must be a list"):
            check_videos(X)
    with pytest.raises(ValueError, match="no videos"):
        check_videos([])


def test_a_file_tells_how_far_it_has_been_read(write_video):
    video, shares = Video(write_video("a.mkv", np.zeros((5, 8, 8), np.uint8)), 0), []
    video.on_read = shares.append
    list(video.frame_pairs((4, 4)))
    assert shares == pytest.approx([0.2] * 5)
