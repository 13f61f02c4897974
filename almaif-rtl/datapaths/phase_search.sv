// Finds the phase of the vector (x_i, y_i) by binary search.
//
// The phase changes at 127 angles in each half of the plane, so it is given by the number of those angles
// that the vector has passed. phase_pkg has a small integer vector for each angle, chosen so that no 16-bit
// vector lies between it and the exact direction. The sign of one cross product therefore decides each step
// of the search exactly.
//
// Timing: a pipeline of 22 stages, all of which load in a cycle with step_i. After the first, each step of the
// search takes three: to look the angle up, to multiply and to compare.
module phase_search (
    input  logic        clk_i,
    input  logic        step_i,
    input  logic [15:0] x_i,
    input  logic [15:0] y_i,
    output logic [ 7:0] phase_o
);
  // Before each step of the search: {y is negative, the number of angles passed so far, abs(y), x}.
  logic [8*40-1:0] states_q;
  logic unused;

  always_ff @(posedge clk_i) if (step_i) states_q[39:0] <= {y_i[15], 7'b0, y_i[15] ? -y_i : y_i, x_i};

  for (genvar level = 0; level < 7; level++) begin : g_level
    localparam int Weight = 64 >> level;
    // Block RAM would be too slow to feed a multiplier.
    (* logic_block *) logic [35:0] directions[2**level];
    logic signed [17:0] cosine_q, sine_q;
    logic signed [33:0] along_q, across_q;
    logic [39:0] state, looked_up_q, multiplied_q;
    logic [35:0] direction;

    initial for (int i = 0; i < 2 ** level; i++) directions[i] =
        phase_pkg::Directions[((2*i+1)*Weight-1)*36+:36];
    assign state = states_q[level*40+:40];
    if (level == 0) begin : g_middle
      assign direction = directions[0];
    end else begin : g_half
      assign direction = directions[state[38-:level]];
    end

    always_ff @(posedge clk_i) begin
      if (step_i) begin
        {cosine_q, sine_q} <= direction;
        looked_up_q <= state;
        along_q <= cosine_q * $signed({1'b0, looked_up_q[31:16]});
        across_q <= sine_q * $signed(looked_up_q[15:0]);
        multiplied_q <= looked_up_q;
        states_q[(level+1)*40+:40] <= multiplied_q | (along_q > across_q ? 40'(Weight) << 32 : '0);
      end
    end
  end

  assign phase_o = states_q[7*40+39] ? {1'b0, ~states_q[7*40+32+:7]} : {1'b1, states_q[7*40+32+:7]};
  assign unused = ^states_q[7*40+:32];
endmodule
