"""Two ranks under Lightning's Trainer, which is stopped and resumed: FOLDER."""

import sys

import lightning
import torch

from featurecache.ranks import gather
from tests.helpers import make_loader, table


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.linear, self.seen = torch.nn.Linear(8, 1), []

    def training_step(self, batch, _):
        self.seen.append(batch.seeds.tolist())
        return self.linear(batch.features["x"]).mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-6)


def fit(resume=None, **options):
    model, loader = Model(), make_loader(table(), range(65), shuffle=True, distributed=True)
    saving = lightning.pytorch.callbacks.ModelCheckpoint(sys.argv[1], "{step}", save_top_k=-1, **options)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=3, callbacks=saving, **quiet
    )
    trainer.fit(model, loader, ckpt_path=resume and f"{sys.argv[1]}/{resume}.ckpt")
    return model.seen


seen = fit()
assert sorted(seed for batches in gather(seen[:3]) for batch in batches for seed in batch) == list(range(65))
assert (again := fit("step=3", every_n_train_steps=2)) == seen[3:], (again, seen)
assert (again := fit("step=4")) == seen[4:], (again, seen)
assert (again := fit("step=6-v1")) == seen[6:], (again, seen)  # saved inside the last step of an epoch
print("passed")
