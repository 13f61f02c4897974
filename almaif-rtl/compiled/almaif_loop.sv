// Sends the tokens that leave a loop's last step back to its first, or onwards. It admits at most
// Capacity tokens, and one step of the loop holds that many, so the loop can never be full.
//
// With HasTickets, each token gets a ticket as it enters: a number below Capacity that no other token in the loop
// has. A value that several steps do not need waits in a memory at that address, and so stays out of their queues.
module almaif_loop #(
    // A power of two.
    parameter int Capacity = 4,
    parameter logic HasTickets = 1'b0,
    parameter int Bits = $clog2(Capacity)
) (
    input  logic            clk_i,
    input  logic            rst_i,
    // The step before the loop.
    input  logic            in_valid_i,
    output logic            in_ready_o,
    // The loop can admit another token, which will get ticket_o.
    output logic            has_room_o,
    output logic [Bits-1:0] ticket_o,
    // The loop's first step. With is_repeat_o its token comes from the last step.
    output logic            first_valid_o,
    input  logic            first_ready_i,
    output logic            is_repeat_o,
    // The loop's last step. repeats_i is set if any lane of its token needs another iteration.
    input  logic            last_valid_i,
    output logic            last_ready_o,
    input  logic            repeats_i,
    input  logic [Bits-1:0] last_ticket_i,
    // The step after the loop.
    output logic            out_valid_o,
    input  logic            out_ready_i
);
  logic enters, leaves;

  assign is_repeat_o = last_valid_i && repeats_i;
  assign first_valid_o = is_repeat_o || (in_valid_i && has_room_o);
  assign in_ready_o = first_ready_i && !is_repeat_o && has_room_o;
  assign out_valid_o = last_valid_i && !repeats_i;
  assign last_ready_o = repeats_i ? first_ready_i : out_ready_i;
  assign enters = in_valid_i && in_ready_o;
  assign leaves = out_valid_o && out_ready_i;

  if (HasTickets) begin : g_tickets
    // After a reset each ticket is put in the queue once, in the cycles in which none comes back.
    logic [Bits:0] made_q;
    logic [Bits-1:0] freed_q;
    logic is_freed_q, makes, unused_ready;

    assign makes = !made_q[Bits] && !is_freed_q;
    almaif_buffered_fifo #(.Width(Bits), .Depth(Capacity)) free_tickets (
        .clk_i, .rst_i, .in_valid_i(is_freed_q || makes), .in_ready_o(unused_ready),
        .in_data_i(is_freed_q ? freed_q : made_q[Bits-1:0]), .out_valid_o(has_room_o), .out_ready_i(enters),
        .out_data_o(ticket_o)
    );
    always_ff @(posedge clk_i) begin
      is_freed_q <= leaves && !rst_i;
      freed_q <= last_ticket_i;
      if (makes) made_q <= made_q + 1'b1;
      if (rst_i) made_q <= '0;
    end
  end else begin : g_counted
    logic [Bits:0] unused_count;
    logic is_full, unused_empty, unused_ticket;

    almaif_occupancy #(.Capacity(Capacity)) tokens (
        .clk_i, .rst_i, .enters_i(enters), .leaves_i(leaves), .count_o(unused_count), .is_empty_o(unused_empty),
        .is_full_o(is_full)
    );
    assign has_room_o = !is_full;
    assign ticket_o = '0;
    assign unused_ticket = ^last_ticket_i;
  end
endmodule
