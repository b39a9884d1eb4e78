"""A pydicom decoder plug-in for lossless and 12-bit JPEG, the commonest compression in a PACS.

Of pydicom's own two, pylibjpeg-libjpeg is GPL, and GDCM can end the process on damaged data.
"""

from importlib.util import find_spec

from pydicom import pixels, uid
from pydicom.pixels.decoders.base import DecodeRunner

NAME = "lesionary"
DECODER_DEPENDENCIES = dict.fromkeys([uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit], ("imagecodecs",))
_END_OF_IMAGE = b"\xff\xd9"


def register(syntax: uid.UID) -> None:
    decoder = pixels.get_decoder(syntax)
    if is_available(syntax) and NAME not in decoder.available_plugins:
        decoder.add_plugin(NAME, (__name__, decode_frame.__name__))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES and find_spec("imagecodecs") is not None


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    import imagecodecs

    if _END_OF_IMAGE not in encoded[-16:]:  # libjpeg would make up the rest.
        raise EOFError
    return imagecodecs.jpeg_decode(encoded).astype(f"<u{runner.bits_allocated // 8}").tobytes()
