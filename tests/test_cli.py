import datetime
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from python_calamine import CalamineWorkbook
from scipy.special import expit, logsumexp

import harmonium as hm
from harmonium.cli import main
from harmonium.data.readers import read_table
from harmonium.data.writers import write_table

RNG = np.random.default_rng(0)
BITS = (RNG.random((40, 6)) < 0.4).astype(np.uint8)
NAMES = list("abcdef")
WEIGHTS = RNG.normal(size=(6, 3)).astype(np.float32)
VISIBLE_BIAS = RNG.normal(size=6).astype(np.float32)
HIDDEN_BIAS = RNG.normal(size=3).astype(np.float32)
QUICK = "--hidden 3 --epochs 2 --seed 0"
POTTS = "--model bm --method pseudo_likelihood --seed 0"
# The first three agree in at least four of the five sites.
FAMILY = ["ACGUA", "ACGUC", "ACGUG", "CAU-A", "GGAAC", "UUCCN"]
SURVEY = """id,town,owner,score,'=note
001,Oslo,TRUE,0.75,'@home
002,,FALSE,1.50,moved
003,New York,,2.00,again
004,>=Rome,TRUE,,late
005,Oslo,FALSE,1e1,
""" + "".join(
    f"{row:03},{['Oslo', 'New York', '>=Rome'][row % 3]},{['TRUE', 'FALSE'][row % 2]},{row / 4:.2f},remark {row}\n"
    for row in range(6, 31)
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("bits.npy", BITS)
    pd.DataFrame(BITS, columns=NAMES).to_csv("bits.csv", index=False)
    known = hm.RBM.from_parameters(WEIGHTS, VISIBLE_BIAS, HIDDEN_BIAS)
    known.save("known.safetensors")
    known.to_mat("known.mat")
    hm.write_fasta("family.fa", FAMILY)
    Path("survey.csv").write_text(SURVEY)


@pytest.fixture
def survey_model(files):
    model = hm.RBM(3, n_epochs=2, random_state=0).fit(read_table("survey.csv"))
    model.save("survey.safetensors")
    return model


@pytest.fixture(scope="module")
def fitted_potts():
    return hm.BoltzmannMachine(0, visible="categorical", method="pseudo_likelihood", random_state=0).fit(FAMILY)


@pytest.fixture
def potts(files, fitted_potts):
    fitted_potts.save("potts.safetensors")
    return fitted_potts


def run(command, exit_code=0):
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def exact_log_likelihood(rows):
    def log_weight(v):
        return v @ VISIBLE_BIAS + np.logaddexp(0, v @ WEIGHTS + HIDDEN_BIAS).sum(axis=1)

    all_states = np.indices((2,) * 6).reshape(6, -1).T
    return log_weight(rows).mean() - logsumexp(log_weight(all_states))


def test_fit_gives_the_model_that_the_library_gives():
    result = run(
        f"fit bits.csv -o m.safetensors {QUICK} --method pcd --gibbs-steps 2 --chains 7 --batch-size 8 "
        "--optimizer sgd --learning-rate 0.05 --momentum 0.3 --weight-decay 0.01 --no-centering "
        "--validation-fraction 0 --threads 1 --json"
    )
    expected = hm.RBM(
        3,
        n_epochs=2,
        random_state=0,
        method="pcd",
        n_gibbs_steps=2,
        n_chains=7,
        batch_size=8,
        optimizer="sgd",
        learning_rate=0.05,
        momentum=0.3,
        weight_decay=0.01,
        centering=False,
        validation_fraction=0,
    ).fit(BITS)
    model = hm.load("m.safetensors")
    assert_array_equal(model.weights_, expected.weights_)
    assert list(model.feature_names_in_) == NAMES
    summary = json.loads(result.stdout)
    assert [summary[key] for key in ("n_rows", "n_visible", "n_hidden", "n_epochs")] == [40, 6, 3, 2]


def test_the_2006_recipe_reports_each_epoch_and_exports_its_format():
    result = run(f"fit bits.npy -o m.mat --recipe hinton2006 {QUICK}")
    expected = hm.RBM.hinton2006(3, n_epochs=2, random_state=0).fit(BITS)
    errors = [float(line.split()[-1]) for line in result.stdout.splitlines() if line.startswith("epoch")]
    assert errors == pytest.approx([record["error"] for record in expected.history_], abs=0.06)
    assert_array_equal(hm.RBM.from_mat("m.mat").weights_, expected.weights_)


def test_resume_trains_on_with_the_saved_settings():
    run(f"fit bits.npy -o first.safetensors --recipe hinton2006 {QUICK}")
    run("fit bits.npy -o second.safetensors --resume first.safetensors --epochs 3")
    expected = hm.load("first.safetensors").set_params(warm_start=True, n_epochs=3).fit(BITS)
    model = hm.load("second.safetensors")
    assert (model.recipe, model.warm_start, model.history_[-1]["epoch"]) == ("hinton2006", False, 5)
    assert_array_equal(model.weights_, expected.weights_)


def test_a_checkpointed_command_can_be_repeated():
    for name in "first", "second":
        run(f"fit bits.npy -o {name}.safetensors --checkpoint run.checkpoint {QUICK}")
    assert_array_equal(hm.load("first.safetensors").weights_, hm.load("second.safetensors").weights_)


def test_ctrl_c_keeps_both_the_old_output_and_the_new_work(monkeypatch):
    fit = hm.RBM.fit

    def interrupted_fit(model, rows):
        fit(model, rows)
        raise KeyboardInterrupt

    monkeypatch.setattr(hm.RBM, "fit", interrupted_fit)
    for rescued in "known.interrupted.safetensors", "known.interrupted-2.safetensors":
        assert f"--resume {rescued}" in run(f"fit bits.npy -o known.safetensors {QUICK}", 130).stderr
        assert len(hm.load(rescued).history_) == 2
    assert_array_equal(hm.load("known.safetensors").weights_, WEIGHTS)


@pytest.mark.parametrize("model", ["known.safetensors", "known.mat"])
def test_score_matches_enumeration(model):
    result = run(f"score {model} bits.csv --json")
    estimate = json.loads(result.stdout)
    assert estimate["value"] == pytest.approx(exact_log_likelihood(BITS), abs=1e-4)
    assert (estimate["method"], estimate["reliable"], estimate["n_rows"]) == ("exact", True, 40)
    assert result.stderr == ""


def test_score_by_annealing_is_close_and_repeatable():
    command = "score known.mat bits.npy --method ais --temperatures 200 --runs 100 --seed 1 --json"
    estimate = json.loads(run(command).stdout)
    assert estimate["method"] == "ais"
    assert estimate["value"] == pytest.approx(exact_log_likelihood(BITS), abs=0.05)
    assert json.loads(run(command).stdout) == estimate


def test_transform_writes_hidden_probabilities():
    run("transform known.mat bits.csv -o h.tsv.gz")
    assert_allclose(np.loadtxt("h.tsv.gz"), expit(BITS @ WEIGHTS + HIDDEN_BIAS), atol=1e-5)


def test_pixels_are_scaled_for_a_model_of_bits_with_a_notice():
    pixels = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 2, 3)
    np.save("pixels.npy", pixels)
    result = run("transform known.mat pixels.npy -o h.npy")
    assert "by 255" in result.stderr
    assert_allclose(np.load("h.npy"), expit(pixels.reshape(4, 6) / 255 @ WEIGHTS + HIDDEN_BIAS), atol=1e-5)


def test_columns_are_matched_by_name_and_warnings_take_one_line():
    run(f"fit bits.csv -o m.safetensors {QUICK}")
    pd.read_csv("bits.csv")[NAMES[::-1]].assign(note="fine").to_csv("other.csv", sep=";")
    Path("other.csv").write_text("Votes\n" + Path("other.csv").read_text())
    result = run("transform m.safetensors other.csv -o by_name.npy")
    assert result.stderr == "Warning: Skipped row 1 as a title: 'Votes'.\n"
    assert run("transform m.safetensors bits.npy -o by_position.npy").stderr == ""
    assert_array_equal(np.load("by_name.npy"), np.load("by_position.npy"))


def test_samples_keep_the_column_names():
    run(f"fit bits.csv -o m.safetensors {QUICK}")
    run("sample m.safetensors -n 5 --steps 3 --seed 2 -o s.csv")
    expected = hm.load("m.safetensors").sample(5, n_steps=3, random_state=2)
    assert pd.read_csv("s.csv").to_dict("list") == expected.to_dict("list")


def test_fit_shows_its_choice_of_units_and_takes_overrides():
    first_line = run(f"fit survey.csv -o m.safetensors {QUICK}").stdout.splitlines()[0]
    assert first_line == "Read 30 rows of 5 columns: 1 binary, 1 categorical, 1 Gaussian, 2 ignored ('id', '=note')."
    options = "--column owner=categorical --column town=ignored --hidden-units relu --json"
    summary = json.loads(run(f"fit survey.csv -o m.safetensors {QUICK} {options}").stdout)
    assert summary["visible_units"] == ["ignored", "ignored", "categorical", "gaussian", "ignored"]
    assert hm.load("m.safetensors").hidden == "relu"
    run(f"fit bits.npy -o m.safetensors {QUICK} --visible gaussian --column 1=binary")
    assert hm.load("m.safetensors").visible_units_ == ["gaussian", "binary", *["gaussian"] * 4]


@pytest.mark.parametrize(("data", "target"), [("bits.csv", "c"), ("bits.npy", "2")])
def test_a_target_is_no_feature_whether_or_not_a_later_file_has_it(data, target):
    run(f"fit {data} -o m.safetensors --target {target} {QUICK}")
    features = np.delete(BITS, 2, axis=1)
    expected = hm.RBM(3, n_epochs=2, random_state=0).fit(features).transform(features)
    np.save("features.npy", features)
    for path in data, "features.npy":
        run(f"transform m.safetensors {path} -o h.npy")
        assert_array_equal(np.load("h.npy"), expected)


def test_sample_keeps_the_given_cells(survey_model):
    run("sample survey.safetensors -n 8 --steps 3 --given town=>=Rome --given owner=TRUE --given score=2.5 -o s.csv")
    assert Path("s.csv").read_text() == "town,owner,score\n" + ">=Rome,True,2.5\n" * 8
    run("sample known.mat -n 20 --steps 3 --given 4=1 -o s.npy")
    assert np.load("s.npy").min(axis=0)[4] == 1


def test_impute_changes_only_the_gaps(survey_model):
    assert "Filled 3 cells." in run("impute survey.safetensors survey.csv -o filled.csv").stderr
    before, after = (pd.read_csv(path, dtype=str) for path in ("survey.csv", "filled.csv"))
    assert after.where(before.notna()).equals(before)
    assert after.isna().sum().tolist() == [0, 0, 0, 0, 1]
    expected = survey_model.impute(read_table("survey.csv"))
    assert after.loc[1, "town"] == expected.loc[1, "town"]
    assert after.loc[2, "owner"] == str(expected.loc[2, "owner"]).upper()
    assert float(after.loc[3, "score"]) == expected.loc[3, "score"]

    run("impute survey.safetensors survey.csv --in-place")
    assert Path("survey.csv").read_text() == Path("filled.csv").read_text()


@pytest.mark.parametrize(
    ("other", "gap", "is_doubtful"), [("EU", "NA", True), ("Europe", "", True), ("Europe", "NA", False)]
)
def test_impute_does_not_destroy_an_na_that_may_be_a_word(other, gap, is_doubtful):
    path, text = Path("sales.csv"), "region,paid\n" + f"{other},1\nNA,0\nAPAC,0\n{other},{gap}\n" * 3
    path.write_text(text)
    run(f"fit sales.csv -o m.safetensors {QUICK}")
    for output, exit_code in ("-o filled.csv", 0), ("--in-place", int(is_doubtful)):
        result = run(f"impute m.safetensors sales.csv {output}", exit_code)
        assert ("NA counts as a gap in 'region'" in result.stderr) == is_doubtful
    assert (path.read_text() == text) == is_doubtful

    path.write_text(text.replace("\nNA,", "\n'NA,"))
    run(f"fit sales.csv -o m.safetensors {QUICK}")
    assert hm.load("m.safetensors").categories_[0].tolist() == ["APAC", other, "NA"]
    assert "Filled 3 cells." in run("impute m.safetensors sales.csv --in-place").stderr
    assert path.read_text().count("\n'NA,0") == 3


@pytest.mark.parametrize("output", ["filled.xlsx", "filled.parquet"])
def test_impute_writes_typed_formats(survey_model, output):
    run(f"impute survey.safetensors survey.csv -o {output}")
    expected = survey_model.impute(read_table("survey.csv"))
    pd.testing.assert_frame_equal(read_table(output), expected, check_dtype=False)


def test_impute_keeps_the_date_cells_of_a_sheet():
    day = datetime.date(2024, 3, 15)
    dates = [day, datetime.datetime(2024, 3, 16, 9, 30), datetime.time(9, 30), datetime.timedelta(days=70, hours=2)]
    write_table("t.xlsx", pd.DataFrame({"day": [day] * 3 + [None], "when": dates, "bit": [0, 1, None, 1]}))
    run(f"fit t.xlsx -o m.safetensors {QUICK}")
    run("impute m.safetensors t.xlsx -o filled.xlsx")
    cells = CalamineWorkbook.from_path("filled.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert list(zip(*cells[1:], strict=True))[:2] == [(day, day, day, ""), tuple(dates)]


@pytest.mark.parametrize(("output", "cell_type"), [("filled.parquet", Decimal), ("filled.xlsx", float)])
def test_impute_fills_decimals(output, cell_type):
    write_table("t.parquet", pd.DataFrame({"price": [None, *map(Decimal, ["1.25", "2.50", "7.10"])], "bit": 1}))
    run(f"fit t.parquet -o m.safetensors {QUICK}")
    run(f"impute m.safetensors t.parquet -o {output}")
    prices = read_table(output)["price"].tolist()
    assert {type(price) for price in prices} == {cell_type}
    assert prices[0] == round(prices[0], 2)


def test_impute_fills_the_marked_gaps_of_a_parquet_file(survey_model):
    read_table("survey.csv").fillna({"town": "?"}).to_parquet("survey.parquet")
    run("impute survey.safetensors survey.parquet -o filled.csv")
    assert set(read_table("filled.csv")["town"]) == {"Oslo", "New York", ">=Rome"}


def test_impute_writes_the_whole_numbers_of_a_typed_file_as_such():
    pd.DataFrame(BITS[:1], columns=NAMES, dtype=float).to_parquet("row.parquet")
    run("impute known.mat row.parquet -o row.csv")
    assert Path("row.csv").read_text().splitlines() == Path("bits.csv").read_text().splitlines()[:2]


def test_imputed_probabilities_match_enumeration():
    Path("gap.csv").write_text("1,0,?,1,1,0\n")
    run("impute known.mat gap.csv -o p.npy --probabilities")
    off, on = (exact_log_likelihood(np.array([[1, 0, bit, 1, 1, 0]])) for bit in (0, 1))
    assert_allclose(np.load("p.npy"), [[1, 0, expit(on - off), 1, 1, 0]], atol=1e-4)


def test_draws_are_stacked_and_numbered(survey_model):
    run("impute survey.safetensors survey.csv -o draws.csv --draws 3 --seed 1")
    draws = read_table("draws.csv")
    expected = survey_model.impute(read_table("survey.csv"), n_draws=3, random_state=1)
    assert draws["draw"].tolist() == [1] * 30 + [2] * 30 + [3] * 30
    pd.testing.assert_frame_equal(draws.drop(columns="draw"), pd.concat(expected, ignore_index=True), check_dtype=False)
    run("impute known.mat bits.npy -o draws.npy --draws 2")
    assert_array_equal(np.load("draws.npy"), [BITS, BITS])


def test_the_picture_shows_the_samples():
    run("sample known.mat -n 1 --steps 3 --seed 2 --shape 2x3 -o s.PNG")
    expected = hm.RBM.from_mat("known.mat").sample(1, n_steps=3, random_state=2)
    with Image.open("s.PNG") as picture:
        assert_array_equal(np.asarray(picture)[1:-1:16, 1:-1:16], 255 * expected.reshape(2, 3))


def test_fit_gives_the_general_machine_that_the_library_gives():
    spins, chain = 2 * BITS.astype(int) - 1, np.eye(6, k=1) + np.eye(6, k=-1)
    pd.DataFrame(spins, columns=NAMES).to_csv("spins.csv", index=False)
    pd.DataFrame(chain, index=NAMES, columns=NAMES).to_csv("chain.csv")
    run(
        f"fit spins.csv -o m.safetensors --model bm {QUICK} --visible spin --hidden-units spin "
        "--inference mean_field --l1 0.001 --visible-mask chain.csv"
    )
    settings = {"visible": "spin", "hidden": "spin", "inference": "mean_field", "l1": 0.001, "visible_mask": chain}
    expected = hm.BoltzmannMachine(3, n_epochs=2, random_state=0, **settings).fit(spins)
    couplings = hm.load("m.safetensors").visible_couplings_
    assert_array_equal(couplings, expected.visible_couplings_)
    assert couplings[chain == 1].any()
    assert not couplings[chain == 0].any()
    run("sample m.safetensors -n 20 --steps 3 -o s.csv")
    assert set(pd.read_csv("s.csv").to_numpy().flat) == {-1, 1}
    run("couplings m.safetensors -o c.csv")
    assert list(pd.read_csv("c.csv")) == NAMES


def test_categories_are_not_taken_for_pixels():
    codes = np.array([0, 200, 255], np.uint8)[np.random.default_rng(0).integers(0, 3, (40, 3))]
    np.save("codes.npy", codes)
    run(f"fit codes.npy -o m.safetensors --visible categorical {QUICK}")
    assert run("transform m.safetensors codes.npy -o h.npy").stderr == ""
    assert_array_equal(np.load("h.npy"), hm.load("m.safetensors").transform(codes))


def test_fit_reports_the_alignment_and_its_reweighting(potts):
    lines = run(f"fit family.fa -o m.safetensors {POTTS}").stdout.splitlines()
    assert lines[:2] == ["Read 6 RNA sequences of 5 sites.", "Reweighted at 80% identity: 4.0 effective rows."]
    assert "5 visible and 0 hidden units" in lines[2]
    assert_array_equal(hm.load("m.safetensors").visible_couplings_, potts.visible_couplings_)


@pytest.mark.parametrize(("option", "n_effective"), [("", 4), ("--no-reweighting", 6), ("--sequence-identity 0.9", 6)])
def test_reweighting_follows_the_options(option, n_effective):
    summary = json.loads(run(f"fit family.fa -o m.safetensors {QUICK} {option} --json").stdout)
    assert summary["n_effective_rows"] == pytest.approx(n_effective)
    assert [summary[key] for key in ("n_rows", "alphabet", "visible_units")] == [6, "-ACGU", ["categorical"] * 5]


def test_a_fasta_file_is_an_alignment_however_few_its_letters():
    hm.write_fasta("two.fa", ["AAC", "ACC", "CAA"])
    run(f"fit two.fa -o first.safetensors --model bm {QUICK}")
    run("fit two.fa -o second.safetensors --resume first.safetensors --epochs 1")
    run("transform second.safetensors two.fa -o h.npy")
    model = hm.load("second.safetensors")
    assert (model.alphabet_, model.history_[-1]["epoch"]) == ("-ACGT", 3)
    assert_array_equal(np.load("h.npy"), model.transform("two.fa"))


def test_sequences_are_scored_and_sampled(potts):
    estimate = json.loads(run("score potts.safetensors family.fa --json").stdout)
    assert estimate["value"] == pytest.approx(float(potts.log_likelihood(FAMILY)))
    expected = potts.sample(4, n_steps=3, random_state=2)
    for output in "s.fa.gz", "s.csv":
        run(f"sample potts.safetensors -n 4 --steps 3 --seed 2 -o {output}")
    assert_array_equal(hm.read_fasta("s.fa.gz")[1], expected)
    assert_array_equal(np.loadtxt("s.csv", str, delimiter=","), expected)


def test_couplings_and_mutations_are_the_librarys(potts):
    run("couplings potts.safetensors -o c.csv")
    assert_allclose(np.loadtxt("c.csv", delimiter=","), potts.coupling_scores(), rtol=1e-6)
    assert "first of the 6 sequences" in run("mutations potts.safetensors family.fa -o m.csv").stderr
    changes = pd.read_csv("m.csv")
    assert list(changes) == ["gap", "A", "C", "G", "U"]
    assert_allclose(changes, potts.score_mutations(FAMILY[0]), rtol=1e-6)


@pytest.mark.usefixtures("potts", "survey_model")
@pytest.mark.parametrize(
    ("command", "exit_code", "cause"),
    [
        ("fit absent.csv -o m.mat", 2, "'absent.csv' does not exist"),
        ("fit bits.csv", 2, "Missing option '-o'"),
        ("fit bits.csv -o m.mat --hidden 0", 2, "Only --model bm takes --hidden 0"),
        ("fit bits.csv -o m.mat --l1 0.1 --method exact", 2, "--model rbm does not take --l1 or --method exact"),
        ("fit bits.csv -o m.safetensors --model bm --recipe hinton2006", 2, "--model bm does not take --recipe"),
        ("fit bits.csv -o m.safetensors --model bm --resume known.mat", 2, "Leave out --model"),
        ("fit family.fa -o m.safetensors --sequence-identity 0.9 --no-reweighting", 2, "not both"),
        ("fit bits.csv -o m.mat --model bm", 1, "only an RBM of binary units"),
        ("fit family.fa -o m.mat", 1, "only an RBM of binary units"),
        ("fit bits.csv -o m.safetensors --model bm --visible-mask narrow.npy", 1, "visible_mask"),
        ("fit ragged.fa -o m.safetensors", 1, "line 3: sequence 2 ('sequence_2') has length 4"),
        ("score known.mat family.fa", 1, "trained on numbers"),
        ("score potts.safetensors narrow.npy", 1, "fitted on sequences"),
        ("score potts.safetensors protein.fa", 1, "'L' at row 0, site 3"),
        ("transform potts.safetensors family.fa -o h.npy", 1, "no hidden units"),
        ("sample known.mat -o s.fasta", 1, "not trained on sequences"),
        ("sample potts.safetensors -o s.png", 1, "no picture"),
        ("couplings known.mat -o c.csv", 1, "--model bm"),
        ("mutations known.mat family.fa -o m.csv", 1, "not trained on sequences"),
        ("--nonsense", 2, "No such option"),
        ("fit bits.csv -o m.pkl", 1, "one of .safetensors, .mat"),
        ("fit bits.csv -o absent/m.mat", 1, "there is no folder"),
        ("fit bits.csv -o m.mat --checkpoint bits.csv", 1, "also uses that file"),
        ("fit bits.csv -o m.mat --checkpoint ./m.mat", 1, "also uses that file"),
        ("fit ragged.csv -o m.mat", 1, "row 3 has 1 cells instead of 2: it ends before column 2 ('b')"),
        ("fit typo.csv -o m.safetensors", 1, "pass --column 'score=categorical'"),
        ("fit survey.csv -o m.safetensors --column twon=binary", 1, "names 'twon', but the columns are 'id', 'town'"),
        ("fit survey.csv -o m.safetensors --column town=words", 2, "gaussian, ignored, but got 'words'"),
        ("fit survey.csv -o m.safetensors --column town", 2, "not of the form NAME=KIND"),
        ("fit bits.csv -o m.safetensors --hidden 3 2", 2, "one hidden layer"),
        ("fit bits.csv -o m.safetensors --labels bits.npy", 2, "does not take --labels"),
        ("fit bits.csv -o m.safetensors --table first", 1, "holds one table"),
        ("impute survey.safetensors unseen.csv -o f.csv", 1, "'Paris' at row 0, column 'town'"),
        ("impute survey.safetensors bits.csv -o f.csv", 1, "the columns 'town'"),
        ("impute survey.safetensors survey.csv", 2, "Give -o FILE, or --in-place"),
        ("impute survey.safetensors survey.csv -o ./survey.csv", 1, "Pass --in-place"),
        ("impute survey.safetensors survey.csv -o f.csv --in-place", 2, "not both"),
        ("impute survey.safetensors survey.csv --in-place --probabilities", 2, "only one of"),
        ("impute survey.safetensors survey.csv -o f.npy", 1, "cannot hold text"),
        ("sample survey.safetensors -o s.csv --given town=Paris", 1, "'Paris'"),
        ("sample survey.safetensors -o s.csv --given id=7", 1, "--given names 'id'"),
        ("sample survey.safetensors -o s.png", 1, "text makes no picture"),
        ("predict known.mat bits.csv -o p.csv", 1, "of the kind rbm, which `predict` does not take"),
        ("fit infinite.npy -o m.mat", 1, "inf"),
        ("fit ages.csv -o m.mat", 1, "only an RBM of binary units"),
        ("fit ages.csv -o m.safetensors --visible binary", 1, "column 'age'"),
        ("score bits.csv known.mat", 1, "bits.csv"),
        ("score known.mat narrow.npy", 1, "has 5 features"),
        ("transform known.mat bits.csv -o ./bits.csv", 1, "also uses that file"),
        ("transform known.mat bits.csv -o h.png", 1, "format is unknown"),
        ("sample known.mat -o s.png --shape 4x4", 1, "product is 6"),
        ("sample known.mat -o s.png --shape big", 2, "such as 28x28"),
        ("sample known.mat -o s.csv --shape 2x3", 2, "--shape is for pictures"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_no_file(command, exit_code, cause):
    Path("ragged.csv").write_text("a,b\n1,0\n1\n")
    Path("typo.csv").write_text(SURVEY.replace("0.75", "O.75"))
    Path("unseen.csv").write_text(SURVEY.replace("Oslo", "Paris"))
    Path("ages.csv").write_text("a,age\n1,30\n0,200\n0,50\n")
    hm.write_fasta("ragged.fa", ["ACGUA", "ACGU"])
    hm.write_fasta("protein.fa", ["MKVLE"])
    np.save("narrow.npy", BITS[:, :5])
    np.save("infinite.npy", np.where(BITS, np.inf, 0))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(command, exit_code)
    (line,) = result.output.splitlines()
    assert cause in line
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("error", "line"),
    [
        (MemoryError(), "Error: Out of memory. Use fewer rows, samples, chains or hidden units."),
        (OSError(28, "No space left on device", "s.csv"), "Error: s.csv: No space left on device."),
    ],
)
def test_running_out_of_room_gives_one_line(monkeypatch, error, line):
    def fail(*args, **kwargs):
        raise error

    monkeypatch.setattr(hm.RBM, "sample", fail)
    assert run("sample known.mat -o s.csv", 1).stderr == line + "\n"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "harmonium", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "transform" in result.stdout
    assert "numpy" not in result.stderr


@pytest.mark.parametrize("command", ["impute", "transform"])
def test_a_row_of_empty_cells_keeps_its_place_in_the_output(command):
    rows = np.where(np.arange(len(BITS))[:, None] == 2, np.nan, BITS)
    pd.DataFrame(rows, columns=NAMES).to_csv("gaps.csv", index=False)
    run(f"{command} known.safetensors gaps.csv -o out.csv")
    assert_allclose(read_table("out.csv"), getattr(hm.load("known.safetensors"), command)(rows), rtol=1e-6)


def test_impute_names_the_columns_whose_gaps_it_leaves(survey_model):
    assert "Left the gaps in '=note'," in run("impute survey.safetensors survey.csv -o out.csv").stderr


def test_effort_reaches_the_model(monkeypatch):
    run(f"fit bits.csv -o m.safetensors {QUICK} --effort low")
    assert hm.load("m.safetensors").effort == "low"
    efforts = []
    monkeypatch.setattr("harmonium.estimators.annealed.check_effort", lambda effort: efforts.append(effort) or 1)
    run("score m.safetensors bits.csv --effort 0.5")
    run("sample m.safetensors -n 2 -o out.csv --effort high")
    assert efforts == [0.5, "high"]
    assert "'low', 'medium', 'high' or a factor" in run("score m.safetensors bits.csv --effort most", 2).stderr


def test_an_ising_model_writes_its_signed_couplings():
    truth = np.array([[0, 0.8, 0], [0.8, 0, -0.8], [0, -0.8, 0]])
    model = hm.BoltzmannMachine.from_parameters(None, np.zeros(3), None, visible_couplings=truth, visible="spin")
    model.save("m.safetensors")
    assert "signed couplings" in run("couplings m.safetensors -o c.npy").stdout
    assert_allclose(np.load("c.npy"), truth)
    assert json.loads(run("couplings m.safetensors -o c.npy --scores --json").stdout)["kind"] == "scores"
    assert_allclose(np.load("c.npy"), model.coupling_scores())


@pytest.mark.parametrize("data", ["ages.csv", "ages.xlsx"])
def test_whole_numbers_beside_gaps_stay_whole(data):
    table = pd.DataFrame({"age": [None, *range(20, 40)], "height": [None, *np.linspace(1.5, 2, 20)], "bit": 1})
    write_table(data, table)
    run(f"fit {data} -o m.safetensors {QUICK}")
    write_table("short.csv", table.iloc[[0, -1]])
    for command in f"impute m.safetensors {data}", "impute m.safetensors short.csv", "sample m.safetensors --steps 2":
        run(f"{command} -o out.csv")
        assert [dtype.kind for dtype in pd.read_csv("out.csv").dtypes] == ["i", "f", "i"]


def test_gaussian_pixels_are_drawn_on_a_black_ground():
    np.save("dim.npy", np.random.default_rng(0).choice([0.0] * 20 + [*range(17)], (200, 4)))
    run(f"fit dim.npy -o m.safetensors {QUICK}")
    for output in "s.npy", "s.png":
        run(f"sample m.safetensors -n 100 --steps 2 -o {output}")
    with Image.open("s.png") as picture:
        pixels = np.asarray(picture)
    assert np.mean(pixels == 0) == pytest.approx(np.mean(np.load("s.npy") < 0), abs=0.03)
    assert pixels.max() == 255


def test_resume_takes_only_the_units_that_the_model_has(survey_model):
    resume = "fit survey.csv -o m.safetensors --resume survey.safetensors --epochs 1"
    assert "'score' is gaussian, not ignored" in run(f"{resume} --column score=ignored", 2).stderr
    assert "'owner' is binary, not categorical" in run(f"{resume} --visible categorical", 2).stderr
    run(f"{resume} --visible categorical --column owner=binary --column score=gaussian")


def test_score_checks_the_target_of_any_model():
    assert "--target names 'nosuch'" in run("score known.mat bits.csv --target nosuch", 1).stderr
    np.save("labelled.npy", np.c_[np.arange(len(BITS)), BITS])
    assert run("score known.mat labelled.npy --target 0").stdout == run("score known.mat bits.npy").stdout


def test_given_cells_are_known_values_in_the_models_scale():
    np.save("answers.npy", 1 + BITS + BITS[::-1])
    run(f"fit answers.npy -o m.safetensors {QUICK}")
    assert "knows 1, 2, 3" in run("sample m.safetensors --given 0=7 -o s.npy", 1).stderr
    pixels = hm.RBM(2, n_epochs=1, random_state=0).fit(255 * BITS).sample(20, given={0: 1}, n_steps=2)
    assert (set(pixels[:, 0]), set(pixels[:, 1:].flat)) == ({1}, {0, 255})
