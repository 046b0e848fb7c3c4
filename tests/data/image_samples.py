"""Small image files, and the pixels that sbias reads from them."""

import io

import numpy as np
import pydicom
import tifffile

from sbias.data.own.images import cache
from sbias.data.own.images.content import Images
from sbias.data.own.options import Options


def read(contents, **options):
    images = Images(len(contents), lambda: iter(contents), lambda number: f"row {number}")
    return cache.decoded(images, Options(**options))


def shown(content, **options):
    return read([content], **options).pool[0]


def noise(*shape, top=255, dtype="u1"):
    return np.random.default_rng(0).integers(top + 1, size=shape).astype(dtype)


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def dicom(values, space="MONOCHROME2", bits=12, **elements):
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(values, space, bits)
    scan.update(elements)
    scan.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()
