import numpy as np
import pytest
import torch
from torch.nn import functional as F

from distimpute.codec import Codec
from distimpute.encoding import Encoding
from distimpute.measuring import measure
from distimpute.models.adam import Adam
from distimpute.scores import ranking
from tests.graphs import columns_of, communities, table


def encoding_of(values, whole=(), most_levels=100):
    columns = columns_of(values, whole)
    blocks = [values.take(slice(start, start + 7)) for start in range(0, len(values), 7)]
    return Encoding(columns, measure(columns, blocks, most_levels))


@pytest.mark.parametrize("scale", [1, 1e-300, 1e306])
def test_statistics_of_blocks_are_those_of_the_whole(scale):
    numbers = communities()[0].numbers
    statistics = encoding_of(table(numbers * scale)).statistics
    np.testing.assert_allclose(statistics.centre / scale, np.nanmean(numbers, axis=0))
    np.testing.assert_allclose(statistics.scale / scale, np.nanstd(numbers, axis=0))


def test_decoding_the_slots_gives_the_values_back():
    truth = communities()[2]
    truth.numbers[:, 1] = truth.codes[:, 0] * 11
    encoding = encoding_of(truth, whole=[1])
    assert (encoding.order.tolist(), encoding.width) == ([0, 2, 3, 4, 1, 5], 12)
    slots = encoding.slots(encoding.cells(truth))
    numbers, flags, codes, _ = encoding.decode(slots, np.zeros(6, bool))
    np.testing.assert_allclose(numbers, truth.numbers, atol=1e-4)
    assert (flags == truth.flags).all()
    assert (codes == truth.codes).all()


def test_a_rare_category_is_a_gap_to_models_and_lowers_the_others_probability():
    values = table(codes=np.array([[0] * 5 + [1] + [2] * 4]).T)
    encoding = encoding_of(values, most_levels=2)
    np.testing.assert_array_equal(encoding.cells(values)[4:7, 0], [0, np.nan, 1])
    *_, codes, chances = encoding.decode(encoding.prior[None], np.zeros(1, bool))
    assert (codes.item(), chances.item()) == (0, pytest.approx(0.5))


def test_losses_are_torchs_own_and_zero_in_gaps():
    values = communities()[0]
    codec = Codec(encoding := encoding_of(values))
    cells = torch.from_numpy(encoding.cells(values))
    outputs, truth = torch.randn(len(cells), codec.width), cells.nan_to_num()
    each = {"reduction": "none"}
    expected = [
        F.mse_loss(outputs[:, :3], truth[:, :3], **each),
        F.binary_cross_entropy_with_logits(
            outputs[:, 3:5], truth[:, 3:5], pos_weight=torch.tensor(3.0), **each
        ),
        F.cross_entropy(outputs[:, 5:], truth[:, 5].long(), **each)[:, None],
    ]
    losses = codec.loss(outputs, cells, positive_weight=3.0)
    torch.testing.assert_close(losses, torch.cat(expected, 1) * ~cells.isnan())
    torch.testing.assert_close(codec.estimates(codec.prior_outputs), codec.prior)
    slots, known = codec.expand(cells)
    np.testing.assert_array_equal(slots.where(known > 0, np.nan), encoding.slots(cells.numpy()))


def test_ranking_by_hand():
    scores, truth = (
        np.array([[0.9, 0.5, 0.5, 0.1], [0, 0, 0, 0]]),
        np.array([[0, 1, 0, 1], [0] * 4]),
    )
    second = 1 / np.log2(3)
    expected = {"recall@2": 50, "ndcg@2": 100 * second / (1 + second)}
    assert ranking(scores, truth, [2]) == pytest.approx(expected)


def test_adam_is_torchs_adamw():
    ours, theirs = (torch.nn.Parameter(torch.ones(3, 2)) for _ in range(2))
    optimizer = Adam([ours], 0.1, weight_decay=0.2)
    reference = torch.optim.AdamW([theirs], 0.1, weight_decay=0.2)
    for gradient in torch.randn(5, 3, 2):
        theirs.grad = gradient
        reference.step()
        optimizer.step([4 * gradient], torch.tensor(4.0))
    torch.testing.assert_close(ours, theirs)
