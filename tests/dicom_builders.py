"""Small DICOM files and their twins in other formats. No axis has the length or the spacing of another."""

import copy
import gzip
import io
from dataclasses import dataclass, field
from pathlib import Path

import highdicom as hd
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.sr.coding import Code

from lesionary.images.loading import LesionSource, load_lesions

PATIENT_NAME, BIRTH_DATE = "Quenneville^Ottoline", "19470823"
REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real data is not here")


def noise(shape=(14, 21, 27), seed=0):
    return np.random.default_rng(seed).integers(-900, 300, shape).astype(np.int16)


def l_shape(shape=(14, 21, 27)):
    """3 × 5 × 8 voxels less a corner of 1 × 2 × 3: 114."""
    mask = np.zeros(shape, bool)
    mask[4:7, 6:11, 9:17] = True
    mask[4, 6:8, 9:12] = False
    return mask


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def decimals(numbers):
    return [f"{number:.6f}" for number in np.ravel(numbers)]


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


@dataclass
class Scan:
    values: np.ndarray = field(default_factory=noise)
    spacing_zyx: tuple = (2.5, 0.75, 0.5)
    origin: tuple = (-31.0, 12.5, -204.0)
    along_x: tuple = (1, 0, 0)
    along_y: tuple = (0, 1, 0)
    table_direction: tuple | None = None  # By default, the slices' normal.
    offsets_mm: list | None = None
    patient_id: str = "P1"
    series_uid: str = field(default_factory=uid.generate_uid)
    study_uid: str = field(default_factory=uid.generate_uid)
    frame_of_reference: str = field(default_factory=uid.generate_uid)
    tags: dict = field(default_factory=dict)

    @property
    def steps_zyx(self):
        along_z = self.table_direction or np.cross(self.along_x, self.along_y)
        return np.array([along_z, self.along_y, self.along_x]) * np.array(self.spacing_zyx)[:, None]

    def position(self, z, y=0.0, x=0.0):
        z = z if self.offsets_mm is None else self.offsets_mm[z] / self.spacing_zyx[0]
        return np.array([z, y, x]) @ self.steps_zyx + self.origin

    def base(self, sop_class, **values):
        dataset = item(
            SOPClassUID=sop_class,
            SOPInstanceUID=uid.generate_uid(),
            PatientName=PATIENT_NAME,
            PatientBirthDate=BIRTH_DATE,
            PatientID=self.patient_id,
            PatientSex="F",
            StudyInstanceUID=self.study_uid,
            StudyID="1",
            StudyDate="20200101",
            StudyTime="120000",
            AccessionNumber=f"A-{self.patient_id}" if self.patient_id.isascii() else "",
            ReferringPhysicianName="",
            **values,
        )
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        return dataset

    def slices(self):
        datasets = []
        for z, values in enumerate(self.values):
            dataset = self.base(
                uid.CTImageStorage,
                Modality="CT",
                ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
                SeriesInstanceUID=self.series_uid,
                SeriesDescription="Chest",
                FrameOfReferenceUID=self.frame_of_reference,
                InstanceNumber=z + 1,
                ImagePositionPatient=decimals(self.position(z)),
                ImageOrientationPatient=decimals([self.along_x, self.along_y]),
                PixelSpacing=decimals(self.spacing_zyx[1:]),
                SliceThickness=self.spacing_zyx[0],
                RescaleSlope=1,
                RescaleIntercept=0,
            )
            dataset.set_pixel_data(values, "MONOCHROME2", 16, generate_instance_uid=False)
            dataset.SOPInstanceUID = f"{self.series_uid[:50].rstrip('.')}.{len(self.tags)}.{z + 1}"
            dataset.update(self.tags)
            datasets.append(dataset)
        return datasets

    def write(self, folder, datasets=None, prefix="IM"):
        for index, dataset in enumerate(self.slices() if datasets is None else datasets):
            save(dataset, folder / f"{prefix}{index:04d}")
        return folder

    def enhanced(self, path, order, intercepts):
        """One file, with the frames in `order`, each stored with its own intercept."""
        dataset = self.slices()[0]
        shared = item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=dataset.ImageOrientationPatient)],
            PixelMeasuresSequence=[item(PixelSpacing=dataset.PixelSpacing, SliceThickness=dataset.SliceThickness)],
        )
        for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "RescaleIntercept"):
            del dataset[keyword]
        dataset.SOPClassUID, dataset.SharedFunctionalGroupsSequence = uid.EnhancedCTImageStorage, [shared]
        dataset.PerFrameFunctionalGroupsSequence = [
            item(
                PlanePositionSequence=[item(ImagePositionPatient=decimals(self.position(z)))],
                PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=intercepts[z])],
            )
            for z in order
        ]
        dataset.set_pixel_data(np.stack([self.values[z] - intercepts[z] for z in order]), "MONOCHROME2", 16)
        return save(dataset, path)

    def nifti(self, path, values=None):
        affine = np.eye(4)
        affine[:3] = np.column_stack([*self.steps_zyx[::-1], self.origin]) * [[-1], [-1], [1]]
        values = self.values if values is None else values.astype(np.uint8)
        nibabel.save(nibabel.Nifti1Image(values.T, affine), path)
        return path

    def seg(self, masks, kind="BINARY", **options):
        """Written by highdicom, from a mask for each label."""
        tissue = Code("85756007", "SCT", "Tissue")
        descriptions = [
            hd.seg.SegmentDescription(number, label, tissue, tissue, "MANUAL")
            for number, label in enumerate(masks, start=1)
        ]
        stack = np.stack(list(masks.values()), axis=-1)
        ids = uid.generate_uid(), 2, uid.generate_uid(), 1
        written = io.BytesIO()
        hd.seg.Segmentation(self.slices(), stack, kind, descriptions, *ids, "a", "b", "1", "1", **options).save_as(
            written
        )
        return pydicom.dcmread(io.BytesIO(written.getvalue()))

    def rtstruct(self, structures, *, names_series=True):
        """`structures` maps names to contours, each a slice's index with its (y, x) corners in pixels."""
        dataset = self.base(uid.RTStructureSetStorage, Modality="RTSTRUCT", SeriesInstanceUID=uid.generate_uid())
        if names_series:
            study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=self.series_uid)])
            dataset.ReferencedFrameOfReferenceSequence = [
                item(FrameOfReferenceUID=self.frame_of_reference, RTReferencedStudySequence=[study])
            ]
        dataset.StructureSetROISequence, dataset.ROIContourSequence = [], []
        for number, (name, contours) in enumerate(structures.items(), start=1):
            dataset.StructureSetROISequence.append(
                item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=self.frame_of_reference)
            )
            drawn = item(ReferencedROINumber=number)
            if contours:
                drawn.ContourSequence = [
                    item(
                        ContourGeometricType="CLOSED_PLANAR",
                        ContourData=decimals([self.position(z, *corner) for corner in corners]),
                    )
                    for z, corners in contours
                ]
            dataset.ROIContourSequence.insert(0, drawn)
        return dataset

    def slicer(self, path, segments, start_zyx=(0, 0, 0)):
        """`segments` maps names to (layer, label, mask). Slicer cuts the grid to start at `start_zyx`."""
        layers = np.zeros((*self.values.shape, 1 + max(layer for layer, _, _ in segments.values())), np.uint8)
        for layer, label, mask in segments.values():
            layers[mask, layer] = label
        layers = layers[start_zyx[0] :, start_zyx[1] :, start_zyx[2] :]
        is_layered = layers.shape[-1] > 1
        lines = [
            *("NRRD0004", "type: unsigned char", f"dimension: {3 + is_layered}", "space: left-posterior-superior"),
            f"sizes: {' '.join(map(str, layers.shape[::-1][1 - is_layered :]))}",
            f"space directions: {'none ' * is_layered}{' '.join(map(_vector, self.steps_zyx[::-1]))}",
            f"kinds: {'list ' * is_layered}domain domain domain",
            "encoding: gzip",
            f"space origin: {_vector(self.position(*start_zyx))}",
            f"Segmentation_ReferenceImageExtentOffset:={' '.join(map(str, start_zyx[::-1]))}",
        ]
        for index, (name, (layer, label, _)) in enumerate(segments.items()):
            fields = {"ID": f"Segment_{index + 1}", "LabelValue": label, "Layer": layer, "Name": name}
            lines += [f"Segment{index}_{key}:={value}" for key, value in fields.items()]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes("\n".join([*lines, "", ""]).encode() + gzip.compress(layers.tobytes(), 1))
        return path


def _vector(numbers):
    return f"({','.join(decimals(numbers))})"


def rectangle(top, left, height, width):
    """Around whole pixels."""
    top, left = top - 0.5, left - 0.5
    return [(top, left), (top, left + width), (top + height, left + width), (top + height, left)]


def as_jpeg_lossless(dataset, scratch):
    """Encoded by SimpleITK's GDCM, which shares no code with the decoder."""
    sitk.WriteImage(sitk.GetImageFromArray(dataset.pixel_array), scratch / "one.dcm", True, compressor="JPEG")
    encoded, dataset = pydicom.dcmread(scratch / "one.dcm"), copy.deepcopy(dataset)
    dataset["PixelData"] = encoded["PixelData"]
    dataset.file_meta.TransferSyntaxUID = encoded.file_meta.TransferSyntaxUID
    return dataset


def load(image, mask=None, segment=None, **cells):
    [lesion] = load_lesions(LesionSource(images=(image,), mask=mask, segments=(segment,) if segment else (), **cells))
    return lesion


def assert_same_lesion(one, other):
    np.testing.assert_array_equal(one.values, other.values)
    np.testing.assert_array_equal(one.mask, other.mask)
    assert one.spacing_zyx == other.spacing_zyx
