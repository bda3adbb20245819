"""Tables on disk. The limits are shrunk, so that a few thousand rows take many pieces and windows."""

import json
import pickle
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import harmonium as hm
from harmonium.cli import main
from harmonium.data.large.opening import open_table
from harmonium.data.readers import read_table
from harmonium.learning.recorded import RecordedStep

WINDOW = 512
QUICK = {"n_epochs": 2, "random_state": 0}


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr("harmonium.data.large.tables._MOST_CELLS_IN_MEMORY", 5_000)
    monkeypatch.setattr("harmonium.data.large.mapped._MOST_BYTES_OF_RESULTS", 10_000)
    monkeypatch.setattr("harmonium.data.large.tables._MOST_ROWS_PER_PIECE", 300)
    monkeypatch.setattr("harmonium.data.large.staging._CELLS_PER_WINDOW", 128 * WINDOW)
    monkeypatch.setattr("harmonium.data.large.staging._CELLS_PER_TASK", 128 * 200)
    monkeypatch.setattr("harmonium.learning.windows._BLOCKS_PER_WINDOW", 32)


@pytest.fixture
def shards(tmp_path):
    def write(rows, n_shards=12, name="shards"):
        (folder := tmp_path / name).mkdir()
        for k, part in enumerate(np.array_split(np.arange(len(rows)), n_shards)):
            if isinstance(rows, pd.DataFrame):
                rows.iloc[part].to_parquet(folder / f"part-{k}.parquet", row_group_size=100)
            else:
                np.save(folder / f"part-{k}.npy", rows[part])
        return folder

    return write


@pytest.fixture
def mapped(tmp_path):
    def write(rows, mode="r"):
        np.save(tmp_path / "mapped.npy", rows)
        return np.load(tmp_path / "mapped.npy", mmap_mode=mode)

    return write


@pytest.fixture
def batches(monkeypatch):
    """The numbers that the rows of each batch spell in binary."""
    found, run = [], RecordedStep.run

    def note(step, first, n_done, places, sizes, *schedules):
        cells = step.rows.source.octets
        found.extend(cells[own[:size]] @ 2 ** np.arange(12) for own, size in zip(places, sizes, strict=True))
        return run(step, first, n_done, places, sizes, *schedules)

    monkeypatch.setattr(RecordedStep, "run", note)
    return found


def numbered(n_rows):
    return (np.arange(n_rows)[:, None] >> np.arange(12) & 1).astype(np.uint8)


def classes(n_rows=2400, seed=0):
    """Noisy copies of twelve patterns, sorted by pattern."""
    labels = np.arange(n_rows) * 12 // n_rows
    patterns = np.random.default_rng(1).random((12, 24)) < 0.5
    return (patterns[labels] ^ (np.random.default_rng(seed).random((n_rows, 24)) < 0.05)).astype(np.float32), labels


def survey(n_rows=2400):
    generator = np.random.default_rng(0)
    colours = generator.choice(["red", "green", "blue"], n_rows)
    sizes = generator.normal(100 + 20 * (colours == "red"), 5)
    return pd.DataFrame({"colour": colours, "size": sizes, "rooms": generator.integers(1, 4, n_rows)})


def assert_same(first, second):
    for own, other in zip(first._parameters(), second._parameters(), strict=True):
        np.testing.assert_array_equal(own, other)


def command(*arguments, code=0):
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"])
    assert result.exit_code == code, result.output
    return result.stderr if code else json.loads(result.stdout)


def test_each_epoch_has_every_row_once_in_full_mixed_batches(shards, batches):
    hm.RBM(4, batch_size=70, **QUICK).fit(shards(numbered(3000)))
    first, second = np.concatenate(batches).reshape(2, -1)
    assert sorted(first) == sorted(second) == list(range(3000))
    assert [len(batch) for batch in batches] == 2 * ([70] * 42 + [60])
    assert set(first[:490]) != set(second[:490])
    assert min(len(set(batch // 250)) for batch in batches) >= 10


def test_held_out_rows_are_never_trained_on(shards, batches):
    model = hm.RBM(4, validation_fraction=0.2, **QUICK).fit(shards(numbered(3000)))
    first, second = np.concatenate(batches).reshape(2, -1)
    assert set(first) == set(second)
    assert len(set(first)) == len(first) == 2400
    assert "validation_pseudo_likelihood" in model.history_[-1]


def test_weights_count_as_copies_or_as_chances(shards, batches):
    folder, weights = shards(numbered(3000)), np.arange(3000) % 3
    hm.RBM(4, n_epochs=1).fit(folder, sample_weight=weights)
    np.testing.assert_array_equal(np.bincount(np.concatenate(batches)), weights)
    batches.clear()
    hm.RBM(4, n_epochs=1, random_state=0).fit(folder, sample_weight=np.repeat([0.1, 0.3], 1500))
    assert np.mean(np.concatenate(batches) >= 1500) == pytest.approx(0.75, abs=0.001)


def test_shards_sorted_by_class_train_as_well_as_rows_in_memory(shards):
    rows, test = classes()[0], classes(seed=2)[0]
    models = [hm.RBM(12, n_epochs=40, batch_size=20, random_state=seed) for seed in range(4)]  # One varies by 0.13.
    in_memory, streamed = (np.mean([model.fit(X).score(test) for model in models]) for X in (rows, shards(rows)))
    assert streamed > in_memory - 0.2 > -9.5


def test_the_model_depends_on_neither_format_nor_shards_nor_threads(shards, mapped):
    rows = classes()[0]
    expected = hm.RBM(8, n_threads=1, **QUICK).fit(mapped(rows))
    images = np.asfortranarray(rows.reshape(-1, 4, 6).astype(">i2"))
    for name, same in {"bool": rows > 0, "images": images, "frame": pd.DataFrame(rows).add_prefix("x")}.items():
        folder = shards(same, 7, name)
        if name == "images":
            np.save(folder / "part-0.npy", np.asfortranarray(np.load(folder / "part-0.npy")))
            np.save(folder / "part-0-empty.npy", images[:0])
        assert_same(hm.RBM(8, n_threads=3, **QUICK).fit(str(folder)), expected)


def test_a_small_folder_is_the_table_in_memory(shards):
    table = survey(200)
    model = hm.RBM(4, **QUICK).fit(folder := shards(table))
    assert_same(model, hm.RBM(4, **QUICK).fit(table))
    pd.testing.assert_frame_equal(model.reconstruct(folder), model.reconstruct(table))
    pd.testing.assert_frame_equal(read_table(folder), table)


def test_exact_fits_see_all_rows(shards):
    rows, weights = classes()[0][:, :6], np.linspace(0, 1, 2400)
    streamed, in_memory = (hm.BoltzmannMachine(0).fit(X, sample_weight=weights) for X in (shards(rows), rows))
    np.testing.assert_allclose(streamed.visible_couplings_, in_memory.visible_couplings_, atol=1e-3)


@pytest.mark.parametrize("value", [np.nan, 0.5, 2, 1e9])
@pytest.mark.filterwarnings("ignore:The data hold 1e")
def test_one_odd_cell_gets_the_units_that_it_would_in_memory(shards, tmp_path, value):
    rows = classes()[0]
    rows[:, 0] = np.random.default_rng(0).normal(size=len(rows)) if value == 1e9 else rows[:, 0]
    rows[1234, 0] = value
    folder = shards(rows)
    streamed, in_memory = (hm.RBM(4, **QUICK).fit(X) for X in (folder, rows))
    assert streamed.visible_units_ == in_memory.visible_units_
    assert streamed.encoding_.is_grey.tolist() == in_memory.encoding_.is_grey.tolist()
    assert_same(streamed, hm.RBM(4, checkpoint=tmp_path / "surveyed", **QUICK).fit(folder))


def test_a_row_group_is_the_same_when_read_in_strips(shards, monkeypatch):
    monkeypatch.setattr("harmonium.data.large.parquet_shards._MOST_BYTES_OF_PAGES", 100)
    monkeypatch.setattr("harmonium.data.large.tables._MOST_ROWS_PER_PIECE", 30)
    table = survey(400).astype({"colour": "category"})
    pd.testing.assert_frame_equal(read_table(shards(table, 2)), table)


def test_a_table_keeps_its_rare_categories_and_its_gaps(shards):
    table = survey()
    table.loc[1234, "colour"], table.loc[77, "rooms"] = "mauve", 9
    folder = shards(table)
    last = pd.read_parquet(folder / "part-11.parquet")
    last.assign(rooms=last.rooms.mask(last.index == 2345))[["size", "rooms", "colour"]].to_parquet(
        folder / "part-11.parquet"
    )
    model = hm.RBM(8, n_epochs=30, random_state=0).fit(folder)
    assert model.categories_[0].tolist() == ["blue", "green", "mauve", "red"]
    assert model.categories_[2].tolist() == [1, 2, 3, 9]
    assert model.feature_names_in_.tolist() == list(table)
    assert (model.impute(table.assign(colour=None)).colour.eq("red") == table.colour.eq("red")).mean() > 0.9


def test_later_rows_are_held_to_the_units_of_a_trained_model(shards):
    table = survey()
    model = hm.RBM(4, **QUICK).fit(table)
    table.loc[[5, 1234, 2000], "rooms"] = 9
    for method in model.partial_fit, model.transform:
        with pytest.warns(hm.UnseenValueWarning, match=r"part-\d+.parquet, row") as caught:
            method(shards(table, name=method.__name__))
        assert len(caught) == 1
    table.loc[1234, "colour"], table["rooms"] = "mauve", 1
    with pytest.raises(ValueError, match=r"'mauve' at \S+part-6.parquet, row 34, column 'colour'"):
        model.partial_fit(shards(table))


@pytest.mark.parametrize(
    ("model", "methods"),
    [
        (hm.RBM(8, **QUICK), "transform score_samples free_energy pseudo_likelihood score log_likelihood"),
        (hm.BoltzmannMachine(2, **QUICK), "transform score"),
        (hm.DeepBoltzmannMachine((6, 4), **QUICK), "transform score"),
        (hm.DeepBeliefNetwork((6, 4), **QUICK), "transform score_samples log_likelihood"),
        (hm.DeepAutoencoder((6, 2), **QUICK), "transform score"),
        (hm.BernoulliRBM(6, n_iter=1, random_state=0), "transform"),
    ],
    ids=lambda value: "" if isinstance(value, str) else type(value).__name__,
)
def test_every_model_fits_shards_and_gives_the_results_of_rows_in_memory(shards, model, methods):
    rows = classes()[0][:, :10]
    model.fit(folder := shards(rows))
    for name in methods.split():
        streamed, in_memory = (getattr(model, name)(X) for X in (folder, rows))
        np.testing.assert_allclose(*(getattr(x, "value", x) for x in (streamed, in_memory)), rtol=1e-6)
    assert isinstance(model.transform(folder), np.memmap)


@pytest.mark.parametrize("pretraining", ["rbm", "dbn", "dbm"])
def test_a_classifier_learns_from_sorted_shards_with_gaps_and_some_labels(shards, pretraining):
    (rows, labels), generator = classes(), np.random.default_rng(0)
    rows[generator.random(len(rows)) < 0.1, 3] = np.nan
    model = hm.DeepClassifier((24, 24), pretraining=pretraining, pretraining_epochs=2, n_epochs=12, random_state=0)
    model.fit(folder := shards(rows), np.where(generator.random(len(rows)) < 0.5, labels, np.nan))
    assert model.score(folder, labels) == model.score(rows, labels) > 0.9


def test_a_target_column_is_no_feature(shards):
    folder = shards(table := survey())
    model = hm.DeepRegressor((8,), n_epochs=8, random_state=0).fit(folder, "size")
    assert model.feature_names_in_.tolist() == ["colour", "rooms"]
    assert model.score(folder, "size") == model.score(table, table["size"]) > 0.7
    with pytest.warns(UserWarning, match="holds the target 'size'"):
        assert_same(hm.DeepRegressor((8,), n_epochs=8, random_state=0).fit(folder, table["size"]), model)


@pytest.mark.parametrize(("kind", "n_pieces"), [(hm.RBM, 6), (hm.DeepAutoencoder, 2), (hm.DeepAutoencoder, 25)])
def test_a_resumed_fit_is_the_same_bit_for_bit(shards, tmp_path, interrupt, kind, n_pieces):
    rows = classes()[0] * np.float32(0.9)
    rows[::50, 3] = np.nan
    folder, settings = shards(rows), {"validation_fraction": 0.1, **QUICK}
    interrupt(kind(8, checkpoint=tmp_path / "run", **settings), folder, n_pieces)
    assert_same(kind(8, checkpoint=tmp_path / "run", **settings).fit(folder), kind(8, **settings).fit(folder))
    rows[1234, 0] = 0.5
    with pytest.raises(ValueError, match="other data"):
        kind(8, checkpoint=tmp_path / "run", **settings).fit(shards(rows, name="changed"))


def test_memory_does_not_grow_with_the_rows(shards, monkeypatch):
    monkeypatch.setattr("harmonium.learning.recorded._MOST_SCHEDULED_ROWS", 4 * WINDOW)

    def peak(n_rows):
        folder = shards(np.random.default_rng(0).random((n_rows, 128)) < 0.5, name=str(n_rows))
        tracemalloc.start()
        model = hm.RBM(8, n_epochs=1).fit(folder)
        model.transform(folder), model.score(folder)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    few = peak(6_000)
    assert peak(24_000) < few + 18_000 * 8


def test_changes_to_a_copy_on_write_map_survive(mapped):
    rows = mapped(classes()[0], "c")
    rows[:, 0] = 0
    assert hm.RBM(4, **QUICK).fit(rows[5:]).base_rates_[0] == 0
    assert not rows[:, 0].any()


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-30])


def scramble_pages(path):
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 200 + content[204:])


def changed(change):
    def rewrite(path):
        if path.suffix == ".npy":
            np.save(path, change(np.load(path)))
        else:
            change(pd.read_parquet(path)).to_parquet(path)

    return rewrite


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("part-5.npy", cut_short, "cut short"),
        ("part-5.npy", lambda path: path.write_bytes(b""), "header is cut short"),
        ("part-0.npy", changed(lambda rows: rows[:, 1:]), "23 columns, not 24"),
        ("part-5.npy", changed(lambda rows: rows[:, 0]), "flat list"),
        ("part-5.npy", changed(lambda rows: rows.astype(object)), "not real numbers"),
        ("part-5.npy", changed(lambda rows: np.where(np.arange(200)[:, None] == 7, np.inf, rows)), "row 7, column 0"),
        ("more.npy.gz", lambda path: path.touch(), "gzipped"),
        ("part-5.parquet", cut_short, "not a readable Parquet file"),
        ("part-5.parquet", scramble_pages, "not a readable Parquet file"),
        ("part-0.parquet", changed(lambda rows: rows.rename(columns={"size": "area"})), "lacks the column 'size'"),
        ("part-0.parquet", changed(lambda rows: rows.assign(size="big")), "the column 'size' holds .*string"),
        ("part-0.parquet", changed(lambda rows: rows.assign(size=2**60 + 1)), "'size' holds int64, which does not fit"),
    ],
)
def test_a_bad_shard_is_named(shards, name, damage, cause):
    rows = survey() if name.endswith("parquet") else classes()[0]
    model, folder = hm.RBM(4, **QUICK).fit(rows), shards(rows)
    damage(folder / name)
    weights = model.weights_
    for method in model.fit, model.transform, model.score:
        with pytest.raises(ValueError, match=f"{re.escape(str(folder / name))}[:,] .*{cause}"):
            method(folder)
    assert model.weights_ is weights


def test_what_needs_all_rows_says_so(shards, mapped, tmp_path):
    rows = classes()[0]
    model, folder = hm.RBM(4, **QUICK).fit(rows), shards(rows)
    for method in model.impute, hm.RBM(sequence_identity=0.9).fit, hm.BernoulliRBM().partial_fit:
        with pytest.raises(ValueError, match="needs them all in memory"):
            method(folder)
    np.testing.assert_array_equal(model.impute(mapped(rows)), rows)
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match=r"no \.npy or \.parquet files"):
        model.fit(tmp_path / "empty")


def test_the_commands_stream(shards, tmp_path):
    rows, path = classes()[0], tmp_path / "model.safetensors"
    folder = shards(rows)
    assert command("fit", folder, "-o", path, "--hidden", 6, "--epochs", 2, "--seed", 0)["n_rows"] == 2400
    assert_same(model := hm.load(path), hm.RBM(6, **QUICK).fit(folder))
    assert command("score", path, folder)["value"] == pytest.approx(model.score(rows))
    for name in "out.npy", "out.npy.gz", "out.parquet", "out.csv":
        assert command("transform", path, folder, "-o", tmp_path / name)["n_rows"] == 2400
        np.testing.assert_allclose(read_table(tmp_path / name), model.transform(rows), rtol=1e-6)
    assert "would become a shard" in command("transform", path, folder, "-o", folder / "out.npy", code=1)
    cut_short(folder / "part-3.npy")
    assert "part-3.npy" in command("transform", path, folder, "-o", tmp_path / "out.npy", code=1)
    assert np.load(tmp_path / "out.npy").shape == (2400, 6)


def test_the_commands_take_a_target_column_from_shards(shards, tmp_path):
    folder, path = shards(survey()), tmp_path / "model.safetensors"
    options = "--model", "regressor", "--target", "size", "--hidden", 8, "--epochs", 8, "--seed", 0
    assert command("fit", folder, "-o", path, *options)["columns"] == ["colour", "rooms"]
    assert command("score", path, folder)["r2"] > 0.7
    assert command("predict", path, folder, "-o", tmp_path / "sizes.csv")["n_rows"] == 2400


def test_outliers_of_weight_zero_do_not_set_the_scale(shards):
    rows, weights = np.random.default_rng(0).normal(size=(3000, 4)), np.arange(3000) % 50 > 0
    rows[~weights] = -9999
    model = hm.RBM(4, **QUICK).fit(shards(rows), sample_weight=weights)
    np.testing.assert_allclose(model.sample(500, n_steps=20).std(axis=0), 1, atol=0.25)


def test_partitions_are_columns(tmp_path):
    table = survey(60).assign(colour=["a/b=é %", None, "red"] * 20, rooms=[-1, 10] * 30)
    table.to_parquet(folder := tmp_path / "run=1", partition_cols=["colour", "rooms"])
    found = read_table(folder)
    pd.testing.assert_frame_equal(
        found.sort_values("size", ignore_index=True),
        table.sort_values("size", ignore_index=True)[["size", "colour", "rooms"]].astype({"rooms": "int32"}),
    )
    assert hm.RBM(2, **QUICK).fit(folder).visible_units_ == ["gaussian", "binary", "binary"]
    pd.testing.assert_frame_equal(hm.RBM(2, **QUICK).fit(table[["size"]]).impute(folder), found)
    (own := tmp_path / "own" / "rooms=1").mkdir(parents=True)
    table.to_parquet(own / "0.parquet")
    pd.testing.assert_frame_equal(read_table(own.parent), table)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"u{k}" for k in range(40)]),
        pd.RangeIndex(100, 140, name="key"),
        pd.MultiIndex.from_product([["a", "b"], range(20)], names=["shop", "day"]),
    ],
)
def test_shards_keep_their_row_labels(shards, index):
    table = survey(40).set_axis(index)
    folder = shards(table.set_axis(pd.CategoricalIndex(table.columns), axis=1), 2)
    pd.testing.assert_frame_equal(hm.RBM(2, **QUICK).fit(table).impute(folder), table)


def test_shards_of_any_name_and_of_harmless_types_are_read(tmp_path):
    table = survey(10)
    parts = {
        "0.parquet": table.assign(colour=np.nan),
        "1.parq": table.astype({"colour": "category"}),
        "2.parquet.gz": table,
        "000003_0": table,
    }
    skipped = {"4.parquet": pd.DataFrame(), "5.parquet": table[:0].astype(str), "1.parq.bak": table, "_draft": table}
    for name, part in (parts | skipped).items():
        part.to_parquet(tmp_path / name)
    (tmp_path / "README").write_text("PAR1 is a receptor.")
    expected = pd.concat(parts.values(), ignore_index=True).astype({"colour": "str"})
    pd.testing.assert_frame_equal(read_table(tmp_path), expected)


def test_a_list_of_files_is_no_alignment(shards):
    paths = sorted(shards(numbered(4), 2).iterdir())
    for X in paths, [*map(str, paths)]:
        with pytest.raises(ValueError, match="Give the folder"):
            hm.RBM().fit(X)


def test_a_column_with_few_values_gets_the_units_that_it_would_in_memory(shards):
    table = survey().assign(late=np.nan, word="", name=[f"n{k}" for k in range(2400)], unwanted=[[1]] * 2400)
    sampled = open_table(shards(table, 1, "sampled")).sample_numbers()
    others = np.setdiff1d(np.arange(2400), sampled)
    table.loc[others[-6:], "late"], table.loc[others[::20], "word"] = [1, 2] * 3, list("abcdefghijklmno") * 7
    for rows, visible in (table, {"unwanted": "ignored"}), (table[["size", "late"]].to_numpy(), "auto"):
        folder = shards(rows, 2, type(rows).__name__)
        streamed, in_memory = (hm.RBM(2, visible=visible, **QUICK).fit(X) for X in (folder, rows))
        assert streamed.visible_units_ == in_memory.visible_units_


def test_later_rows_far_outside_the_scale_are_refused(shards):
    table = survey()
    model, far = hm.RBM(2, warm_start=True, **QUICK).partial_fit(table[:100]), table.assign(size=table["size"] + 1000)
    weights = model.weights_
    for method, X in (model.partial_fit, far[:5]), (model.fit, shards(far, 2)):
        with pytest.raises(ValueError, match=r"'size' lies \d+ deviations .* shuffled"):
            method(X)
    assert model.weights_ is weights
    model.partial_fit(far[:1]).partial_fit(pd.concat([far[:9], table[:3]]), sample_weight=[0] * 9 + [1] * 3)


def test_an_ignored_column_that_later_rows_fill_is_reported_once():
    table = survey(200).assign(town=[f"t{k % 50}" for k in range(200)], name=[f"person {k}" for k in range(200)])
    table["late"] = table["size"].mask(table.index < 50)
    model = hm.RBM(2, **QUICK).partial_fit(table[:50])
    with pytest.warns(UserWarning, match="stays ignored") as caught:
        [model.partial_fit(table[first : first + 50].iloc[:, ::-1]) for first in [50, 100, 150, 0] * 3]
    assert [str(warning.message).split()[1] for warning in caught] == ["'late'", "'town'"]
    assert b"person" not in pickle.dumps(model)
