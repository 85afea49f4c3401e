import pytest


@pytest.fixture
def write_video(tmp_path):
    """Write frames to a file of the given name: by default without loss."""
    av = pytest.importorskip("av")

    def write(name, frames, codec="ffv1", pix_fmt=None, rotation=0, **options):
        grey = "gray16le" if frames.itemsize == 2 else "gray"
        layout = grey if frames.ndim == 3 else "rgb24"
        with av.open(tmp_path / name, "w", options=options) as container:
            stream = container.add_stream(codec, rate=25)
            stream.height, stream.width = frames.shape[1:3]
            stream.pix_fmt = pix_fmt or (grey if frames.ndim == 3 else "bgr0")
            if rotation:
                stream.set_display_rotation(rotation)
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, layout)))
            container.mux(stream.encode())
        return tmp_path / name

    return write
