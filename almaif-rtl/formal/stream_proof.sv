// The properties of the four cells that have a valid/ready handshake on each side:
//   - no item is lost, repeated or reordered;
//   - a valid output stays until it is accepted;
//   - an item inside the cell reaches the output within a fixed number of cycles.
//
// The cells never look at their data, so numbering the items in sequence covers all possible data.
module stream_proof #(
    // 0: almaif_skid, 1: almaif_fifo, 2: almaif_pipeline, 3: almaif_lookahead.
    parameter int Cell = 0
) (
    input logic       clk_i,
    input logic       rst_i,
    input logic       in_valid_i,
    input logic       out_ready_i,
    input logic [3:0] idle_data_i
);
  localparam int Stages = 3;
  localparam int Capacity = Cell == 0 ? 2 : Cell == 1 ? 5 : Stages;

  logic [3:0] inputs_q, outputs_q, occupancy, in_data_i, out_data_o, latency_q;
  logic in_ready_o, out_valid_o, output_stalled_q, input_stalled_q;
  logic is_reset_q = 1'b0;

  assign in_data_i = in_valid_i ? inputs_q : idle_data_i;
  assign occupancy = inputs_q - outputs_q;

  if (Cell == 0) begin : g_skid
    almaif_skid #(.Width(4)) dut (.*);
  end else if (Cell == 1) begin : g_fifo
    almaif_fifo #(.Width(4), .Depth(4)) dut (.*);
  end else begin : g_stages
    logic step;

    almaif_delay #(.Width(4), .Stages(Stages)) data (
        .clk_i, .step_i(step), .data_i(in_data_i), .data_o(out_data_o)
    );
    if (Cell == 2) begin : g_pipeline
      almaif_pipeline #(.Stages(Stages)) dut (.step_o(step), .*);
    end else begin : g_lookahead
      almaif_lookahead dut (.groups_i(8'(Stages)), .step_o(step), .*);
    end
  end

  always_ff @(posedge clk_i) begin
    inputs_q <= inputs_q + 4'(in_valid_i && in_ready_o);
    outputs_q <= outputs_q + 4'(out_valid_o && out_ready_i);
    output_stalled_q <= out_valid_o && !out_ready_i;
    input_stalled_q <= in_valid_i && !in_ready_o;
    // The lookahead cell moves only while it is fed.
    latency_q <= out_valid_o || occupancy == '0 ? '0 : latency_q + 4'(Cell != 3 || in_valid_i);
    if (rst_i) begin
      is_reset_q <= 1'b1;
      {inputs_q, outputs_q, output_stalled_q, input_stalled_q, latency_q} <= '0;
    end
  end

  always_comb begin
    if (is_reset_q) begin
      assume (in_valid_i || !input_stalled_q);
      assert (occupancy <= 4'(Capacity));
      assert (!out_valid_o || (occupancy != '0 && out_data_o == outputs_q));
      assert (out_valid_o || !output_stalled_q);
      assert (latency_q < 4'(Stages));
      assert (in_ready_o || occupancy != '0);
    end
  end
endmodule
