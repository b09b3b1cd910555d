import numpy as np
import pytest
import torch
from torch_geometric.nn import DenseGCNConv, LEConv

from distimpute.models.contract import Draw
from distimpute.models.dpgan.critic import Samples, criticise
from distimpute.models.dpgan.inputs import centred, generator_inputs
from distimpute.models.dpgan.layers import Convolution, Level, Pool, unpool
from tests.graphs import communities, dataset, make_store
from tests.models.dpgan.parts import DEPTHS, shaken

GENERATORS = [{}, {"paths": "graph"}, {"paths": "mlp"}, {"skips": False}, {"poolings": 4}]


def random_level(nodes=7):
    torch.manual_seed(0)
    upper = (torch.rand(1, nodes, nodes) * (torch.rand(nodes, nodes) < 0.5)).triu(1)
    return torch.randn(1, nodes, 4), Level(upper + upper.mT, torch.ones(1, nodes, 1))


def test_the_convolution_is_a_gcn_layer_plus_a_term_for_the_node():
    x, level = random_level()
    ours, theirs = Convolution(4), DenseGCNConv(4, 4, bias=False)
    theirs.lin.weight = ours.around.weight
    torch.testing.assert_close(ours(x, level), ours.own(x) + theirs(x, level.adjacency))


def test_pooling_and_unpooling_are_equations_1_and_2():
    x, level = random_level()
    pool, conv, adjacency = Pool(4), LEConv(4, 1, bias=False), level.adjacency[0]
    pool.terms.bias.data.zero_()
    conv.load_state_dict({f"lin{i + 1}.weight": pool.terms.weight[i, None] for i in range(3)})
    y = conv(x[0], adjacency.nonzero().T, adjacency[adjacency > 0])
    kept = y[:, 0].topk(4).indices.sort().values
    pooled, coarser, selection = pool(x, level)
    torch.testing.assert_close(pooled[0], (x[0] * y.tanh())[kept])
    torch.testing.assert_close(coarser.adjacency[0], adjacency[kept][:, kept])
    restored = torch.zeros(7, 4).index_copy(0, kept, pooled[0])
    torch.testing.assert_close(unpool(pooled, selection)[0], restored)


def alone_and_together(model, data):
    """Each of 13 graphs with no padding, beside all of them padded with rubbish."""
    source = model.source(data)
    rows = source.rows(source.tiling.cut(np.arange(13)))
    padding = rows.real == 0
    rows = rows._replace(
        cells=rows.cells.masked_fill(padding, 1), totals=rows.totals.masked_fill(padding, 50)
    )
    for graph in range(13):
        size = int(rows.real[graph].sum())
        alone = rows._make(None if part is None else part[graph, None, :size] for part in rows)
        yield graph, size, alone._replace(adjacency=alone.adjacency[:, :, :size]), rows


@pytest.mark.parametrize("settings", GENERATORS, ids=str)
def test_padding_and_batch_mates_never_change_a_fill(settings, collection):
    model = shaken(collection.data, **settings)
    for graph, size, alone, together in alone_and_together(model, collection.data):
        expected = model.generate(together).outputs[graph, :size]
        torch.testing.assert_close(model.generate(alone).outputs[0], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("depth", DEPTHS)
def test_padding_and_batch_mates_never_change_a_score(depth, collection):
    model = shaken(collection.data, critic_poolings=depth)
    x = torch.randn(13, 16, 8)
    for graph, size, alone, together in alone_and_together(model, collection.data):
        expected = model.critic(x, together.level)[graph]
        torch.testing.assert_close(model.critic(x[graph, None, :size], alone.level)[0], expected)


def central_differences(function, tensor, step=1e-6):
    slopes, flat = torch.zeros_like(tensor), tensor.detach().view(-1)
    for index, value in enumerate(flat.tolist()):
        for sign in 1, -1:
            flat[index] = value + sign * step
            slopes.view(-1)[index] += sign * function().detach() / (2 * step)
        flat[index] = value
    return slopes


@pytest.mark.parametrize("depth", DEPTHS)
def test_the_gradient_penalty_matches_finite_differences(depth, collection):
    critic = shaken(collection.data, critic_poolings=depth, critic_width=3).critic.double()
    level = random_level(9)[1].to(torch.float64)
    real, noise = torch.randn(2, 1, 9, 6, dtype=torch.float64)
    hidden = (torch.rand(1, 9, 6) < 0.4).double()
    errors, blend = (noise * hidden).requires_grad_(), torch.tensor([0.3], dtype=torch.float64)

    def score(values):
        return critic(critic.embed(values) + critic.embed_mask(hidden), level)[0]

    def verdict():
        return criticise(critic, Samples(real, errors, hidden, level), blend)

    between = 0.7 * real + 0.3 * (real + errors).detach()
    slope = (central_differences(lambda: score(between), between) * hidden).norm()
    torch.testing.assert_close(verdict().penalties[0], (slope - 1) ** 2)
    torch.testing.assert_close(verdict().gaps[0], score(real) - score(real + errors))

    (uphill,) = torch.autograd.grad(verdict().fooling[0], errors)
    torch.testing.assert_close(uphill, central_differences(lambda: score(real + errors), errors))

    weights = [critic.embed.weight, critic.last.around.weight]
    weights += [pool.terms.weight for pool in critic.pools]
    gradients = torch.autograd.grad(verdict().penalties[0], weights)
    for weight, gradient in zip(weights, gradients, strict=True):
        assert gradient.abs().max() > 0
        expected = central_differences(lambda: verdict().penalties[0], weight)
        torch.testing.assert_close(gradient, expected, rtol=1e-4, atol=1e-8)


def test_cells_hidden_in_training_reach_no_output(collection):
    model = shaken(collection.data)
    rows = model.batch(collection.data, Draw(np.random.default_rng(0), 1, 0, 2)).rows
    cells = rows.cells.masked_fill(rows.hidden, torch.nan)
    totals = rows.adjacency @ centred(model.codec, cells).flatten(2)
    erased = rows._replace(cells=cells, totals=totals, hidden=torch.zeros_like(rows.hidden))
    assert rows.hidden.any()
    ours, expected = model.generate(rows).outputs, model.generate(erased).outputs
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)


def test_real_and_generated_samples_differ_only_in_hidden_cells(collection):
    model = shaken(collection.data)
    batch = model.batch(collection.data, Draw(np.random.default_rng(0), 1, 0, 2))
    rows, judged = batch.rows, model.judged([batch])
    samples = model.samples(model.generate(rows), rows, judged)
    assert torch.equal(samples.errors != 0, model.codec.by_slot(rows.hidden[judged]))
    assert not (rows.hidden & rows.cells.isnan()).any()
    assert samples.real.isfinite().all()


def test_a_patch_knows_the_mean_of_neighbours_outside_it(tmp_path):
    values, edges, _ = communities(nodes=200)
    store = make_store(tmp_path, values.numbers, edges)
    data = dataset(store)
    model = shaken(data, patch_nodes=4)
    source = model.source(data)
    patches = source.tiling.cut(np.array([3]))
    rows = source.rows(patches)
    hidden = torch.zeros_like(rows.cells)
    around = generator_inputs(data.codec, rows, centred(data.codec, rows.cells), hidden).around
    pairs = store.node_of_row[np.vstack([edges, edges[:, ::-1]])]
    for node, ours in zip(patches.nodes[0], around[0], strict=True):
        cells = data.cells(np.setdiff1d(pairs[pairs[:, 0] == node, 1], [node]))
        expected = np.nansum(cells, axis=0) / (np.isfinite(cells).sum(axis=0) + 0.25)
        np.testing.assert_allclose(ours, expected, atol=1e-5)
