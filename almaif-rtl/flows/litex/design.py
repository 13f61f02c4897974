"""The LiteX design around almaif_litex_core: clocks, Ethernet and SDRAM. It has no CPU."""

import importlib
import ipaddress
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from litedram import modules as sdram_modules
from litedram.core.controller import LiteDRAMController
from litedram.core.crossbar import LiteDRAMCrossbar
from litedram.phy import GENSDRPHY
from liteeth.common import arp_table_request_layout, arp_table_response_layout
from liteeth.core.arp import LiteEthARP
from liteeth.core.ip import LiteEthIP
from liteeth.core.udp import LiteEthUDP
from liteeth.mac.common import LiteEthMACCrossbar, LiteEthMACDepacketizer, LiteEthMACPacketizer
from liteeth.mac.core import LiteEthMACCore
from liteeth.phy.ecp5rgmii import LiteEthPHYRGMII
from litex.build.io import DDROutput
from litex.gen import LiteXModule
from litex.soc.cores.clock import ECP5PLL
from litex.soc.interconnect import stream
from migen import Case, Cat, ClockDomain, ClockSignal, If, Instance, Mux, ResetSignal, Signal

WIDTH = 32
# The first byte marks an address as locally administered.
MAC_ADDRESS = 0x02_41_4C_4D_41_01
# In words. The first holds the driver's window of requests, and the second two replies.
RECEIVE_DEPTH = 8192
TRANSMIT_DEPTH = 1024


@dataclass(frozen=True)
class Settings:
    """What `almacl build` has written to board.json. Most of it is from the board's file."""

    part: str
    clock_mhz: int
    memory: int
    address: str
    port: int
    litex: dict[str, Any]

    @staticmethod
    def read(folder: Path) -> "Settings":
        return Settings(**json.loads((folder / "board.json").read_text()))

    @property
    def clock_hz(self) -> float:
        return self.clock_mhz * 1e6

    def platform(self) -> Any:
        module = importlib.import_module(f"litex_boards.platforms.{self.litex['platform']}")
        platform = module.Platform(**self.litex.get("arguments", {}), toolchain="trellis")
        if not platform.device.startswith(self.part):
            raise SystemExit(f"The board's file says {self.part}, and LiteX {platform.device}.")
        return platform

    def sdram(self) -> Any:
        return getattr(sdram_modules, self.litex["sdram"])(self.clock_hz, "1:1")


def instance(module: str, **connections: Any) -> Any:
    """One of our SystemVerilog modules. A port's suffix gives its direction."""
    ports = {"clk_i": ClockSignal(), "rst_i": ResetSignal(), **connections}
    prefixes = {"_i": "i", "_o": "o"}
    return Instance(
        module, **{f"{prefixes.get(name[-2:], 'p')}_{name}": it for name, it in ports.items()}
    )


class FrameBuffer(LiteXModule):
    """Connects two streams of frames through almaif_litex_frame_buffer."""

    def __init__(self, source: Any, sink: Any, depth: int, drops_when_full: bool) -> None:
        self.specials += instance(
            "almaif_litex_frame_buffer",
            Depth=depth,
            DropsWhenFull=int(drops_when_full),
            in_valid_i=source.valid,
            in_ready_o=source.ready,
            in_data_i=source.data,
            in_end_i=Mux(source.last, source.last_be, 0),
            in_error_i=source.error != 0,
            out_valid_o=sink.valid,
            out_ready_i=sink.ready,
            out_data_o=sink.data,
            out_end_o=sink.last_be,
        )
        self.comb += sink.last.eq(sink.last_be != 0)


class Mac(LiteXModule):
    """LiteEth's MAC, with a frame buffer in each direction.

    LiteEth's own assembly has none, so it would pass on frames with a wrong checksum, and corrupt
    those that its user cannot take or give at the speed of the wire.
    """

    def __init__(self, phy: Any) -> None:
        # With the datapath in the system's clock, hardly any logic has to run at 125 MHz. The
        # queues between the clocks are the slowest part of that, unless they fit in one LUT RAM.
        self.core = LiteEthMACCore(
            phy,
            WIDTH,
            with_sys_datapath=True,
            tx_cdc_depth=16,
            tx_cdc_buffered=True,
            rx_cdc_depth=16,
            rx_cdc_buffered=True,
        )
        self.crossbar = LiteEthMACCrossbar(WIDTH)
        self.packetizer = LiteEthMACPacketizer(WIDTH)
        self.depacketizer = LiteEthMACDepacketizer(WIDTH)
        self.received = FrameBuffer(self.core.source, self.depacketizer.sink, RECEIVE_DEPTH, True)
        self.to_send = FrameBuffer(self.packetizer.source, self.core.sink, TRANSMIT_DEPTH, False)
        self.comb += self.depacketizer.source.connect(self.crossbar.master.sink)
        self.comb += self.crossbar.master.source.connect(self.packetizer.sink)


class ReplyAddress(LiteXModule):
    """Takes the place of LiteEth's ARP table, and gives the sender of the latest datagram.

    That table forgets its entries every second. The answer to its next ARP request would then be
    queued behind the host's datagrams, which in turn wait for the reply that needs the answer.
    """

    def __init__(self) -> None:
        self.request = stream.Endpoint(arp_table_request_layout)
        self.response = stream.Endpoint(arp_table_response_layout)
        self.comb += [self.request.ready.eq(1), self.response.valid.eq(1)]

    def follow(self, frames: Any, datagrams: Any) -> None:
        has_ended = datagrams.valid & datagrams.ready & datagrams.last
        self.sync += If(has_ended, self.response.mac_address.eq(frames.sender_mac))


class Network(LiteXModule):
    """ARP, IP and UDP. `port` carries the datagrams of the board's one UDP port."""

    def __init__(self, phy: Any, settings: Settings) -> None:
        address = int(ipaddress.IPv4Address(settings.address))
        self.mac = Mac(phy)
        self.arp = LiteEthARP(self.mac, MAC_ADDRESS, address, settings.clock_hz, dw=WIDTH)
        self.reply_address = ReplyAddress()
        self.ip = LiteEthIP(
            self.mac, MAC_ADDRESS, address, self.reply_address, with_broadcast=False, dw=WIDTH
        )
        self.udp = LiteEthUDP(self.ip, address, dw=WIDTH)
        self.port = self.udp.crossbar.get_port(settings.port, dw=WIDTH)
        self.reply_address.follow(self.mac.depacketizer.source, self.port.source)


class Sdram(LiteXModule):
    """LiteDRAM's controller, and the start-up sequence that LiteX leaves to a CPU.

    `port` may be used once `is_ready` is high.
    """

    POWER_UP_SECONDS = 200e-6
    REFRESHES = 8
    # The commands are 2^4 cycles apart, which is more than any of them takes.
    STEP_BITS = 4

    def __init__(self, phy: Any, settings: Settings) -> None:
        chip = settings.sdram()
        self.controller = LiteDRAMController(
            phy.settings, chip.geom_settings, chip.timing_settings, settings.clock_hz
        )
        self.crossbar = LiteDRAMCrossbar(self.controller.interface)
        self.port = self.crossbar.get_port()
        self.is_ready = Signal()
        size = (1 << self.port.address_width) * self.port.data_width // 8
        if (self.port.data_width, size) != (WIDTH, settings.memory):
            raise SystemExit(
                f"The SDRAM has {size} bytes in words of {self.port.data_width} bits, "
                f"but should have {settings.memory} in words of {WIDTH}."
            )

        pins = phy.dfi.p0
        precharge_all = [pins.ras_n.eq(0), pins.we_n.eq(0), pins.address.eq(1 << 10)]
        refresh = [pins.ras_n.eq(0), pins.cas_n.eq(0)]
        # The mode has bursts of one word, and the PHY's CAS latency.
        set_mode = [*refresh, pins.we_n.eq(0), pins.address.eq(phy.settings.cl << 4)]
        commands = [precharge_all, *[refresh] * self.REFRESHES, set_mode]
        first = (int(self.POWER_UP_SECONDS * settings.clock_hz) >> self.STEP_BITS) + 1
        end = (first + len(commands)) << self.STEP_BITS

        cycle = Signal(max=end + 1)
        by_step = {first + index: command for index, command in enumerate(commands)}
        self.sync += If(cycle == end, self.is_ready.eq(1)).Else(cycle.eq(cycle + 1))
        self.comb += If(self.is_ready, self.controller.dfi.connect(phy.dfi)).Else(
            pins.cke.eq(1),
            pins.cs_n.eq(0),
            If(cycle[: self.STEP_BITS] == 0, Case(cycle[self.STEP_BITS :], by_step)),
        )


class Shell(LiteXModule):
    """All but the clocks and the two PHYs, so that a simulation can bring its own."""

    def __init__(self, ethernet_phy: Any, sdram_phy: Any, settings: Settings) -> None:
        self.network = Network(ethernet_phy, settings)
        self.sdram = Sdram(sdram_phy, settings)
        received, sent, native = self.network.port.source, self.network.port.sink, self.sdram.port
        has_command = Signal()
        self.specials += instance(
            "almaif_litex_core",
            Address=int(ipaddress.IPv4Address(settings.address)),
            WordBits=native.address_width,
            rx_valid_i=received.valid,
            rx_ready_o=received.ready,
            rx_data_i=received.data,
            rx_last_i=received.last,
            rx_address_i=received.ip_address,
            rx_port_i=received.src_port,
            rx_length_i=received.length,
            tx_valid_o=sent.valid,
            tx_ready_i=sent.ready,
            tx_data_o=sent.data,
            tx_last_o=sent.last,
            tx_address_o=sent.ip_address,
            tx_port_o=sent.dst_port,
            tx_length_o=sent.length,
            native_valid_o=has_command,
            native_ready_i=native.cmd.ready & self.sdram.is_ready,
            native_is_write_o=native.cmd.we,
            native_address_o=native.cmd.addr,
            native_write_ready_i=native.wdata.ready,
            native_write_data_o=native.wdata.data,
            native_read_valid_i=native.rdata.valid,
            native_read_data_i=native.rdata.data,
        )
        self.comb += [
            sent.src_port.eq(settings.port),
            sent.last_be.eq(Cat(0, 0, 0, sent.last)),
            native.cmd.valid.eq(has_command & self.sdram.is_ready),
            native.wdata.we.eq(0b1111),
        ]


class Top(LiteXModule):
    """The shell on a board's pins."""

    def __init__(self, platform: Any, settings: Settings) -> None:
        self.cd_sys = ClockDomain()
        self.cd_sdram = ClockDomain()
        self.pll = ECP5PLL()
        oscillator = platform.request(platform.default_clk_name)
        self.pll.register_clkin(oscillator, 1e9 / platform.default_clk_period)
        self.pll.create_clkout(self.cd_sys, settings.clock_hz, margin=0)
        # This is the phase that LiteX's own designs for these boards give the SDRAM.
        self.pll.create_clkout(self.cd_sdram, settings.clock_hz, phase=180, margin=0)
        self.specials += DDROutput(1, 0, platform.request("sdram_clock"), ClockSignal("sdram"))

        self.ethernet_phy = LiteEthPHYRGMII(
            platform.request("eth_clocks", 0),
            platform.request("eth", 0),
            with_inband_status=False,
            **settings.litex.get("phy", {}),
        )
        self.sdram_phy = GENSDRPHY(platform.request("sdram"), settings.clock_hz)
        self.shell = Shell(self.ethernet_phy, self.sdram_phy, settings)
