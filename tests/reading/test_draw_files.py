"""Files of draws give back exactly the draws that were written."""

import numpy as np
import pandas as pd
import pytest

from conjugacy import BetaBernoulli, check_draws
from conjugacy.reading.sources import Reading
from conjugacy.validation.given_draws import read_draws

DRAWS = np.random.default_rng(0).beta(8, 19, (4, 1000))
CHAIN = DRAWS[0, :20]


def read(path, var="theta"):
    return read_draws(path, var, Reading()).values


@pytest.mark.parametrize("chains", [1, 4])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
def test_a_column_a_chain_as_pandas_writes_it(chains, index, header, tmp_path):
    frame = pd.DataFrame(DRAWS[:chains].T)
    frame.to_csv(tmp_path / "draws.csv", index=index, header=header)
    np.testing.assert_array_equal(read(tmp_path / "draws.csv"), DRAWS[:chains])


def test_the_header_that_pandas_writes_is_no_reason_to_fail(tmp_path):
    pd.DataFrame(DRAWS.T).to_csv(tmp_path / "draws.csv", index=False)
    posterior = BetaBernoulli(alpha=2, beta=5).posterior(n=20, successes=6)
    assert check_draws(tmp_path / "draws.csv", posterior).verdict == "pass"


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_a_column_a_chain_as_numpy_writes_it(delimiter, tmp_path):
    np.savetxt(tmp_path / "draws.txt", DRAWS.T, delimiter=delimiter, header="four chains")
    np.testing.assert_array_equal(read(tmp_path / "draws.txt"), DRAWS)


def write_stan(path, settings, columns):
    comments = "".join(f"#   {setting}\n" for setting in settings)
    header, *rows = pd.DataFrame(columns).to_csv(index=False).splitlines(keepends=True)
    metric = "# Diagonal elements of inverse mass matrix:\n# " + ", ".join(["0.5"] * len(columns))
    path.write_text(f"{comments}{header}{metric}\n{''.join(rows)}# \n#  Elapsed Time: 0.1\n")


SAVED = ["method = sample (Default)", "num_samples = 20", "num_warmup = 5", "save_warmup = true"]


@pytest.mark.parametrize(
    ("settings", "own_columns", "leading"),
    [
        (["method = variational", "iter = 10000"], ["log_p__", "log_g__"], 1),
        (["method = pathfinder"], ["lp_approx__"], 0),
        ([*SAVED, "algorithm = hmc (Default)"], ["accept_stat__", "stepsize__"], 5),
        ([*SAVED, "algorithm = fixed_param"], ["accept_stat__"], 0),
        ([*SAVED, "algorithm = hmc (Default)"], ["accept_stat__"], 0),  # a model without parameters
    ],
)
def test_cmdstans_methods(settings, own_columns, leading, tmp_path):
    columns = dict.fromkeys(["lp__", *own_columns], 0) | {"theta": [*[9.0] * leading, *CHAIN]}
    write_stan(tmp_path / "stan.csv", settings, columns)
    np.testing.assert_array_equal(read(tmp_path / "stan.csv"), [CHAIN])


@pytest.mark.parametrize("name", ["draw", "chain", "iter"])
def test_a_stan_variable_may_have_any_name(name, tmp_path):
    other = np.arange(20) % 3
    write_stan(tmp_path / "a.csv", ["method = sample"], {"lp__": 0, name: other, "theta": CHAIN})
    np.testing.assert_array_equal(read(tmp_path / "a.csv"), [CHAIN])
    pd.DataFrame({name: CHAIN}).to_csv(tmp_path / "b.csv")
    np.testing.assert_array_equal(read(tmp_path / "b.csv", name), [CHAIN])


def test_twelve_thousand_columns(tmp_path):
    header = ",".join(["lp__", *(f"log_lik.{i}" for i in range(12_000)), "theta"])
    rows = [f"0,{'-1.2345678e-05,' * 12_000}{value}" for value in CHAIN]
    (tmp_path / "wide.csv").write_text("\n".join(["# method = sample", header, *rows]))
    np.testing.assert_array_equal(read(tmp_path / "wide.csv"), [CHAIN])


LAYOUTS = {
    "long": "chain,theta\n" + "1,0.3\n" * 12 + "1,{}\n1,0.4\n",
    "a column a chain": "chain 1,chain 2\n" + "0.3,0.2\n" * 12 + "0.3,{}\n0.1,0.4\n",
    "no header": "0.3,0.2,\n" * 12 + "0.3,{},\n0.1,0.4,\n",
    "one column": "theta\n" + "0.3\n" * 12 + "{}\n0.4\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_missing_draw_is_the_files_fault_and_nan_the_samplers(layout, tmp_path):
    path = tmp_path / "draws.csv"
    for gap in ("", "NA"):
        path.write_text(LAYOUTS[layout].format(gap))
        with pytest.raises(ValueError, match=r"row 1[34].*missing draw|an empty cell"):
            read(path)
    for nan in ("NaN", "-nan"):
        path.write_text(LAYOUTS[layout].format(nan))
        result = check_draws(path, BetaBernoulli(alpha=2, beta=5).prior)
        assert result.message.startswith("fail: 1 draws are NaN")
