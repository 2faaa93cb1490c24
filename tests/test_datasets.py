import numpy as np
import pandas as pd
from replicability.classical import effect_sizes
from replicability.datasets import load_bcg, load_towels, write_example
from replicability.datasets._simulated_examples import GENES, VARIANTS_OF_A_GENE, _regressions
from scipy import stats


def test_towel_counts_give_the_log_odds_ratios_that_metabma_has():
    counts = load_towels().drop(columns="study")
    found = effect_sizes.log_odds_ratio(*(counts[name] for name in counts))
    published = [0.3806, 0.30494, 0.20554, 0.25084, 0.28768, -0.12154, -1.45792]
    np.testing.assert_allclose(found["estimate"], published, atol=1e-4)


def test_simulated_results_are_least_squares():
    random = np.random.default_rng(0)
    dosage = random.binomial(2, 0.4, (GENES, VARIANTS_OF_A_GENE, 30))
    expression = random.normal(size=(GENES, 30))
    row = _regressions(dosage, expression).iloc[2 * VARIANTS_OF_A_GENE + 3]
    line = stats.linregress(dosage[2, 3], expression[2])
    np.testing.assert_allclose(
        [row.slope, row.slope_se, row.pval_nominal], [line.slope, line.stderr, line.pvalue]
    )


def test_example_keeps_every_digit_and_can_be_written_twice(tmp_path):
    assert write_example("bcg", tmp_path) == write_example("bcg", tmp_path)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "bcg.csv"), load_bcg(), check_exact=True)


def test_example_replaces_no_file(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "towels.csv").write_text("mine")
    assert "towels.csv exists" in command("example", "towels", code=2)
    assert (tmp_path / "towels.csv").read_text() == "mine"


def test_examples_are_listed(command):
    assert "eqtl simulated" in command("example")
    assert "Choose from sites, towels" in command("example", "towel", code=2)
