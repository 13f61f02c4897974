// Finds the phase of the vector (x_i, y_i) by binary search.
//
// The phase changes at 127 angles in each half of the plane, so it is given by the number of those angles
// that the vector has passed. phase_pkg has a small integer vector for each angle, chosen so that no 16-bit
// vector lies between it and the exact direction. The sign of one cross product therefore decides each step
// of the search exactly.
//
// Timing: a pipeline of eight stages, all of which load in a cycle with step_i.
module phase_search (
    input  logic        clk_i,
    input  logic        step_i,
    input  logic [15:0] x_i,
    input  logic [15:0] y_i,
    output logic [ 7:0] phase_o
);
  // Each stage holds {y is negative, the number of angles passed so far, abs(y), x}.
  logic [8*40-1:0] stages_q;
  logic unused;

  always_ff @(posedge clk_i) if (step_i) stages_q[39:0] <= {y_i[15], 7'b0, y_i[15] ? -y_i : y_i, x_i};

  for (genvar stage = 0; stage < 7; stage++) begin : g_stage
    localparam int Weight = 64 >> stage;
    logic [35:0] directions[2**stage];
    logic signed [17:0] cosine, sine;
    logic signed [35:0] along, across;
    logic [39:0] state;

    initial for (int i = 0; i < 2 ** stage; i++) directions[i] =
        phase_pkg::Directions[((2*i+1)*Weight-1)*36+:36];
    assign state = stages_q[stage*40+:40];
    if (stage == 0) begin : g_middle
      assign {cosine, sine} = directions[0];
    end else begin : g_half
      assign {cosine, sine} = directions[state[38-:stage]];
    end
    assign along = cosine * $signed({1'b0, state[31:16]});
    assign across = sine * $signed(state[15:0]);
    always_ff @(posedge clk_i) if (step_i)
      stages_q[(stage+1)*40+:40] <= state | (along > across ? 40'(Weight) << 32 : '0);
  end

  assign phase_o = stages_q[7*40+39] ? {1'b0, ~stages_q[7*40+32+:7]} : {1'b1, stages_q[7*40+32+:7]};
  assign unused = ^stages_q[7*40+:32];
endmodule
