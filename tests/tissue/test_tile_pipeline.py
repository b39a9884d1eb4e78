import tracemalloc
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from PIL import Image

from lesionary.engine.tiling import Tiles, map_here, map_tiles
from lesionary.engine.workspace import open_workspace
from lesionary.slides.opening import open_slide


def reading_of(path):
    return SimpleNamespace(key=str(path), open=partial(open_slide, path))


class Corner:
    """The top left pixel of each tile."""

    key = "corner"

    def __init__(self, most_calls=99):
        self.calls, self.most_calls = 0, most_calls

    def __call__(self, rgb, cache):
        if self.calls == self.most_calls:
            raise KeyboardInterrupt
        self.calls += 1
        return rgb[:, 0, 0].copy()


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    rgb = np.random.default_rng(0).integers(256, size=(300, 7000, 3), dtype=np.uint8)
    Image.fromarray(rgb).save(path := tmp_path_factory.mktemp("noise") / "noise.png", compress_level=0)
    return rgb, reading_of(path)


@pytest.mark.parametrize(("workers", "slides"), [(1, 1), (2, 1), (2, 2)], ids=["alone", "threads", "processes"])
@pytest.mark.parametrize("count", [8, 900], ids=["sparse", "dense"])
def test_x5_each_window_gets_its_own_pixels_however_the_work_is_shared(noise, tmp_path, workers, slides, count):
    rgb, picture = noise
    corners = np.random.default_rng(1).integers((6990, 290), size=(count, 2))
    with open_workspace(cache=tmp_path, workers=workers, quiet=True) as workspace:
        jobs = [(Tiles(picture, 1, (64, 48), corners), travelling_corner())] * slides
        for mapped in map_tiles(jobs, workspace):
            assert (mapped.values == rgb[corners[:, 1], corners[:, 0]]).all()


def travelling_corner():
    class InWorkers:  # A local class travels to a worker by value, where this module cannot be imported.
        key = "corner"

        def __call__(self, rgb, cache):
            return rgb[:, 0, 0]

    return InWorkers()


def test_x4_an_interrupted_slide_resumes_at_the_block_it_had_reached(noise, tmp_path):
    tiles = Tiles(noise[1], 1, (224, 224), np.array([(x, 0) for x in range(0, 6900, 224)]))  # 31 tiles: 8, 8, 8 and 7.
    with open_workspace(cache=tmp_path, workers=1, quiet=True) as workspace:
        with pytest.raises(KeyboardInterrupt):
            list(map_tiles([(tiles, Corner(most_calls=3))], workspace))
        (resumed,) = map_tiles([(tiles, again := Corner())], workspace)
        assert again.calls == 1
        assert (resumed.values == map_here(tiles, Corner(), workspace.cache).values).all()


def test_s6_four_times_the_area_adds_little_memory(tmp_path):
    peaks = []
    for side in (3584, 7168):
        tiles = (np.full((256, 256, 3), 200, np.uint8) for _ in range((side // 256) ** 2))
        layout = {"shape": (side, side, 3), "dtype": "uint8", "tile": (256, 256), "compression": "jpeg"}
        tifffile.imwrite(path := tmp_path / f"{side}.tif", tiles, **layout, resolution=(2e4, 2e4), resolutionunit=3)
        corners = 224 * np.indices((side // 224,) * 2).reshape(2, -1).T
        with open_workspace(cache=tmp_path, workers=1, quiet=True) as workspace:
            tracemalloc.start()
            (mapped,) = map_tiles([(Tiles(reading_of(path), 1, (224, 224), corners), Corner(9999))], workspace)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        assert len(mapped.values) == len(corners)
    assert peaks[1] < 1.25 * peaks[0]


def test_x5_a_slide_that_cannot_be_read_fails_alone(noise, tmp_path):
    (tmp_path / "broken.png").write_bytes(b"no picture")
    jobs = [
        (Tiles(one, 1, (8, 8), np.array([(0, 0)])), Corner()) for one in (reading_of(tmp_path / "broken.png"), noise[1])
    ]
    with open_workspace(cache=tmp_path, workers=1, quiet=True) as workspace:
        failure, mapped = map_tiles(jobs, workspace)
    assert "broken.png" in failure
    assert (mapped.values == noise[0][0, :1]).all()
