import pytest
import torch

from cluster import Cluster


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


@pytest.fixture
def make_cluster(tmp_path, monkeypatch):
    """`make_cluster(size, **settings)`, where a setting is named without its table."""
    monkeypatch.delenv("GOSSIP_KEY_FILE", raising=False)
    made = []

    def make(size, *, daemons=True, **settings):
        made.append(Cluster(tmp_path, size, settings))
        for rank in range(size if daemons else 0):
            made[-1].start_daemon(rank)
        return made[-1]

    yield make
    for cluster in made:
        cluster.close()
