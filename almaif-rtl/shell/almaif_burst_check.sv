// Compares each burst of one AXI4 address channel with the ranges of almaif_guard.
//
// Ports:
//   firsts_i, lasts_i  Each range's first and last beat, counted from address 0.
//   enabled_i          One bit for each range that this channel may use. With allow_all_i, no range is needed.
//   is_allowed_o       An enabled range holds the whole burst. None does if its address has more than
//                      RangeBits bits.
//   is_malformed_o     The burst is not aligned to the bus, or crosses 4 KiB.
//
// Timing: a pipeline of two stages, which passes one burst a cycle. Reset empties it.
module almaif_burst_check #(
    parameter int DataWidth = 64,
    parameter int Ranges = 12,
    parameter int RangeBits = almaif_pkg::AddressWidth,
    parameter int Bits = RangeBits - $clog2(DataWidth / 8)
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic [             Ranges*Bits-1:0] firsts_i,
    input  logic [             Ranges*Bits-1:0] lasts_i,
    input  logic [                  Ranges-1:0] enabled_i,
    input  logic                                allow_all_i,
    input  logic                                in_valid_i,
    output logic                                in_ready_o,
    input  logic [almaif_pkg::AddressWidth-1:0] address_i,
    input  logic [                         7:0] length_i,
    output logic                                out_valid_o,
    input  logic                                out_ready_i,
    output logic [almaif_pkg::AddressWidth-1:0] address_o,
    output logic [                         7:0] length_o,
    output logic                                is_allowed_o,
    output logic                                is_malformed_o
);
  localparam int BeatBits = $clog2(DataWidth / 8);
  localparam int PageBits = 12 - BeatBits;

  logic [almaif_pkg::AddressWidth-1:0] address_q;
  logic [7:0] length_q;
  // The last beat, counted from the start of the first beat's page.
  logic [9:0] last_in_page_q;
  logic [Bits-1:0] first, last;
  logic [Ranges:0] reasons_q;
  logic step;

  almaif_pipeline #(.Stages(2)) pipeline (.step_o(step), .*);

  assign is_allowed_o = reasons_q != '0;
  assign first = address_q[RangeBits-1:BeatBits];
  assign last  = {address_q[RangeBits-1:12], last_in_page_q[PageBits-1:0]};

  always_ff @(posedge clk_i) begin
    if (step) begin
      {address_q, length_q} <= {address_i, length_i};
      last_in_page_q <= 10'(address_i[11:BeatBits]) + 10'(length_i);

      {address_o, length_o} <= {address_q, length_q};
      is_malformed_o <= address_q[BeatBits-1:0] != '0 || last_in_page_q[9:PageBits] != '0;
      reasons_q[Ranges] <= allow_all_i;
      for (int i = 0; i < Ranges; i++) begin
        reasons_q[i] <= enabled_i[i] && address_q >> RangeBits == '0 && first >= firsts_i[i*Bits+:Bits]
            && last <= lasts_i[i*Bits+:Bits];
      end
    end
  end
endmodule
