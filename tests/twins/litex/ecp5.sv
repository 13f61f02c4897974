// The circuit board around a synthesized netlist, and models of the ECP5's cells for which Yosys has none. They
// have no delays.

// The module `board` has the ports that board.cpp drives. It has the Ethernet PHY's double data rate, and the SDRAM.
module board (
    input logic sys_clk, eth_clk, reset, rx_dv,
    input logic [7:0] rx_data,
    output logic tx_en,
    output logic [7:0] tx_data
);
  logic rx_ctl, tx_ctl, sdram_clock, ras_n, cas_n, we_n;
  logic [3:0] rx_nibble, tx_nibble, low_nibble;
  logic [10:0] a;
  logic [1:0] ba;
  wire [31:0] dq;

  always @(edge eth_clk) {rx_ctl, rx_nibble} <= {rx_dv, eth_clk ? rx_data[7:4] : rx_data[3:0]};
  always @(negedge eth_clk) low_nibble <= tx_nibble;
  always @(posedge eth_clk) {tx_en, tx_data} <= {tx_ctl, tx_nibble, low_nibble};

  top fpga (
      .clk25(1'b0), .eth_clocks0_rx(eth_clk), .eth0_rx_ctl(rx_ctl), .eth0_rx_data(rx_nibble), .eth0_tx_ctl(tx_ctl),
      .eth0_tx_data(tx_nibble), .sdram_clock, .sdram_a(a), .sdram_ba(ba), .sdram_dq(dq), .sdram_ras_n(ras_n),
      .sdram_cas_n(cas_n), .sdram_we_n(we_n)
  );
  sdram sdram (.clock(sdram_clock && !reset), .command({ras_n, cas_n, we_n}), .a, .ba, .dq);
endmodule

// 4 banks of 2048 rows of 256 words, with no byte masks. It checks the start-up sequence and the state of each
// bank, but not the delays between commands.
module sdram (
    input logic clock,
    input logic [2:0] command,
    input logic [10:0] a,
    input logic [1:0] ba,
    inout wire [31:0] dq
);
  localparam logic [2:0] SetMode = 0, Refresh = 1, Precharge = 2, Activate = 3, Write = 4, Read = 5, Nop = 7;
  localparam int PowerUpCycles = 200 * `CLOCK_MHZ;

  logic [31:0] words[1 << 21], fetched, driven;
  logic [10:0] rows[4];
  logic [3:0] is_open = '1;
  logic [1:0] is_reading = '0;
  logic has_mode = 1'b0;
  int cycles = 0, refreshes = 0;

  task automatic rule(logic holds, string breach);
    if (!holds) $fdisplay(32'h8000_0002, "the twin saw %s", breach);
  endtask

  assign dq = is_reading[1] ? driven : 'z;

  always @(posedge clock) begin
    cycles <= cycles + 1;
    is_reading <= {is_reading[0], command == Read};
    {driven, fetched} <= {fetched, words[{rows[ba], ba, a[7:0]}]};
    rule(command == Nop || cycles >= PowerUpCycles, "an SDRAM command in the first 200 microseconds");
    case (command)
      SetMode: begin
        rule(is_open == '0 && refreshes >= 2, "the SDRAM's mode set before its precharge and refreshes");
        rule({ba, a} == 13'h20, "another mode than bursts of one word and a CAS latency of 2");
        has_mode <= 1'b1;
      end
      Refresh: begin
        rule(is_open == '0, "a refresh with a row open");
        refreshes <= refreshes + 1;
      end
      Precharge: is_open <= a[10] ? '0 : is_open & ~(4'b1 << ba);
      Activate: begin
        rule(has_mode && !is_open[ba], "a row opened over another, or before the mode was set");
        {is_open[ba], rows[ba]} <= {1'b1, a};
      end
      Write, Read: begin
        rule(is_open[ba], "an access to a bank with no open row");
        rule(command == Read || is_reading == '0, "a write while the SDRAM drives the bus");
        if (command == Write) words[{rows[ba], ba, a[7:0]}] <= dq;
        if (a[10]) is_open[ba] <= 1'b0;
      end
      default: ;
    endcase
  end
endmodule

// The PLL's second output is the first one shifted by half a cycle.
module EHXPLLL (input CLKI, RST, STDBY, output CLKOP, CLKOS, CLKOS2, LOCK);
  assign {CLKOP, CLKOS, CLKOS2, LOCK} = {board.sys_clk, !board.sys_clk, 1'b0, !board.reset};
endmodule

module DELAYG (input A, output Z);
  assign Z = A;
endmodule

module TRELLIS_IO #(parameter DIR = "BIDIR") (inout B, input I, T, output O);
  assign B = T ? 1'bz : I;
  assign O = B;
endmodule

module IDDRX1F (input D, SCLK, output logic Q0, Q1);
  logic at_rise, at_fall;
  always @(negedge SCLK) at_fall <= D;
  always @(posedge SCLK) {at_rise, Q0, Q1} <= {D, at_rise, at_fall};
endmodule

module ODDRX1F (input D0, D1, SCLK, output logic Q);
  logic second;
  always @(edge SCLK) begin
    Q <= SCLK ? D0 : second;
    if (SCLK) second <= D1;
  end
endmodule

`define PINS_14(p) p``13, p``12, p``11, p``10, p``9, p``8, p``7, p``6, p``5, p``4, p``3, p``2, p``1, p``0
`define PINS_18(p) p``17, p``16, p``15, p``14, `PINS_14(p)

// A block RAM on one clock, of which only port A writes. That is how our designs use it. A read gives the old word.
module DP16KD #(
    parameter int DATA_WIDTH_A = 18, DATA_WIDTH_B = 18
) (
    input CLKA, CEA, OCEA, WEA, RSTA, CSA0, CSA1, CSA2, `PINS_14(ADA), `PINS_18(DIA),
    input CLKB, CEB, OCEB, WEB, RSTB, CSB0, CSB1, CSB2, `PINS_14(ADB), `PINS_18(DIB),
    output `PINS_18(DOA), `PINS_18(DOB)
);
  logic [8:0] bytes[2048];
  logic [35:0] data_a = '0, data_b = '0;
  wire [13:0] address_a = {`PINS_14(ADA)};
  wire [35:0] write_data = {`PINS_18(DIB), `PINS_18(DIA)};

  assign {`PINS_18(DOB), `PINS_18(DOA)} = DATA_WIDTH_B == 36 ? data_b : {data_b[17:0], data_a[17:0]};

  function automatic logic [35:0] word_at(logic [13:0] address, int width);
    logic [10:0] first = address[13:3] & -(width / 9);
    if (width < 9) return bytes[address[13:3]] >> (address[2:0] & -width);
    return {bytes[first+11'd3], bytes[first+11'd2], bytes[first+11'd1], bytes[first]};
  endfunction

  // A wide word has several bytes, whose enables are the low bits of the address. A narrow one is part of a byte.
  always @(posedge CLKA) begin
    if (CEA && WEA) begin
      if (DATA_WIDTH_A < 9) begin
        for (int i = 0; i < DATA_WIDTH_A; i++) begin
          bytes[address_a[13:3]][(address_a[2:0] & -DATA_WIDTH_A) + i] <= write_data[i];
        end
      end
      for (int i = 0; i < DATA_WIDTH_A / 9; i++) begin
        if (DATA_WIDTH_A == 9 || address_a[i]) begin
          bytes[(address_a[13:3] & -(DATA_WIDTH_A / 9)) + i] <= write_data[9*i+:9];
        end
      end
    end
    if (CEA) data_a <= word_at(address_a, DATA_WIDTH_A);
    if (CEB) data_b <= word_at({`PINS_14(ADB)}, DATA_WIDTH_B);
    if (RSTA) data_a <= '0;
    if (RSTB) data_b <= '0;
  end
endmodule
