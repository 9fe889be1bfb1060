"""Write fixtures/*.npz: small seeded experiments with R's answers.

The stored ones are from DESeq2 1.52.0, edgeR 4.10.7 and limma 3.68.5.
Run from the top of the repository: python -m tests.differential.make_fixtures
"""

from pathlib import Path

import numpy as np
import pandas as pd

from tests.differential.oracle import LINEAR, ask_r

FOLDER = Path(__file__).with_name("fixtures")
METHODS = ("deseq2", "edger", "edger_glm", "edger_ql", *LINEAR)
BY_FORMULA = tuple(method for method in METHODS if method != "edger")
NORMALIZATIONS = ("tmm", "tmmwsp", "ratio", "poscounts", "log_cpm", "expr", "vst")
N_GENES = 400
# Two seeds for each outcome of independent filtering: the usual rule, its fallbacks to 90% and to
# 80% of the peak, and none of them.
FILTERING_SEEDS = (0, 1, 675, 753, 132, 1445, 975, 1315)


def draw_counts(rng, samples, level=4.5, dispersion=lambda mean: 0.05 + 2 / mean, changed=0.2):
    logs = rng.normal(level, 1.6, N_GENES) + rng.normal(0, 0.3, (len(samples), 1))
    for name, column in samples.items():
        design = pd.get_dummies(column) if column.dtype == object else column.to_frame()
        share = changed if name == "group" else 0.5
        shape = (design.shape[1], N_GENES)
        logs += design.to_numpy(float) @ (rng.normal(0, 0.8, shape) * (rng.random(shape) < share))
    means = np.exp(logs)
    dispersions = dispersion(means.mean(0)) * rng.lognormal(0, 0.5, N_GENES)
    return rng.poisson(rng.gamma(1 / dispersions, means * dispersions)).astype(float)


def with_hard_genes(counts, samples):
    """Gene 0 is zero everywhere, 1 and 2 in one group, and 3 to 8 have one extreme count."""
    counts[:, 0] = 0
    counts[samples["group"] == "a", 1] = counts[samples["group"] == "b", 2] = 0
    for gene, row in enumerate(np.linspace(0, len(counts) - 1, 6).astype(int), start=3):
        counts[row, gene] = 30 * counts[:, gene].max() + 100
    return counts


def discoveries_among_high_means(seed):
    """P-values of genes in rising order of their means. The best filter is at or near the last."""
    rng = np.random.default_rng(seed)
    count, first, largest = rng.integers(12, 40), rng.uniform(0.7, 0.95), rng.uniform(0.01, 0.1)
    pvalues, high = rng.uniform(0.1, 1, N_GENES), np.arange(int(first * N_GENES), N_GENES)
    genes = rng.choice(high, min(count, len(high)), replace=False)
    pvalues[genes] = largest * rng.random(len(genes)) ** rng.uniform(0.5, 3)
    return pvalues


def experiments(rng):
    """name: (values, samples, contrast, jobs, kind)"""

    def sheet(groups, **covariates):
        return pd.DataFrame({"group": list(groups), **covariates})

    def hard(samples, contrast=("b", "a"), jobs=METHODS):
        return (
            with_hard_genes(draw_counts(rng, samples), samples),
            samples,
            contrast,
            jobs,
            "counts",
        )

    def plain(samples, jobs, **options):
        return draw_counts(rng, samples, **options), samples, ("b", "a"), jobs, "counts"

    three, batches = "a" * 7 + "b" * 8 + "c" * 4, list("xyz" * 4)
    fractional = plain(sheet("aaaabbbb"), METHODS + NORMALIZATIONS[:2])
    fractional[0][:] *= np.where(rng.random((8, N_GENES)) < 0.3, rng.uniform(0.8, 1.2, N_GENES), 1)
    arrays = sheet("aaaabbbbcccc", batch=batches)
    logs = rng.normal(8, 2, N_GENES) + rng.normal(size=(12, N_GENES)) * rng.lognormal(size=N_GENES)
    logs[rng.random(logs.shape) < 0.08] = np.nan
    logs[4:8, 0] = logs[2::3, 1] = np.nan  # a whole group; a whole batch
    crossed = sheet("aaaaaabbbbbbcccccc", drug=list("xy" * 9), dose=np.sin(np.arange(18.0)))
    pvalues = np.array([discoveries_among_high_means(seed) for seed in FILTERING_SEEDS])
    return {
        "two_groups": hard(sheet("aaaabbbb"), jobs=METHODS + NORMALIZATIONS),
        "three_groups": hard(sheet(three), ("c", "b")),
        "against_rest": hard(sheet(three), ("b", "rest"), METHODS[1:]),
        "covariates": hard(sheet("a" * 6 + "b" * 6, batch=batches, age=rng.normal(size=12))),
        "paired": hard(sheet("aaaaabbbbbb", patient=list("pqrstpqrstu"))),
        "fractional": fractional,
        "local_trend": plain(
            sheet("aaaaabbbbb"), ["deseq2", "vst"], dispersion=lambda m: 0.01 * m**0.5
        ),
        "many_zeros": plain(
            sheet("ab" * 30), METHODS + NORMALIZATIONS[:2] + ("poscounts", "expr"), level=-2.5
        ),
        "null": plain(sheet("aaaabbbb"), METHODS, changed=0),
        "missing_logs": (logs, arrays, ("b", "a"), LINEAR[1:], "logs"),
        "interaction": hard(crossed, ("~ dose + group * drug", "last"), BY_FORMULA),
        "slope": hard(crossed, ("~ group + drug + dose", "last"), BY_FORMULA),
        "reduced": hard(crossed, ("~ drug * group", "~ drug"), BY_FORMULA),
        "reduced_to_one": hard(sheet(three), ("~ group", "~ 1"), BY_FORMULA),
        "filtering": (pvalues, sheet("ab" * 4), ("b", "a"), ["filtering"], "logs"),
    }


def load(name):
    """(values, samples, contrast, kind) and R's table for each job."""
    with np.load(FOLDER / f"{name}.npz") as stored:
        tables = {key: pd.DataFrame(stored[key]) for key in stored if key != "question"}
        *contrast, kind = stored["question"].tolist()
    values, samples = tables.pop("values").to_numpy(), tables.pop("samples")
    return (values, samples, tuple(contrast), kind), tables


def records(table):
    text = {name: "U8" for name in table if table[name].dtype == object}
    return np.asarray(table.to_records(index=False, column_dtypes=text))


def write(name, values, samples, contrast, jobs, kind):
    tables = {}
    for job, table in ask_r(values, samples, contrast, jobs, kind).items():
        if job in (*NORMALIZATIONS, "filtering"):
            tables[job] = table.to_numpy()
        else:
            tables[job] = records(table if job in LINEAR else table.astype(np.float32))
    question = [*contrast, kind]
    np.savez_compressed(
        FOLDER / name, values=values, samples=records(samples), question=question, **tables
    )


if __name__ == "__main__":
    for name, experiment in experiments(np.random.default_rng(0)).items():
        write(name, *experiment)
