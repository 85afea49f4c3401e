"""Videos, whether arrays or files, as validated streams of grey frames."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from skgated._utils.optional import import_extra

# A file is truncated if it has less than this fraction of its stated duration.
_MIN_DURATION_FRACTION = 0.9


class Video:
    """An input video, with a name that identifies it in error messages.

    During reading, `on_read` is called with the fraction read since its last call.
    """

    def __init__(self, source: Any, index: int) -> None:
        self.on_read: Callable[[float], None] = lambda fraction: None
        if isinstance(source, str | bytes | os.PathLike):
            self.source: Any = os.fsdecode(source)
            self.name = f"Video {index} ({self.source})"
            if not os.path.isfile(self.source):
                raise FileNotFoundError(
                    f"{self.name} is not an existing file. Give the path of a local "
                    "video file: folders and URLs are not read."
                )
        else:
            self.name = f"Video {index}"
            self.source = self._check_array(source)

    def frame_pairs(self, patch_size: tuple[int, ...]) -> Iterator[tuple[Any, Any]]:
        """Yield adjacent grey frames, checking that they are as large as a patch."""
        previous, n_frames = None, 0
        for frame in map(_to_grey, self._frames()):
            if not np.isfinite(frame).all():
                raise ValueError(
                    f"{self.name} contains NaN or infinity in frame {n_frames}. Fill "
                    "in those values, or drop the frame."
                )
            if any(np.less(frame.shape, patch_size)):
                raise ValueError(
                    f"{self.name} has frames of shape {frame.shape}, smaller than a "
                    f"patch of {patch_size}. Lower patch_size, or enlarge the video."
                )
            if previous is not None:
                if frame.shape != previous.shape:
                    raise ValueError(
                        f"{self.name} changes size from {previous.shape} to "
                        f"{frame.shape} at frame {n_frames}. Resize or split it."
                    )
                yield previous, frame
            previous, n_frames = frame, n_frames + 1
        if n_frames < 2:
            raise ValueError(
                f"{self.name} has {'only one frame' if n_frames else 'no frames'}, but "
                "motion takes at least two. Leave it out."
            )

    def _frames(self) -> Iterator[np.ndarray]:
        if isinstance(self.source, str):
            frames = _read_frames(self.source, self.name)
        else:
            frames = ((f, i / len(self.source)) for i, f in enumerate(self.source))
        done = 0.0
        for frame, position in frames:
            if done < position < 1:
                self.on_read(position - done)
                done = position
            yield frame
        self.on_read(1 - done)

    def _check_array(self, source: Any) -> np.ndarray:
        try:
            frames = np.asarray(source)
        except ValueError as error:
            raise ValueError(
                f"{self.name} has frames of different shapes. Resize them to one."
            ) from error
        if frames.dtype.kind not in "biuf":
            raise ValueError(
                f"{self.name} must be a path or an array of real numbers, got "
                f"{type(source).__name__} of type {frames.dtype}."
            )
        if frames.ndim < 3 or frames.shape[3:] not in [(), (1,), (3,), (4,)]:
            raise ValueError(
                f"{self.name} has shape {frames.shape}, expected (n_frames, height, "
                "width) or (n_frames, height, width, channels) with 1, 3 or 4 "
                "channels. X is a list of videos: pass a single one as [video]."
            )
        return frames


def check_videos(X: Any) -> list[Video]:
    """Return the videos in X, after the checks that do not need to read them."""
    if hasattr(X, "columns") and X.shape[1] == 1:
        X = np.asarray(X)[:, 0]
    is_sequence = hasattr(X, "__len__") and hasattr(X, "__getitem__")
    if not is_sequence or isinstance(X, str | bytes | dict) or hasattr(X, "columns"):
        raise TypeError(
            "X must be a list or a single column of videos, each an array or a path, "
            f"got {type(X).__name__}. Pass a single video as [video]."
        )
    if len(X) == 0:
        raise ValueError("X holds no videos, but at least one is required.")
    return [Video(source, index) for index, source in enumerate(X)]


def _to_grey(frame: np.ndarray) -> np.ndarray:
    """Return the luma of ITU-R BT.601 in float32, on the scale of the input."""
    frame = frame.astype(np.float32)
    if frame.ndim == 2:
        return frame
    if frame.shape[2] == 1:
        return frame[..., 0]
    red, green, blue = frame[..., 0], frame[..., 1], frame[..., 2]
    # In this form, grey that is stored as RGB is recovered without rounding error.
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


def _read_frames(path: str, name: str) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the frames of a file one by one, upright as a player would show them.

    Each comes with its position as a fraction of the duration, or 0 if that is unknown.
    """
    av = import_extra("av", extra="video", purpose="Reading video files")
    # Before version 19, PyAV by default rejects files whose tags are not in UTF-8.
    is_strict = int(av.__version__.partition(".")[0]) < 19
    try:
        # Keep FFmpeg from treating file names or playlist entries as URLs.
        with av.open(
            f"file:{os.path.abspath(path)}",
            container_options={"protocol_whitelist": "file"},
            **({"metadata_errors": "ignore"} if is_strict else {}),
        ) as container:
            start, duration = container.start_time or 0, container.duration or np.inf
            for index, frame in enumerate(_decode(container)):
                if index == 0:  # In PyAV 14, reading side data keeps a frame in memory.
                    matrix = frame.side_data.get("DISPLAYMATRIX")
                pixels = _apply_display_matrix(_to_array(frame), matrix)
                yield pixels, (1e6 * (frame.time or 0) - start) / duration
    except (av.FFmpegError, _DecodeError) as error:
        reason = getattr(error, "strerror", error)
        raise ValueError(
            f"{name} could not be read as a video: {reason}. Replace the file, or "
            "leave it out."
        ) from error


def _to_array(frame: Any) -> np.ndarray:
    """Return a decoded frame: 0 to 255, or the native range for high-bit grey."""
    components = frame.format.components
    if (bits := components[0].bits) <= 8:
        return frame.to_ndarray(format="rgb24")
    if len(components) < 3:
        return frame.to_ndarray(format="gray16le") >> max(0, 16 - bits)
    return frame.to_ndarray(format="rgb48le") * np.float32(255 / 65535)


def _apply_display_matrix(pixels: np.ndarray, matrix: Any) -> np.ndarray:
    """Rotate and mirror the pixels according to a display matrix, if there is one."""
    if matrix is None:
        return pixels
    # The pixel at (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


class _DecodeError(Exception):
    """A defect in a video file for which FFmpeg raises no error."""


def _decode(container: Any) -> Iterator[Any]:
    """Yield the frames of the first video stream, and check that none are missing."""
    # The "tty" format draws the characters of a text file as a video.
    if not container.streams.video or container.format.name == "tty":
        raise _DecodeError("it has no video stream")
    stream = container.streams.video[0]
    seconds = 0.0
    for packet in container.demux():  # all streams, since audio may outlast the video
        if packet.pts is not None:
            end = (packet.pts + (packet.duration or 0)) * packet.time_base
            seconds = max(seconds, float(end))
        if packet.stream is stream:
            if packet.is_corrupt:
                raise _DecodeError("it is truncated or damaged")
            yield from packet.decode()
    # Matroska and MP4 state their duration, where other formats may only estimate it.
    if container.format.name.startswith(("matroska", "mov")) and container.duration:
        stated = container.duration / 1e6
        if seconds < _MIN_DURATION_FRACTION * stated - 1 / (stream.guessed_rate or 1):
            raise _DecodeError(f"it is truncated, at {seconds:.2f} of {stated:.2f} s")
