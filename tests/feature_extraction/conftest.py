import pytest


@pytest.fixture
def write_video(tmp_path):
    """Write frames to a file of the given name: by default without loss."""
    av = pytest.importorskip("av")

    def to_frame(pixels, layout):
        if layout not in ("gray10le", "gray12le"):  # Only newer PyAVs convert these.
            return av.VideoFrame.from_ndarray(pixels, layout)
        frame = av.VideoFrame(*pixels.shape[::-1], layout)
        frame.planes[0].update(pixels.tobytes())
        return frame

    def write(name, frames, codec="ffv1", pix_fmt=None, bits=16, **options):
        grey = f"gray{bits}le" if frames.itemsize == 2 else "gray"
        colour = "rgb48le" if frames.itemsize == 2 else "rgb24"
        layout = grey if frames.ndim == 3 else colour
        with av.open(tmp_path / name, "w", options=options) as container:
            stream = container.add_stream(codec, rate=25)
            encoder = stream.codec_context
            encoder.height, encoder.width = frames.shape[1:3]
            encoder.pix_fmt = pix_fmt or (grey if frames.ndim == 3 else "bgr0")
            for frame in frames:
                container.mux(stream.encode(to_frame(frame, layout)))
            container.mux(stream.encode())
        return tmp_path / name

    return write
