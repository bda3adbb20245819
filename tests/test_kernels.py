"""The back end's primitives against NumPy in float64, on awkward sizes and every route through a product."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy import sparse
from scipy.special import expit

from harmonium.backends import LayerMoments, get_backend
from harmonium.backends.cpu.lanes import store
from harmonium.backends.cpu.philox import uniform
from harmonium.formulas.units import BINARY, CATEGORICAL, Units

sizes = st.sampled_from([1, 2, 15, 16, 17, 63, 64, 65, 100, 129, 200, 300])
densities = st.sampled_from([0.0, 0.03, 0.5, 1.0])
kinds = st.sampled_from(["binary", "sparse", "dense"])
seeds = st.integers(0, 1000)


@pytest.fixture(scope="module")
def backend():
    return get_backend("cpu", 2)


def random_states(backend, program, rng, kind, shape, density):
    values = (rng.random(shape) < density) * (1.0 if kind == "binary" else rng.random(shape))
    if kind == "binary":
        states = backend.binary_states(*shape)
        states.assign(values)
    elif kind == "sparse":
        states = backend.real_states(*shape, data=True)
        program.read(states, backend.rows(values), np.arange(shape[0])[None])
    else:
        states = backend.real_states(*shape)
        states.values[:, : shape[0]] = backend.parameter(values).tiles[:, : shape[0]]
    return states, values


def written(program, states):
    out = np.empty((states.n_rows, states.n_units), np.float32)
    program.write(states, out)
    program.run(0, 1)
    return out


@given(sizes, sizes, sizes, kinds, densities, seeds)
def test_field_is_the_matrix_product(backend, n_rows, n_in, n_out, kind, density, seed):
    rng, program = np.random.default_rng(seed), backend.program()
    inputs = [random_states(backend, program, rng, kind, (n_rows, n_in), density) for _ in range(2)]
    weights, bias = rng.normal(size=(2, n_in, n_out)), rng.normal(size=n_out)
    out = backend.real_states(n_rows, n_out)
    program.field(
        out,
        backend.parameter(bias),
        [(x[0], backend.parameter(w)) for x, w in zip(inputs, weights, strict=True)],
    )
    expected = bias + inputs[0][1] @ weights[0] + inputs[1][1] @ weights[1]
    np.testing.assert_allclose(written(program, out), expected, atol=1e-4)


@given(st.sampled_from([65, 200]), st.sampled_from([0.0, 0.1, 0.9]), seeds)
def test_a_field_of_data_is_right_and_the_same_in_any_batch(backend, n_in, grey_share, seed):
    rng = np.random.default_rng(seed)
    rows = (rng.random((150, n_in)) < rng.random((150, 1))).astype(np.float32)
    rows[rng.random(150) < grey_share, rng.integers(n_in) :] *= rng.choice([0.5, -1, 1e-30])
    weights = rng.normal(size=(n_in, 70))

    def fields(subset):
        program, out = backend.program(), backend.real_states(len(subset), 70)
        program.read(states := backend.real_states(len(subset), n_in, data=True), backend.rows(rows), subset[None])
        program.field(out, backend.zeros((70,)), [(states, backend.parameter(weights))])
        return written(program, out)

    together = fields(np.arange(150))
    np.testing.assert_allclose(together, rows @ weights, atol=1e-4)
    for subset in np.split(rng.permutation(150), [1, 2, 30]):
        np.testing.assert_array_equal(fields(subset), together[subset])


wide = st.sampled_from([65, 127, 128, 129, 200, 300])
crowded = st.sampled_from([0.03, 0.15, 0.5, 0.9, 1.0])


def listed_limit(bits, right):
    """Each listed entry is off by 2⁻¹³ of its column's largest. The shorter of the two lists is taken."""
    return 1.02 * 2**-13 * np.outer(np.minimum(bits.sum(axis=1), (1 - bits).sum(axis=1)), np.abs(right).max(axis=0))


def assert_within_rounding(found, left, right):
    """Each factor's entries are off by 2⁻¹⁶ of what sets their scale, in pieces of 128; in lists, by `listed_limit`."""
    limit = 0
    for first in range(0, len(right), 128):
        x, w = np.abs(left[:, first : first + 128]), np.abs(right[first : first + 128])
        limit += 1.02 * 2**-16 * np.outer(x.sum(axis=1) + x.max(axis=1), w.sum(axis=0))
    if np.isin(left, (0, 1)).all():
        limit = np.maximum(limit, listed_limit(left, right))
    np.testing.assert_array_less(np.abs(found - left @ right), limit + 1e-30)


@given(sizes, wide, wide, kinds, crowded, st.booleans(), seeds)
def test_training_rounds_fields_to_16_bits_at_any_scale(backend, n_rows, n_in, n_out, kind, density, one_sign, seed):
    rng, program = np.random.default_rng(seed), backend.program(trains=True)
    states, values = random_states(backend, program, rng, kind, (n_rows, n_in), density)
    weights, out = backend.zeros((n_in, n_out)), backend.real_states(n_rows, n_out)
    program.field(out, backend.zeros((n_out,)), [(states, weights)])
    for step in range(2):
        right = rng.normal(size=(n_in, n_out)) * 10.0 ** rng.integers(-9, 5, n_out) * (rng.random(n_out) < 0.9)
        right = np.abs(right) if one_sign else right
        weights.tiles[...] = backend.parameter(right).tiles
        program.run(step, step + 1)
        assert_within_rounding(out.numpy(), values, right)


@given(sizes, wide, wide, kinds, crowded, seeds)
def test_training_rounds_moments_to_16_bits(backend, n_rows, n_in, n_out, kind, density, seed):
    rng, program = np.random.default_rng(seed), backend.program(trains=True)
    inputs, left = random_states(backend, program, rng, kind, (n_rows, n_in), density)
    errors, right = backend.real_states(n_rows, n_out), rng.normal(size=(n_rows, n_out))
    errors.assign(right)
    weights, schedules = backend.zeros((n_in, n_out)), np.array([[n_rows], [0]], np.float32)
    ascents = [backend.ascent(p, {}, *schedules) for p in (weights, backend.zeros((n_out,)))]
    program.follow_errors(*ascents, inputs, errors)
    program.run(0, 2)
    assert_within_rounding(weights.numpy() / 2, left.T, right)


@pytest.mark.parametrize("kind", ["binary", "dense"])
def test_rounding_has_no_bias_and_keeps_counts_and_nan(backend, kind):
    rng, program = np.random.default_rng(0), backend.program(trains=True)
    states, values = random_states(backend, program, rng, kind, (100, 300), 0.5)
    right = np.hstack([rng.random((300, 500)), rng.random((300, 10)) < 0.5, np.ones((300, 1))])
    right[7, -1] = np.nan
    out = backend.real_states(100, 511)
    program.field(out, backend.zeros((511,)), [(states, backend.parameter(right))])
    errors = written(program, out) - values @ right
    assert abs(errors[:, :500].mean()) < 0.15 * errors[:, :500].std()
    assert kind == "dense" or np.abs(errors[:, 500:510]).max() < 2e-5
    assert np.isnan(errors[values[:, 7] > 0, -1]).all()


@given(sizes, wide, st.sampled_from([0.03, 0.15, 0.5, 0.9]), st.sampled_from([0.02, 0.5]), st.booleans(), seeds)
def test_sampling_rounds_only_weights_that_move_fields_little(backend, n_rows, n_in, density, change, is_huge, seed):
    rng, program = np.random.default_rng(seed), backend.program(samples=True)
    states, values = random_states(backend, program, rng, "binary", (n_rows, n_in), density)
    weights, out = np.full((n_in, 130), 0.0123), backend.real_states(n_rows, 130)  # Equal ones could all round alike.
    weights[:, :65], weights[0] = rng.normal(size=(n_in, 65)), 100 if is_huge else 7
    program.field(out, backend.zeros((130,)), [(states, backend.parameter(weights))], follow_flips=True)
    for step in range(34):
        values = np.where(rng.random(values.shape) < change, rng.random(values.shape) < density, values)
        states.assign(values)
        program.run(step, step + 1)
        errors = out.numpy() - values @ weights
        assert np.abs(errors).max() < (1e-3 if is_huge else 0.03)
        assert np.sqrt(np.mean(errors**2)) < 0.007


@pytest.mark.parametrize("deviation", [1e-6, 0.1, 3])
@pytest.mark.parametrize("density", [0.1, 0.5, 0.9])
def test_coarsened_weights_are_multiplied_alike_in_both_directions(backend, deviation, density):
    rng, program = np.random.default_rng(0), backend.program()
    weights = deviation * rng.normal(size=(200, 130)) * rng.random(130) ** 4
    upward = backend.coarsened(backend.parameter(weights))
    assert np.abs(upward.numpy() - weights).max() <= np.abs(weights).max() / 4095
    for right in upward, backend.transposed(upward):
        states, values = random_states(backend, program, rng, "binary", (100, right.shape[0]), density)
        out = backend.real_states(100, right.shape[1])
        program.field(out, backend.zeros(right.shape[1:]), [(states, right)], follow_flips=True)
        program.run(0, 1)
        np.testing.assert_allclose(out.numpy(), values @ right.numpy().astype(float), rtol=0, atol=1e-5 * deviation)


def test_equal_weights_are_not_all_coarsened_the_same_way(backend):
    weights = np.full((784, 500), 0.0004)
    weights[0, 0] = -6
    assert abs((backend.coarsened(backend.parameter(weights)).numpy() - weights).sum()) < 3  # Else it is 157.


def test_rounded_weights_are_renewed_after_an_update_within_the_step(backend):
    rng, program = np.random.default_rng(0), backend.program(trains=True)
    states, values = random_states(backend, program, rng, "binary", (100, 200), 0.15)
    old, new = rng.normal(size=(2, 200, 300))
    weights, outs = backend.parameter(old), [backend.real_states(100, 300) for _ in range(3)]
    for k, out in enumerate(outs):
        program.field(out, backend.zeros((300,)), [(states, weights)])
        if k == 1:
            program.blend(weights, backend.parameter(new), np.ones(1, np.float32))
    program.run(0, 1)
    for out, right in zip(outs, (old, old, new), strict=True):
        np.testing.assert_allclose(out.numpy(), values @ right, atol=0.01)


def test_the_rows_after_a_short_batch_do_not_choose_its_route(backend):
    """A resumed run has other rows there than an unbroken one."""
    rng, n_used = np.random.default_rng(0), np.array([8])
    upper, used = np.triu(rng.normal(0, 0.1, (256, 256)), 1), rng.random((8, 256)) < 0.05

    def means(unused_field):
        program = backend.program(trains=True)
        states, fields = backend.binary_states(64, 256, n_used), backend.real_states(64, 256, n_used)
        states.assign(np.vstack([used, rng.random((56, 256)) < expit(unused_field)]))
        fields.assign(np.repeat([-3, unused_field], [8, 56])[:, None] + np.zeros(256))
        inner = backend.inner(Units.of(BINARY, 256), upper + upper.T, None)
        program.activate(fields, inner, means=True, draws=states, start=states)
        return written(program, fields)[:8]

    np.testing.assert_array_equal(means(-9), means(0))


@given(sizes, st.lists(st.sampled_from([1, 1, 1, 3, 21, 70, 140]), min_size=1, max_size=12), st.integers(1, 9), seeds)
def test_each_coupled_site_sees_the_new_states_before_it_and_the_old_after(backend, n_rows, widths, n_repeats, seed):
    widths = np.tile(widths, n_repeats if sum(widths) < 100 else 1)
    units, n_units = Units(np.where(widths > 1, CATEGORICAL, BINARY), widths), widths.sum()
    rng, program, site = np.random.default_rng(seed), backend.program(), units.spread(np.arange(len(widths)))
    upper = rng.normal(0, 0.2, (n_units, n_units)) * (site[:, None] < site)
    states, old = random_states(backend, program, rng, "binary", (n_rows, n_units), rng.choice([0.03, 0.5]))
    fields, outer = random_states(backend, program, rng, "dense", (n_rows, n_units), 1.0)
    program.activate(fields, backend.inner(units, upper + upper.T, None), means=True, draws=states, start=states)
    means = written(program, fields)
    np.testing.assert_allclose(means, units.mean(outer + states.numpy() @ upper + old @ upper.T), atol=2e-5)


@given(sizes, sizes, st.sampled_from([0.0, 0.02, 0.5]), seeds)
def test_a_field_that_follows_flips_stays_right(backend, n_rows, n_in, flip_rate, seed):
    rng, program = np.random.default_rng(seed), backend.program()
    states, values = random_states(backend, program, rng, "binary", (n_rows, n_in), 0.4)
    weights, bias, out = rng.normal(size=(n_in, 70)), rng.normal(size=70), backend.real_states(n_rows, 70)
    program.field(out, backend.parameter(bias), [(states, backend.parameter(weights))], follow_flips=True)
    for step in range(40):
        values = np.abs(values - (rng.random(values.shape) < flip_rate))
        states.assign(values)
        program.run(step, step + 1)
        fields = np.hstack(out.values)[:n_rows, :70]
        np.testing.assert_allclose(fields, bias + values @ weights, atol=2e-4)


@given(
    sizes,
    sizes,
    sizes,
    sizes,
    kinds,
    densities,
    st.sampled_from(["", "velocity", "square", "mean square"]),
    st.booleans(),
    seeds,
)
def test_update_follows_its_formulas(backend, n_data, n_model, n_v, n_h, kind, density, sums, centred, seed):
    rng, program = np.random.default_rng(seed), backend.program()
    rate, momentum, decay, slide = 0.1, 0.0 if sums in ("", "square") else 0.5, 0.01, 0.25
    (v_data, v0), (v_model, v1) = (
        random_states(backend, program, rng, kind, (n, n_v), density) for n in (n_data, n_model)
    )
    (h_data, h0), (h_model, h1) = (
        random_states(backend, program, rng, "dense", (n, n_h), 1) for n in (n_data, n_model)
    )
    start = [rng.normal(size=shape) for shape in ((n_v,), (n_h,), (n_v, n_h))]
    moments = [{name: 0.1 + rng.random(p.shape) for name in sums.split()} for p in start]
    offsets = [rng.random(n) * centred for n in (n_v, n_h)]

    parameters = [backend.parameter(p) for p in start]
    schedules = np.array([[rate], [momentum]], np.float32)
    ascents = [
        backend.ascent(p, {k: backend.parameter(x) for k, x in m.items()}, *schedules, decay * (len(p.shape) == 2))
        for p, m in zip(parameters, moments, strict=True)
    ]
    centres = [backend.parameter(offset) if centred else None for offset in offsets]
    layers = [
        LayerMoments(ascents[0], v_data, v_model, centres[0]),
        LayerMoments(ascents[1], h_data, h_model, centres[1]),
    ]
    transposed = backend.transposed(parameters[2])
    program.update(layers, [(0, 1, ascents[2], transposed)], slide)
    program.run(0, 1)

    def change(gradient, running):
        if "square" not in running:
            return rate * gradient + momentum * running.get("velocity", 0)
        mean = momentum * running.get("mean", 0) + (1 - momentum) * gradient
        return rate * mean / np.sqrt(0.999 * running["square"] + 0.001 * gradient**2)

    mu, lam = (offset + slide * (x.mean(0) - offset) * centred for offset, x in zip(offsets, (v0, h0), strict=True))
    gradient = (v0 - mu).T @ (h0 - lam) / n_data - (v1 - mu).T @ (h1 - lam) / n_model - decay * start[2]
    dw = change(gradient, moments[2])
    da = change(v0.mean(0) - v1.mean(0), moments[0]) - dw @ lam
    db = change(h0.mean(0) - h1.mean(0), moments[1]) - mu @ dw
    for parameter, before, expected in zip(parameters, start, (da, db, dw), strict=True):
        np.testing.assert_allclose(parameter.numpy() - before, expected, atol=3e-5)
    np.testing.assert_array_equal(transposed.numpy(), parameters[2].numpy().T)


def test_means_and_log_normalisers_are_accurate_over_the_whole_range(backend):
    x = np.concatenate([np.linspace(-45, 45, 2001), [-1e30, -1e4, 1e4, 1e30]]).astype(np.float32)[:, None]
    program, tally = backend.program(), backend.tally(len(x), 1)
    fields = backend.real_states(len(x), 1)
    fields.values[0, : len(x), :1] = x
    program.add_log_normalisers(tally, fields)
    program.activate(fields, means=True)
    np.testing.assert_allclose(written(program, fields), expit(x.astype(float)), rtol=3e-6, atol=1e-21)
    np.testing.assert_allclose(tally.numpy(), np.logaddexp(0, x[:, 0].astype(float)), rtol=3e-6, atol=1e-30)


@given(sizes, sizes, st.sampled_from([np.float32, np.float64, np.uint8, sparse.csr_array]), seeds)
def test_every_form_of_matrix_reads_alike(backend, n_rows, n_columns, form, seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.3)
    rows, order = backend.rows(form(pixels), 255), rng.permutation(n_rows)
    program, states = backend.program(), backend.real_states(n_rows, n_columns, data=True)
    program.read(states, rows, order[None])
    np.testing.assert_array_equal(written(program, states), np.float32(pixels[order]) / 255)
    np.testing.assert_array_equal(rows.fingerprints, backend.rows(np.float32(pixels) / 255).fingerprints)
    assert (rows.high, rows.is_grey) == (np.float32(pixels.max()) / 255, bool((pixels % 255).any()))


@pytest.mark.parametrize("form", [np.float32, np.float64, sparse.csr_array])
@pytest.mark.parametrize("stranger", [1.0, 0.5, 1e-30, 2.0, -1.0, np.nan])
def test_only_zeros_and_ones_are_read_from_bits(backend, form, stranger):
    rng = np.random.default_rng(0)
    values = np.float32(rng.random((70, 130)) < 0.3)
    values[69, 129] = stranger
    rows, order = backend.rows(form(values)), rng.permutation(70)
    assert bool(rows.source.bits.size) == (stranger == 1)
    program, states = backend.program(), backend.real_states(70, 130, data=True)
    program.read(states, rows, order[None])
    np.testing.assert_array_equal(written(program, states), values[order])


def test_a_large_result_is_whole_after_its_pages_were_touched(backend):
    states, program, out = backend.binary_states(100, 1000), backend.program(), np.empty((9000, 1000), np.float32)
    states.assign(np.ones((100, 1000)))
    program.write(states, out)
    program.run(0, 90)
    assert out.min() == out.max() == 1


def philox(counter, key):
    for _ in range(7):
        first, second = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        counter = [
            second >> 32 ^ counter[1] ^ key[0],
            second % 2**32,
            first >> 32 ^ counter[3] ^ key[1],
            first % 2**32,
        ]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter


def test_the_generator_is_philox():
    # A known answer from the authors' Random123 library.
    counter, key = [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], [0xA4093822, 0x299F31D0]
    assert philox(counter, key) == [0x4DFCCABA, 0x190A87F0, 0xC47362BA, 0xB6B5242A]

    @njit
    def fill(out, key, step, row, block):
        store(uniform(key, step, row, block), out)

    out, block = np.empty(64, np.float32), counter[0] // 16
    fill(out, key[0] + (key[1] << 32), counter[2] + (counter[3] << 32), counter[1], block)
    words = np.array([philox([16 * block + i, *counter[1:]], key) for i in range(16)])
    in_lanes = np.concatenate([words[:, :2].ravel(), words[:, 2:].ravel()])
    np.testing.assert_array_equal(out, (np.float32(in_lanes >> 1) + np.float32(0.5)) * np.float32(2**-31))
