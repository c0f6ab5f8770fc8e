"""Every operator passes its check in every framework that has it."""

import pytest
from support import SUITE, host_build, run_in, worker_for

from opwatch.commands.list import read_catalogue
from opwatch.contract.facts import Tier
from opwatch.measure.discovery import describe
from opwatch.model.measurement import CaseFailed
from opwatch.model.selection import Selection

pytestmark = pytest.mark.real

FOUNDING = """log_softmax relu sigmoid softmax tanh convolution_2d deconvolution_2d dilated_convolution_2d
convolution_nd deconvolution_nd n_step_lstm sigmoid_cross_entropy softmax_cross_entropy batch_normalization
average_pooling_2d average_pooling_nd max_pooling_2d max_pooling_nd upsampling_2d roi_pooling_2d"""
TORCH_ONLY = {"upsample_bicubic", "max_unpool_2d", "max_unpool_3d"}


def failures_and_skips(build, selection, stride=1):
    """Every timing is checked. Of the other cases, which repeat that check, one in `stride` is read as well."""
    ended = {}
    with worker_for(build) as worker:
        suite = describe(worker, SUITE)
        assert not suite.broken
        cases = selection.pick(suite.cases)
        for case in (one for at, one in enumerate(cases) if one.is_timing or at % stride == 0):
            try:
                worker.open(case)
                assert case.is_timing or worker.run().value > 0
                worker.close_case()
            except CaseFailed as error:
                ended[case] = error.failure
    failures = {case.name: why.reason for case, why in ended.items() if why.status != "skipped"}
    return failures, {case.operator for case in ended}


@pytest.mark.parametrize(
    ("framework", "may_skip"),
    [
        ("chainer", set()),
        ("torch", {"roi_pooling_2d", "roi_align_2d"}),  # The CPU build has no torchvision.
        ("numpy", set()),
        pytest.param("cupy", set(), marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_every_case_is_right(framework, may_skip, stride, release_build):
    build = release_build("7.8.1") if framework == "chainer" else host_build(framework, OPWATCH_LARGE_MB="1")
    failures, skipped = failures_and_skips(
        build, Selection((), Tier.STANDARD, "cuda" if framework == "cupy" else "cpu"), stride
    )
    assert failures == {}
    assert skipped <= may_skip


@pytest.mark.parametrize(
    ("version", "pattern"),
    [
        ("1.21.0", "Convolution.*time_forward"),
        *(pytest.param(one, "time_", marks=pytest.mark.slow) for one in ("1.21.0", "3.5.0")),
    ],
)
def test_an_old_chainer_skips_what_it_lacks_and_fails_nothing(version, pattern, release_build):
    failures, skipped = failures_and_skips(release_build(version), Selection((pattern,), Tier.STANDARD, "cpu"))
    assert failures == {}
    assert "grouped_convolution_2d" in skipped
    assert skipped.isdisjoint(FOUNDING.split())


@pytest.mark.cuda
@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_every_case_is_right_on_a_real_gpu(framework):
    pytest.importorskip(framework)
    failures, skipped = failures_and_skips(host_build(framework, PYTHONPATH=None), Selection((), Tier.STANDARD, "cuda"))
    assert failures == {}
    assert "relu" not in skipped


@pytest.mark.parametrize(("framework", "extra"), [("chainer", set()), ("torch", TORCH_ONLY)])
@pytest.mark.parametrize("tier", ["smoke", "standard"])
def test_founding_workloads_have_both_passes_on_both_devices(framework, extra, tier):
    cases, _ = read_catalogue(SUITE, [framework], Selection((), Tier(tier)))
    present = {(case.operator, case.pass_, case.device) for case in cases if case.tier == tier}
    operators = {*FOUNDING.split(), *extra}
    assert present >= {(o, p, d) for o in operators for p in ("forward", "backward") for d in ("cpu", "cuda")}


BICUBIC = {
    False: (
        [[0.6836, 1.0156, 1.5625, 1.8945], [1.3477, 1.6797, 2.2266, 2.5586],
         [2.4414, 2.7734, 3.3203, 3.6523], [3.1055, 3.4375, 3.9844, 4.3164]],
        [[13.1016, 21.4609], [46.5391, 54.8984]],
    ),
    True: (
        [[1.0000, 1.3148, 1.6852, 2.0000], [1.6296, 1.9444, 2.3148, 2.6296],
         [2.3704, 2.6852, 3.0556, 3.3704], [3.0000, 3.3148, 3.6852, 4.0000]],
        [[17.1482, 23.8889], [44.1111, 50.8518]],
    ),
}  # fmt: skip


@pytest.mark.parametrize("align_corners", [False, True])
def test_bicubic_known_answers(align_corners):
    answers = run_in(
        host_build("torch"),
        f"""
        import json, numpy as np, torch
        from benchmarks.upsampling import UpsampleBicubic as op
        image = np.tile([[1.0, 2.0], [3.0, 4.0]], (1, 2, 1, 1))
        gy = np.tile(np.arange(1.0, 17).reshape(4, 4), (1, 2, 1, 1))
        basis = np.eye(4).reshape(4, 1, 2, 2)
        gx = (op.reference(basis, {align_corners}) * gy[0, 0]).sum(axis=(1, 2, 3))
        answers = [[op.reference(image, {align_corners})[0, 1].ravel().tolist(), gx.tolist()]]
        for layout in (torch.contiguous_format, torch.channels_last):
            x = torch.tensor(image).float().contiguous(memory_format=layout).requires_grad_()
            y = op.torch(torch, x, {align_corners})
            y.backward(torch.tensor(gy).float())
            answers.append([y[0, 1].ravel().tolist(), x.grad[0, 1].ravel().tolist()])
        print(json.dumps(answers))
        """,
    )
    output, gradient = ([value for row in table for value in row] for table in BICUBIC[align_corners])
    assert answers == [[pytest.approx(output, abs=1e-4), pytest.approx(gradient, abs=1e-4)]] * 3


def test_unpooling_agrees_between_layouts():
    differences = run_in(
        host_build("torch"),
        """
        import json
        from benchmarks._harness.asv.prepared import PreparedCase
        from benchmarks.pooling import MaxUnpool2D as op
        a, b = (PreparedCase(op, label, "cpu").workload for label in op.params[0] if label.startswith("10x15x5x5"))
        print(json.dumps([float(abs(a.outputs()[0] - b.outputs()[0]).max()),
                          float(abs(a.backward()[0] - b.backward()[0]).max())]))
        """,
    )
    assert max(differences) <= 1e-6


def test_the_box_sides_left_out_are_exactly_those_where_chainer_differs(release_build):
    found, listed = run_in(
        release_build("7.8.1"),
        """
        import json, numpy as np
        from benchmarks import roi
        import chainer.functions as F
        x = np.arange(260, dtype="float32").reshape(1, 1, 1, 260)
        boxes = {side: np.array([[0, 0, 0, side - 1, 0]], "float32") for side in range(1, 257)}
        op = roi.RoiPooling2D
        found = [side for side, box in boxes.items() if (op.chainer(F, x, box).data != op.reference(x, box)).any()]
        print(json.dumps([found, roi.INEXACT_SIDES["chainer"]]))
        """,
    )
    assert found == listed


@pytest.mark.parametrize(("version", "outcome"), [("2.1.0", "needs NumPy 2.1 or older"), ("7.8.1", "float32 chainer.")])
def test_a_loss_that_numpy_2s_type_promotion_breaks_is_skipped_and_a_sound_one_is_unwrapped(
    version, outcome, release_build
):
    code = """
        import json, numpy as np
        from benchmarks._frameworks.chainer import Chainer
        Chainer.load()
        if hasattr(np, "_set_promotion_state"):
            np._set_promotion_state("weak")
            np.__version__ = "2.2.0"
        F = Chainer("cpu", None).api
        try:
            loss = F.softmax_cross_entropy(np.ones((2, 3), "float32"), np.zeros(2, "int32"))
            print(json.dumps(f"{loss.dtype} {F.softmax_cross_entropy.__module__}"))
        except NotImplementedError as error:
            print(json.dumps(str(error)))
    """
    assert outcome in run_in(release_build(version), code)
