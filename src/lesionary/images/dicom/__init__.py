"""DICOM series, SEG and RTSTRUCT. Only `files` can be imported without the cost of loading pydicom."""
