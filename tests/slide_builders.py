"""Small drawn slides, and writers for the layouts that scanners use."""

import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from scipy import ndimage

GLASS, EOSIN = (243, 243, 243), (205, 120, 175)
FRAME_PX = 128


def glass(width, height, colour=GLASS):
    return np.full((height, width, 3), colour, np.uint8)


def paint(rgb, box, colour=EOSIN, grain=18, seed=0):
    """Fill (left, top, right, bottom) with a mottled colour."""
    left, top, right, bottom = box
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((bottom - top, right - left)), 1.5)
    rgb[top:bottom, left:right] = (colour + (grain * noise / noise.std())[..., None]).clip(0, 255)
    return rgb


def section(width=900, height=600):
    """Glass with tissue from a tenth to nine tenths of both sides."""
    return paint(glass(width, height), (width // 10, height // 10, width * 9 // 10, height * 9 // 10))


def halved(rgb, times=2):
    return np.asarray(Image.fromarray(rgb).reduce(times))


def write_svs(path, rgb, fields="AppMag = 20|MPP = 0.5", **options):
    options = {"photometric": "rgb", "compression": "jpeg", "metadata": None, **options}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(rgb, tile=(128, 128), description=f"Aperio Image Library v12\n(128x128)|{fields}", **options)
        tiff.write(halved(rgb, 8), description="Aperio Image Library v12\nthumbnail", **options)
        tiff.write(halved(rgb, 4), tile=(128, 128), description="Aperio Image Library v12\nlevel", **options)
        label = glass(rgb.shape[1] // 2, rgb.shape[0] // 2, (0, 0, 0))
        tiff.write(label, subfiletype=1, description="Aperio Image Library v12\nlabel 1x1", **options)
    return path


def spoil_tile(path, index, page=0, how="zeros"):
    with tifffile.TiffFile(path) as tiff:
        offset, length = tiff.pages[page].dataoffsets[index], tiff.pages[page].databytecounts[index]
    with path.open("r+b") as file:
        file.seek(offset if how == "zeros" else offset + length // 2)
        file.write(bytes(length) if how == "zeros" else b"\xff\xd9" * 8)


_ENCODINGS = {
    "raw": (uid.ExplicitVRLittleEndian, "RGB", np.ndarray.tobytes),
    "ycbcr": (uid.JPEGBaseline8Bit, "YBR_FULL_422", lambda frame: imagecodecs.jpeg8_encode(frame, level=95)),
    "jpeg2000": (uid.JPEG2000Lossless, "YBR_RCT", lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k")),
    "jpeg-ls": (uid.JPEGLSLossless, "RGB", imagecodecs.jpegls_encode),
}


def write_dicom_level(path, rgb, mpp, *, encoding="raw", series="1.2.3", kind="VOLUME", frames=None, **elements):
    """`frames` are the indices of the tiles to store, row by row."""
    height, width = rgb.shape[:2]
    padded = np.pad(rgb, ((0, FRAME_PX), (0, FRAME_PX), (0, 0)), "edge")
    corners = [(x, y) for y in range(0, height, FRAME_PX) for x in range(0, width, FRAME_PX)]
    corners = corners if frames is None else [corners[index] for index in frames]
    syntax, photometric, encode = _ENCODINGS[encoding]
    encoded = [encode(padded[y : y + FRAME_PX, x : x + FRAME_PX].copy()) for x, y in corners]
    spacing = item(PixelMeasuresSequence=[item(PixelSpacing=[f"{mpp / 1000:.6g}"] * 2)])
    data = item(
        **{
            "SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage,
            "SOPInstanceUID": uid.generate_uid(entropy_srcs=[str(path)]),
            "SeriesInstanceUID": series,
            "Modality": "SM",
            "ImageType": ["ORIGINAL", "PRIMARY", kind, "NONE"],
            "DimensionOrganizationType": "TILED_FULL",
            "TotalPixelMatrixColumns": width,
            "TotalPixelMatrixRows": height,
            "TotalPixelMatrixFocalPlanes": 1,
            "NumberOfFrames": len(encoded),
            "PhotometricInterpretation": photometric,
            "SharedFunctionalGroupsSequence": [spacing],
            "Rows": FRAME_PX,
            "Columns": FRAME_PX,
            "SamplesPerPixel": 3,
            "PlanarConfiguration": 0,
            "BitsAllocated": 8,
            "BitsStored": 8,
            "HighBit": 7,
            "PixelRepresentation": 0,
            **elements,
        }
    )
    if data.DimensionOrganizationType == "TILED_SPARSE":
        places = (
            item(ColumnPositionInTotalImagePixelMatrix=x + 1, RowPositionInTotalImagePixelMatrix=y + 1)
            for x, y in corners
        )
        data.PerFrameFunctionalGroupsSequence = [item(PlanePositionSlideSequence=[place]) for place in places]
    data.add_new("PixelData", "OB", b"".join(encoded) if encoding == "raw" else encapsulate(encoded))
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def item(**elements):
    data = Dataset()
    data.update(elements)
    return data
