"""The PyTorch back end against the CPU's, and tensors in and out."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scenarios import BITS, FITS, GAPPY, GREY, LABELS, fitted, largest_difference, learned, uses
from torch_devices import DEVICES, HAS_GPU, needs_gpu, torch

import harmonium as hm
from harmonium.backends import LayerMoments, get_backend, pytorch
from harmonium.cli import main

every_device = pytest.mark.parametrize("device", DEVICES)
QUICK = {"n_epochs": 2, "random_state": 0}


@pytest.fixture(params=DEVICES + ["interpreter"] * (not HAS_GPU))
def route(request, monkeypatch):
    """A device, and how far its training may be from the CPU's. Tensor cores take rounded weights and means."""
    if request.param != "interpreter":
        return request.param, 1e-2 if request.param == "cuda" else 1e-4
    pytest.importorskip("triton")
    monkeypatch.setattr(pytorch, "_FUSED_ON", {"cpu"})
    return "torch:cpu", 1e-2


@pytest.mark.parametrize("name", FITS)
def test_training_agrees_with_the_cpu(name, route, request, is_thorough):
    device, tolerance = route
    if name == "large batches" and request.node.callspec.params["route"] == "interpreter" and not is_thorough:
        pytest.skip("runs with --thorough, and on GPUs")
    # Adam's first step is the gradient's sign, which rounding decides where that is nearly zero.
    continues = FITS[name][0].optimizer == "adam"
    found, expected = (learned(fitted(name, where, continues=continues)) for where in (device, "cpu"))
    assert largest_difference(found, expected) < tolerance


@pytest.mark.parametrize("name", ["pcd", "mixed and relu", "potts"])
def test_features_samples_and_scores_agree_with_the_cpu(name, route):
    assert largest_difference(uses(name, route[0]), uses(name, "cpu")) < 1e-5


def test_the_same_comparison_rejects_other_random_numbers():
    model, rows = FITS["pcd"]
    other = hm.RBM(**model.get_params() | {"random_state": 1}).fit(rows)
    assert largest_difference(learned(other), learned(fitted("pcd", "cpu"))) > 0.1


def test_flips_at_falling_temperatures_agree_with_the_cpu(route):
    model = fitted("pseudo-likelihood", "cpu")
    expected = model.anneal(n_runs=5, n_steps=2, random_state=0)[0]
    assert_array_equal(model.set_params(device=route[0]).anneal(n_runs=5, n_steps=2, random_state=0)[0], expected)


def test_the_kernels_compile_for_a_gpu():
    pytest.importorskip("triton")
    command = [sys.executable, "-W", "error", Path(__file__).with_name("compile_for_gpu.py")]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert {"compute_layer", "update_weights", "sweep", "add_terms", "fill_uniform"} <= {*done.stdout.split()}, (
        done.stderr
    )


def test_refreshed_rows_reach_the_device(route):
    backend, matrix = get_backend(route[0], 1), BITS.copy()
    program, states, sums = backend.program(), backend.binary_states(5, 9), backend.zeros((9,))
    program.read(states, backend.rows(matrix), np.arange(5)[None])
    ascent = backend.ascent(sums, {}, np.ones(1, np.float32), np.zeros(1, np.float32))
    program.update([LayerMoments(ascent, states, backend.binary_states(5, 9), None)], [], 0.0)
    program.run(0, 1)
    matrix[:] = 1 - matrix
    program.refresh_rows()
    program.run(1, 2)
    assert_allclose(sums.numpy(), 1, rtol=1e-6)


@every_device
def test_every_step_draws_afresh_however_the_run_is_cut(device):
    """On a GPU, most of these steps are replays of a graph."""

    def counts(cuts):
        backend = get_backend(device, 1)
        program, fields, draws = backend.program(), backend.real_states(8, 70), backend.binary_states(8, 70)
        sums = backend.real_states(8, 70)
        program.field(fields, backend.zeros((70,)), [])
        program.activate(fields, draws=draws)
        with program.every(3):
            program.copy(sums, draws, adds=True)
        for start, stop in zip([0, *cuts], [*cuts, 300], strict=True):
            program.run(start, stop)
        return sums.numpy()

    assert_array_equal(whole := counts([]), counts([1, 7, 100, 101]))
    assert whole.mean() == pytest.approx(50, abs=1)
    assert whole.std() == pytest.approx(5, rel=0.15)


@every_device
def test_a_checkpoint_resumes_on_the_device(device, interrupt, tmp_path):
    def model(**settings):
        return hm.RBM(5, batch_size=10, n_epochs=8, random_state=0, device=device, **settings)

    interrupt(model(checkpoint=tmp_path / "run"), GREY, 3)
    assert_array_equal(model(checkpoint=tmp_path / "run").fit(GREY).weights_, model().fit(GREY).weights_)


@every_device
def test_a_model_from_a_device_opens_without_pytorch_and_says_how_to_get_it(device, tmp_path):
    model = hm.RBM(5, device=device, **QUICK).fit(BITS)
    model.save(tmp_path / "model.safetensors")
    script = f"""
import sys

class Absent:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent())
import harmonium as hm

model = hm.load(sys.argv[1])
print(model.transform([[0] * 9]).sum())
model.set_params(device="{device}").sample()
"""
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "model.safetensors"], capture_output=True, text=True
    )
    assert float(done.stdout) == pytest.approx(model.transform([[0] * 9]).sum(), rel=1e-5)
    assert "pip install 'harmonium[torch]'" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ("gpu", "must be 'cpu', 'cuda'"),
        ("cuda:99", "not available"),
        *[("mps", "not available")] * ("mps" not in DEVICES),
    ],
)
def test_an_absent_device_is_refused(device, message):
    with pytest.raises(ValueError, match=message):
        hm.RBM(device=device).fit(BITS)


def test_an_old_gpu_is_refused(monkeypatch):
    answers = {"device_count": 1, "get_device_capability": (7, 5), "get_device_name": "Tesla T4"}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    with pytest.raises(ValueError, match=r"Tesla T4\) is too old"):
        hm.RBM(device="cuda:0").fit(BITS)


def test_exhausted_memory_names_the_remedy(monkeypatch):
    def refuse(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(torch, "zeros", refuse)
    with pytest.raises(MemoryError, match="Lower batch_size, n_chains"):
        hm.RBM(device="torch:cpu").fit(BITS)


@needs_gpu
def test_a_gpu_that_has_run_out_of_memory_works_again():
    with pytest.raises(MemoryError, match="Lower batch_size, n_chains"):
        get_backend("cuda", 1).real_states(2**20, 2**20)
    assert np.isfinite(hm.RBM(device="cuda", **QUICK).fit(BITS).weights_).all()


@every_device
def test_the_host_programs_settings_neither_matter_nor_change(device):
    expected, threads, state = (
        hm.RBM(5, device=device, **QUICK).fit(GREY),
        torch.get_num_threads(),
        torch.get_rng_state(),
    )
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast(device.removeprefix("torch:")), torch.inference_mode():
            found = hm.RBM(5, device=device, n_threads=1, **QUICK).fit(GREY)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_allclose(found.weights_, expected.weights_, atol=1e-6)
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("device", ["cpu", *DEVICES])
def test_tensors_are_answered_on_their_device(device):
    place = device.removeprefix("torch:")
    rows, gappy = (torch.tensor(x, dtype=torch.float32, device=place, requires_grad=True) for x in (BITS, GAPPY))
    model = hm.RBM(5, device=device, **QUICK).fit(rows, sample_weight=torch.ones(45, device=place))
    answers = [model.transform(rows), model.score_samples(rows), model.impute(gappy), model.sample(2, given=gappy[0])]
    answers.append(hm.DeepClassifier((4,), device=device, **QUICK).fit(rows, torch.tensor(LABELS)).predict(rows))
    assert {answer.device for answer in answers} == {rows.device}
    for form in rows.bfloat16(), rows.bool(), rows.cpu().to_sparse():
        assert_array_equal(model.transform(form).cpu(), model.transform(BITS))
    assert_array_equal(model.weights_, hm.RBM(5, device=device, **QUICK).fit(np.float32(BITS)).weights_)


@every_device
def test_commands_take_a_device(device, tmp_path):
    np.save(data := tmp_path / "rows.npy", BITS)
    model, out = tmp_path / "model.safetensors", tmp_path / "out.npy"
    for command in f"fit {data} -o {model} --hidden 5 --epochs 2 --seed 0", f"transform {model} {data} -o {out}":
        assert CliRunner().invoke(main, f"{command} --device {device}").exit_code == 0
    assert_array_equal(np.load(out), hm.RBM(5, device=device, **QUICK).fit(BITS).transform(BITS))
    refusal = CliRunner().invoke(main, f"sample {model} -o {out} --device cuda:99")
    assert refusal.exit_code == 1
    assert "not available" in refusal.output
    unshared = CliRunner().invoke(main, f"fit {data} -o {model}", env={"TORCHELASTIC_RUN_ID": "1"})
    assert "Under torchrun, give --device" in unshared.output
