import pytest
import torch

from tests.helpers import EDGES, N, table

lightning = pytest.importorskip("lightning")
pytestmark = pytest.mark.filterwarnings("ignore")


class Model(lightning.LightningModule):
    def __init__(self, rows):
        super().__init__()
        self.rows, self.linear = rows, torch.nn.Linear(8, 1)

    def training_step(self, batch, _):
        return self.linear(self.rows(batch)).mean()

    def predict_step(self, batch, _):
        return self.rows(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-6)


def trainer():
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return lightning.Trainer(accelerator="cpu", max_epochs=2, enable_model_summary=False, **quiet)


def check(loader, rows):
    fitter = trainer()
    fitter.fit(Model(rows), loader)
    assert fitter.global_step == loader.stats.batches == 2 * 7
    assert torch.equal(torch.cat(trainer().predict(Model(rows), loader)), table()[:100])


def test_the_dgl_loader_works_under_a_trainer():
    dgl = pytest.importorskip("dgl")
    from featurecache.dgl import DataLoader, NeighborSampler

    g = dgl.graph(tuple(torch.from_numpy(EDGES)))
    g.ndata["x"] = table()
    loader = DataLoader(g, torch.arange(100), NeighborSampler([2]), batch_size=16, cache="20%")
    check(loader, lambda batch: batch[2][0].srcdata["x"][: len(batch[1])])


def test_the_pyg_loaders_and_data_modules_work_under_a_trainer():
    pyg = pytest.importorskip("torch_geometric")
    from featurecache.pyg import LightningLinkData, LightningNodeData, NeighborLoader

    data = pyg.data.Data(table(), torch.from_numpy(EDGES))
    check(
        NeighborLoader(data, [2], torch.arange(100), batch_size=16, cache="20%"),
        lambda b: b.x[: b.batch_size],
    )
    shared = {"num_neighbors": [2], "batch_size": 100, "cache": "100%"}
    for module in (
        LightningNodeData(data, torch.arange(N), **shared),
        LightningLinkData(data, data.edge_index[:, :N], **shared),
    ):
        fitter = trainer()
        fitter.fit(Model(lambda batch: batch.x), datamodule=module)
        assert fitter.train_dataloader.stats.batches == 12 and fitter.train_dataloader.stats.misses <= N
