// Takes a block of an FFT through its stages, from the first buffer to the second and back.
//
// Stage s of a transform of N points pairs point j with point j + N/2. Their results go to the two places that j
// gives with a 0 and a 1 inserted as bit s. The twiddle factor's angle is pi * (j mod 2^s) / 2^s. A word holds
// Lanes points, so the butterflies of one cycle read a pair of words and write a pair of words.
//
// Ports:
//   stages_i                  log2(N).
//   start_i                   Starts a block, which kind_i, size_i and column_i describe; see fft_blocks.
//   done_o, ends_in_second_o  Its results are in the first or in the second buffer. done_o falls in the cycle
//                             after start_i.
//   read_*, write_*           See fft_buffers, as for operands_i and results_o.
//
// Timing: one pair a cycle. A stage starts once the first transform's results from the one before are in RAM.
module fft_stages #(
    parameter int Lanes = 1,
    parameter int Bits  = 11
) (
    input  logic                 clk_i,
    input  logic                 rst_i,
    input  logic [          4:0] stages_i,
    input  logic                 is_inverse_i,
    input  logic                 start_i,
    input  logic [          1:0] kind_i,
    input  logic [         13:0] size_i,
    input  logic [          7:0] column_i,
    output logic                 done_o,
    output logic                 ends_in_second_o,
    output logic                 read_from_second_o,
    output logic [   2*Bits-1:0] read_addresses_o,
    output logic                 read_is_swapped_o,
    input  logic [Lanes*128-1:0] operands_i,
    output logic                 write_o,
    output logic                 write_to_second_o,
    output logic [   2*Bits-1:0] write_addresses_o,
    output logic                 write_is_swapped_o,
    output logic [Lanes*128-1:0] results_o
);
  localparam int LaneBits = $clog2(Lanes);
  // The cycles from choosing a pair to the butterflies' inputs, to their outputs, and until the results can be read.
  localparam int InputStages = 11;
  localparam int OutputStages = InputStages + 3 * almaif_float_pkg::FmaStages;
  localparam int Latency = OutputStages + 3;

  typedef enum logic [2:0] {Idle, Measure, Prepare, Run, Pause} state_e;

  // The places in their banks of the two words whose addresses are `pair` with a bit inserted above `mask`.
  function automatic logic [2*Bits-1:0] places(input logic [Bits-1:0] pair, input logic [Bits-1:0] mask);
    logic [Bits-1:0] lower;
    lower  = (pair & mask) >> 1 | pair & ~mask;
    places = {lower | mask ^ mask >> 1, lower};
  endfunction

  state_e state_q;
  logic [Bits-1:0] pair_q, last_pair_q, read_mask_q, write_mask_q, lead_q, whole_mask_q;
  logic [5:0] pause_q, gap_q;
  logic [3:0] stage_q, last_stage_q;
  logic is_second_pass_q, is_finishing_q;

  always_ff @(posedge clk_i) begin
    // The pairs in a transform, less one.
    whole_mask_q <= ~({Bits{1'b1}} << (stages_i > 5'(LaneBits) ? stages_i - 5'(LaneBits + 1) : 5'd0));
    // The pairs of a stage that follow its first transform, and the cycles that the next stage must still wait.
    lead_q <= last_pair_q - read_mask_q;
    gap_q <= lead_q >= Bits'(Latency) ? '0 : 6'(Latency) - lead_q[5:0];
    case (state_q)
      Idle:
      if (start_i) begin
        {pair_q, ends_in_second_o} <= '0;
        // In a second pass, the first bit is inserted above the block's 16 columns.
        write_mask_q <= kind_i == fft_pkg::SecondPass ? Bits'(16 / Lanes - 1) : '0;
        last_pair_q <= Bits'((size_i - 1'b1) >> (LaneBits + 2));
        is_second_pass_q <= kind_i == fft_pkg::SecondPass;
        stage_q <= kind_i == fft_pkg::SecondPass ? 4'd8 : 4'd0;
        last_stage_q <= kind_i == fft_pkg::FirstPass ? 4'd7 : 4'(stages_i - 1'b1);
        if (kind_i != fft_pkg::Nothing) state_q <= Measure;
      end
      Measure: begin
        read_mask_q <= kind_i == fft_pkg::Whole ? whole_mask_q : last_pair_q;
        {pause_q, is_finishing_q} <= {6'd1, 1'b0};
        state_q <= Pause;
      end
      Run: begin
        pair_q <= pair_q + 1'b1;
        if (pair_q == last_pair_q) state_q <= Prepare;
      end
      Prepare: begin
        pair_q <= '0;
        stage_q <= stage_q + 1'b1;
        if (5'(stage_q) + 5'd1 > 5'(LaneBits)) write_mask_q <= {write_mask_q[Bits-2:0], 1'b1};
        ends_in_second_o <= !ends_in_second_o;
        is_finishing_q <= stage_q == last_stage_q;
        pause_q <= stage_q == last_stage_q ? 6'(Latency) : gap_q;
        state_q <= Pause;
      end
      default: begin
        pause_q <= pause_q - 1'b1;
        if (pause_q == '0) state_q <= is_finishing_q ? Idle : Run;
      end
    endcase
    done_o <= state_q == Idle && !start_i;
    if (rst_i) begin
      state_q <= Idle;
      ends_in_second_o <= 1'b0;
    end
  end

  // The first point's index in the transform, and its angle in units of pi / 2^15.
  logic [14:0] index_q;
  logic [10:0] point;
  logic [3:0] angle_shift_q, output_stage;
  logic [Lanes*64-1:0] sums, differences;
  logic [Lanes*128-1:0] operands_q;
  logic has_narrow_transforms_q;

  almaif_delay #(.Width(2 * Bits + 2), .Stages(InputStages - 6)) read_delay (
      .clk_i, .step_i(1'b1), .data_i({ends_in_second_o, ^pair_q, places(pair_q, read_mask_q)}),
      .data_o({read_from_second_o, read_is_swapped_o, read_addresses_o})
  );
  almaif_delay #(.Width(2 * Bits + 2), .Stages(OutputStages + 1)) write_delay (
      .clk_i, .step_i(1'b1), .data_i({!ends_in_second_o, ^pair_q, places(pair_q, write_mask_q)}),
      .data_o({write_to_second_o, write_is_swapped_o, write_addresses_o})
  );
  almaif_delay #(.Width(4), .Stages(OutputStages)) stage_delay (
      .clk_i, .step_i(1'b1), .data_i(stage_q), .data_o(output_stage)
  );
  valid_delay #(.Stages(OutputStages + 1)) valids (.clk_i, .rst_i, .valid_i(state_q == Run), .valid_o(write_o));

  assign point = 11'(pair_q) << LaneBits;

  always_ff @(posedge clk_i) begin
    index_q <= is_second_pass_q ? {point[10:4], column_i | 8'(point[3:0])} : 15'(point);
    angle_shift_q <= ~stage_q;
    // With 16 lanes, a transform of 16 points has both halves in one word.
    has_narrow_transforms_q <= Lanes == 16 && stages_i == 5'd4;
    operands_q <= operands_i;
    if (has_narrow_transforms_q) begin
      operands_q[Lanes*32+:Lanes*64] <= {operands_i[Lanes*32+:Lanes*32], operands_i[Lanes*64+:Lanes*32]};
    end
  end

  for (genvar lane = 0; lane < Lanes; lane++) begin : lanes
    logic [14:0] angle_q;
    logic [31:0] cosine, sine;

    always_ff @(posedge clk_i) angle_q <= (index_q | 15'(lane)) << angle_shift_q;
    fft_twiddle twiddle (.clk_i, .angle_i(angle_q), .is_inverse_i, .cosine_o(cosine), .sine_o(sine));
    fft_butterfly butterfly (
        .clk_i, .cosine_i(cosine), .sine_i(sine), .a_i(operands_q[lane*64+:64]), .b_i(operands_q[(Lanes+lane)*64+:64]),
        .sum_o(sums[lane*64+:64]), .difference_o(differences[lane*64+:64])
    );
  end

  // In the first stages, the inserted bit lies within a word, and the results are interleaved.
  for (genvar place = 0; place < 2 * Lanes; place++) begin : results
    logic [64*(LaneBits+1)-1:0] choices;
    logic [3:0] choice;

    for (genvar stage = 0; stage <= LaneBits; stage++) begin : stages
      localparam int Lane = place >> (stage + 1) << stage | place % 2 ** stage;
      assign choices[stage*64+:64] = (place >> stage) % 2 == 1 ? differences[Lane*64+:64] : sums[Lane*64+:64];
    end
    assign choice = output_stage > 4'(LaneBits) ? 4'(LaneBits) : output_stage;
    always_ff @(posedge clk_i) results_o[place*64+:64] <= 64'(choices >> {choice, 6'b0});
  end
endmodule
