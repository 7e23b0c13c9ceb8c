"""Two Ray nodes on this machine."""

import os
import socket
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import resight as rs
from benchmarks.simulated import Model, grid_set
from resight import cluster as clustering
from resight.demo.scene import generate
from resight.features.images import to_jpeg
from resight.neighbours import plan, screen
from resight.video import VideoOptions

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # Without this file, a head node asks cloud metadata addresses where it runs, even with usage
    # statistics off.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("USERPROFILE", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps every node on loopback
        import ray
        from ray.cluster_utils import Cluster

        assert ray.util.get_node_ip_address() == "127.0.0.1"
        node = {"num_cpus": 1, "object_store_memory": 200 * 2**20, "node_ip_address": "127.0.0.1"}
        nodes = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        nodes.add_node(**node)
        nodes.wait_for_nodes()
        yield clustering.Cluster(nodes.address)
        ray.shutdown()
        nodes.shutdown()


def dying_once(cluster, marker):
    """The cluster's `map`, but the first worker to finish a task dies before it can answer."""

    def work(function, item):
        result = function(item)
        if not Path(marker).exists():
            Path(marker).touch()
            os._exit(9)
        return result

    return lambda function, items: clustering.Cluster.map(cluster, partial(work, function), items)


@pytest.mark.parametrize("size", [32, 256], ids=["float32", "8 bits"])
def test_ranking_equals_one_machines_when_a_worker_dies(cluster, tmp_path, monkeypatch, size):
    for module, name in (
        (clustering, "SMALL"),
        (plan, "SMALL"),
        (plan, "FIRST"),
        (plan, "RESCORE"),
    ):
        monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(cluster, "map", dying_once(cluster, tmp_path / "died"))
    query, gallery = grid_set(Model(size=size, view=1), 4 * screen.TILE, 10, 4)
    alone, spread = (
        rs.rank(query, gallery, "ogqe+kreciprocal", device=on) for on in (None, cluster)
    )
    assert (cluster.cores, (tmp_path / "died").exists()) == (2, True)
    np.testing.assert_array_equal(spread.indices, alone.indices)
    np.testing.assert_array_equal(spread.scores, alone.scores)


def test_adding_equals_one_machines_when_a_worker_dies(cluster, tmp_path, monkeypatch):
    scene = generate(vehicles=20)
    monkeypatch.chdir(tmp_path)
    Path("pictures").mkdir()
    for number, passage in enumerate(scene.passages):
        Path(f"pictures/{number}.jpg").write_bytes(to_jpeg(scene.draw(passage)))
    found = []
    for name, mapper in (("alone", map), ("spread", dying_once(cluster, tmp_path / "died"))):
        with rs.Gallery.open(name, create=True) as gallery:
            gallery.add("pictures", camera="A", features="orb,hsv", mapper=mapper)
            found.append((gallery.records(), gallery.sightings()[1].features))
    assert (tmp_path / "died").exists()
    assert found[0][0] == found[1][0]
    for name, rows in found[0][1].items():
        np.testing.assert_allclose(found[1][1][name], rows, atol=1e-5)


def test_video_equals_one_machines_when_a_worker_dies(cluster, tmp_path, monkeypatch):
    pytest.importorskip("av")
    from tests.video.footage import BLUE, RED, crossing, film

    monkeypatch.chdir(tmp_path)
    for camera, times in (("north", (2, 5)), ("south", (2.5, 4.5))):
        Path("videos", camera).mkdir(parents=True)
        blocks = [crossing(t, 110, y=45, colour=c) for t, c in zip(times, (RED, BLUE), strict=True)]
        film(Path("videos", camera, "clip.mp4"), blocks, 7)
    found, video = [], VideoOptions(detector="motion")
    for name, mapper in (("alone", map), ("spread", dying_once(cluster, tmp_path / "died"))):
        with rs.Gallery.open(name, create=True) as gallery:
            gallery.add("videos", features="hsv", video=video, mapper=mapper)
            found.append((gallery.records(), gallery.sightings()[1].features["hsv"]))
    assert (tmp_path / "died").exists()
    assert len(found[0][0]) == 4 and found[0][0] == found[1][0]
    np.testing.assert_allclose(found[1][1], found[0][1], atol=1e-5)


def test_a_workers_error_reaches_the_caller_as_itself(cluster):
    with pytest.raises(rs.ResightError, match="Did you mean 'ogqe'"):
        list(cluster.map(rs.Recipe.parse, ["oqge"]))


def test_an_address_where_nothing_listens_is_refused_at_once():
    with socket.socket() as unused, pytest.raises(rs.ResightError, match="No Ray cluster answers"):
        unused.bind(("127.0.0.1", 0))
        clustering.Cluster(f"127.0.0.1:{unused.getsockname()[1]}")
