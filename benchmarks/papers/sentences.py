"""The tr-mmLDA paper's claim on captions that are sentences, with Flickr8k for LabelMe."""

from benchmarks.papers.folder import Folder
from mmtopics import MMLDA, CorrLDA, TrMMLDA

MODELS = {"tr-mmLDA": TrMMLDA(100), "mmLDA": MMLDA(100), "cLDA": CorrLDA(100)}


def run(folder: Folder) -> None:
    train, test = folder.corpora("flickr8k/{}.csv", "dinov2")
    rows = []
    for number, (name, estimator) in enumerate(MODELS.items()):
        model = folder.model(f"sentences-{number}", estimator, train)
        rows.append([name, *(f"{model.perplexity(own):.0f}" for own in (train[:500], test))])
        print(*rows[-1], flush=True)
    folder.table("sentences", ["Model", "500 training pictures", "Test pictures"], rows)
