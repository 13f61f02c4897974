"""The template and the shell, packet by packet, with no driver."""

import numpy as np
import pytest

import rtl
from conftest import BUILD
from rtl import FAILURE, MEMORY, SUCCESS
from rtl_figures import ADD, FIR, MB, TARGETS, together

COMMAND = BUILD / "almacl"
BUFFERS = [0, 2 * MB, 4 * MB]


@pytest.fixture(scope="module")
def adder():
    return rtl.build(COMMAND, "pocl.add.i32")


@pytest.fixture
def board(adder):
    with rtl.Board(adder, stall=30) as board:
        yield board


def words(board, offset, count):
    return np.frombuffer(board.memory, np.uint32, count, offset)


def check_addition(region, grid=(1000,), buffers=BUFFERS):
    count = int(np.prod(grid))
    a, b, out = (words(region.board, at, count + 1) for at in buffers)
    a[:], b[:], out[:] = np.arange(count + 1), 7, 0
    assert region.outcome(region.dispatch(ADD, grid, buffers)) == SUCCESS
    assert out.tolist() == [*range(7, count + 7), 0]


@pytest.mark.parametrize("name", TARGETS)
def test_target(name):
    measure, least, most = TARGETS[name]
    assert least <= measure(COMMAND) <= most


def test_registers(board):
    assert board.read(3, 0x308) == 0xFFFF_FFFF
    board.load(3)
    assert [board.read(3, at) for at in (0, 0x308, 0x30C, 0x310, 0x340, 0x344, 0x348)] == [
        1,
        3,
        1,
        1024,
        1,
        7,
        8,
    ]
    assert board.read(3, 8, 8) < board.read(3, 8, 8)
    board.write(3, 0x200, rtl.RESET)
    assert board.read(3, 0) & 4


def test_the_ring_wraps_with_and_without_records(board):
    region = board.load()
    words(board, 128, 1)[:] = 1
    for index in range(3 * region.slots + 1):
        record = region.dispatch(ADD, [1], [0, 128, 0], has_record=index % 3 == 0)
    assert region.outcome(record) == SUCCESS
    assert words(board, 0, 1)[0] == board.read(0, region.queue + 48) == 3 * region.slots + 1
    assert board.interrupts > 0


def test_a_grid_has_up_to_three_dimensions_and_may_be_empty(board):
    for grid in [(7, 5), (3, 1, 11), (6, 7, 13), (0, 4), (5, 0)]:
        check_addition(board.load(), grid)


def test_a_pause_holds_the_next_packet(board):
    region = board.load()
    board.write(0, 0x200, rtl.PAUSE)
    record = region.dispatch(ADD, [1], BUFFERS)
    assert [board.read(0, record) for _ in range(200)] == [0] * 200
    board.write(0, 0x200, rtl.RUN)
    assert region.outcome(record) == SUCCESS


def test_a_barrier_waits_for_each_signal_near_or_far(board):
    waiter, worker = board.load(0), board.load(1)
    near = waiter.data + 64
    board.write(0, near, 0)
    barrier = waiter.barrier(0, MEMORY + 4 * MB + 12, 0, waiter.base + near)
    for release in [lambda: check_addition(worker), lambda: board.write(0, near, 5)]:
        assert [board.read(0, barrier) for _ in range(300)] == [0] * 300
        release()
    assert waiter.outcome(barrier) == SUCCESS


def test_what_cannot_be_run_fails_and_the_next_packet_runs(board):
    region, beyond = board.load(), 64 * MB
    for name, submit in {
        "an unknown kernel": lambda: region.dispatch(99, [1], BUFFERS),
        "an id that is right in its low half": lambda: region.dispatch(1 << 32 | ADD, [1], BUFFERS),
        "an unknown packet": lambda: region.submit(0x0110, bytes(52)),
        "2^32 items": lambda: region.dispatch(ADD, [1 << 16, 1 << 16], BUFFERS),
        "pointers at different offsets": lambda: region.dispatch(ADD, [1], [4, 128, 256]),
        "a pointer past the bus's bits": lambda: region.dispatch(ADD, [1], [0, 128, 1 << 40]),
        "an empty slice": lambda: region.dispatch(ADD, [9], BUFFERS, cut=(3, 0)),
        "a slice past the end": lambda: region.dispatch(ADD, [9], BUFFERS, cut=(3, 7)),
        "a slice that wraps": lambda: region.dispatch(ADD, [9], BUFFERS, cut=(3, 0xFFFF_FFFF)),
        "a read past memory": lambda: region.dispatch(ADD, [9000], [beyond - 4096, 0, MB]),
        "a write past memory": lambda: region.dispatch(ADD, [9000], [0, 0, beyond - 4096]),
        "a signal past memory": lambda: region.barrier(MEMORY + beyond),
    }.items():
        assert region.outcome(submit()) == FAILURE, name
        check_addition(region)


def test_a_launch_past_an_images_limits_fails():
    for kernel, name, grid, buffers, scalars in [
        (FIR, "almacl.fir.i32", [9], BUFFERS, [65]),
        (29, "pocl.canny.u8", [16385, 1], BUFFERS[:2], [1, 2]),
        (29, "pocl.canny.u8", [4, 4, 2], BUFFERS[:2], [1, 2]),
    ]:
        with rtl.Board(rtl.build(COMMAND, name)) as board:
            region = board.load()
            assert region.outcome(region.dispatch(kernel, grid, buffers, scalars)) == FAILURE


def test_a_slice_writes_only_its_items(board):
    region, out = board.load(), words(board, 4 * MB, 5000)
    words(board, 0, 5000)[:] = 1
    assert region.outcome(region.dispatch(ADD, [5000], BUFFERS, cut=(1021, 2050))) == SUCCESS
    assert np.flatnonzero(out).tolist() == list(range(1021, 3071))


@pytest.mark.parametrize("channels", ["1", "16"])
def test_a_reset_at_any_moment_leaves_the_bus_sound_and_memory_alone(channels):
    with rtl.Board(rtl.build(COMMAND, "--channels", channels, "pocl.add.i32"), stall=20) as board:
        region, out = board.load(), words(board, 4 * MB, 1 << 19)
        for delay in range(0, 120, 3):
            words(board, 0, 1 << 19)[:] = 1
            region.dispatch(ADD, [1 << 19], BUFFERS)
            board.read(0, 0x400, 4 * delay + 4)
            board.write(0, 0x200, rtl.RESET)
            out[:] = 0
            region.restart()
            assert not out.any()
            check_addition(region)


def test_a_load_does_not_disturb_a_neighbour(board):
    region, out = board.load(), words(board, 4 * MB, 1 << 17)
    words(board, 0, 1 << 17)[:] = 3
    record = region.dispatch(ADD, [1 << 17], BUFFERS)
    for index in [1, 1, 7]:
        check_addition(board.load(index), buffers=[8 * MB, 9 * MB, 10 * MB])
    assert region.outcome(record) == SUCCESS
    assert (out == 3).all()


@pytest.mark.parametrize(("channels", "stall"), [("1", 0), ("16", 40)])
def test_regions_share_memory_fairly_and_keep_their_data_apart(channels, stall):
    with rtl.Board(
        rtl.build(COMMAND, "--channels", channels, "pocl.add.i32"), stall=stall
    ) as board:
        data = words(board, 0, 12 * MB).reshape(8, 3, -1)[:, :, : 1 << 15]
        data[:] = np.random.default_rng(8).integers(1 << 32, size=data.shape, dtype=np.uint32)
        cycles = together(board, 8, 1 << 15)
        assert (data[:, 2] == data[:, 0] + data[:, 1]).all()
    assert max(cycles) < 1.15 * min(cycles)
