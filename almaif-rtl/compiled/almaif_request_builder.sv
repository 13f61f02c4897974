// Turns the tokens of an almaif_access_port into requests. That module describes the parameters and ports.
//
//   1. A token waits in a queue, together with a mask of the lanes that begin a request.
//   2. At the head of the queue it gives one request a cycle, for the next of those lanes and the lanes
//      that follow it.
//   3. The request's address and strobes are computed in the cycle after that.
//
// Timing: has_room_o comes straight from a register, and eight more tokens may come after it has fallen.
module almaif_request_builder #(
    parameter int Lanes = 4,
    parameter int Bytes = 4,
    parameter logic IsContiguous = 1'b1,
    parameter logic IsBaseFixed = 1'b1,
    parameter int OffsetBits = 32,
    parameter logic [1:0] Kind = almaif_memory_pkg::Load,
    parameter logic [3:0] Atomic = almaif_memory_pkg::AtomicAdd,
    parameter int SlotBits = 2,
    parameter int Number = 0,
    parameter int LineBytes = 64,
    parameter int DataBits = 128
) (
    input  logic                                             clk_i,
    input  logic                                             rst_i,
    input  logic                                             must_fetch_i,
    input  logic                                             must_flush_i,
    // A token whose mask is not empty.
    input  logic                                             push_i,
    output logic                                             has_room_o,
    input  logic [                             SlotBits-1:0] slot_i,
    input  logic [                                Lanes-1:0] mask_i,
    input  logic [             almaif_pkg::AddressWidth-1:0] base_i,
    input  logic [(IsContiguous ? 1 : Lanes)*OffsetBits-1:0] origins_i,
    // Each kind of access uses only some of the data.
    // verilator lint_off UNUSEDSIGNAL
    input  logic [                        Lanes*Bytes*8-1:0] data_i,
    input  logic [                        Lanes*Bytes*8-1:0] expected_i,
    // verilator lint_on UNUSEDSIGNAL
    output logic                                             request_valid_o,
    input  logic                                             request_ready_i,
    output logic [       almaif_memory_pkg::RequestBits-1:0] request_o,
    output logic [                             DataBits-1:0] request_data_o
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int Width = Bytes * 8;
  localparam int Elements = LineBytes / Bytes;
  // The lanes that fit in a line. Lane j has position j % Positions in the data of a request.
  localparam int Positions = Lanes < Elements ? Lanes : Elements;
  localparam logic IsAtomic = Kind == almaif_memory_pkg::Atomic;
  localparam int QueueDepth = 16;
  // What a token keeps in the queue. The fields that a port does not need are left out.
  localparam int OriginsBits = (IsContiguous ? 1 : Lanes) * OffsetBits;
  localparam int BaseStart = SlotBits + 2 * Lanes + OriginsBits;
  localparam int OperandsStart = BaseStart + (IsBaseFixed ? 0 : AddressWidth);
  localparam int Operands = Kind == almaif_memory_pkg::Load ? 0
      : IsAtomic && Atomic == almaif_memory_pkg::AtomicCompareExchange ? 2 : 1;
  localparam int TokenBits = OperandsStart + Operands * Lanes * Width;

  // Stage 1. A lane is at a break if it cannot share a request with the lane before it. It begins a request if
  // it is in the mask, and there has been a break since the previous lane in the mask.
  logic [Lanes-1:0] breaks, passes, begins;
  logic [Lanes:0] carries;
  logic [TokenBits-1:0] new_token, token;
  logic [$clog2(QueueDepth):0] queued;
  logic has_token, is_token_done, unused_ready, unused_empty, unused_full;

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_breaks
    if (IsAtomic || lane == 0) begin : g_always
      assign breaks[lane] = 1'b1;
    end else begin : g_compared
      localparam int Own = IsContiguous ? 0 : lane * OffsetBits;
      localparam int Previous = IsContiguous ? 0 : Own - OffsetBits;
      logic [5:0] start;

      assign start = base_i[5:0] + origins_i[Own+:6];
      assign breaks[lane] = origins_i[Own+:OffsetBits] != origins_i[Previous+:OffsetBits]
          || ((start ^ 6'(-lane * Bytes)) & 6'(LineBytes - Bytes)) == '0;
    end
  end
  // An adder's carry chain passes each break on through the lanes outside the mask.
  assign passes = breaks | ~mask_i << 1;
  assign carries = ({1'b0, passes} + {1'b0, breaks}) ^ {1'b0, passes ^ breaks};
  assign begins = mask_i & Lanes'(carries >> 1);

  assign new_token = TokenBits'({expected_i, data_i}) << OperandsStart
      | TokenBits'({IsBaseFixed ? '0 : base_i, origins_i, begins, mask_i, slot_i});
  almaif_fifo #(.Width(TokenBits), .Depth(QueueDepth)) queue (
      .clk_i, .rst_i, .in_valid_i(push_i), .in_ready_o(unused_ready), .in_data_i(new_token),
      .out_valid_o(has_token), .out_ready_i(is_token_done), .out_data_o(token)
  );
  almaif_occupancy #(.Capacity(QueueDepth)) occupancy (
      .clk_i, .rst_i, .enters_i(push_i), .leaves_i(is_token_done), .count_o(queued),
      .is_empty_o(unused_empty), .is_full_o(unused_full)
  );
  assign has_room_o = queued >> $clog2(QueueDepth / 2) == '0;

  // Stage 2.
  logic [SlotBits-1:0] slot, slot_q;
  logic [Lanes-1:0] mask, all_begins, sent_q, pending_begins, first, later_begins, served, served_q;
  logic [OriginsBits-1:0] origins;
  logic [OffsetBits-1:0] origin, origin_q, distance, distance_q;
  logic [AddressWidth-1:0] base_q;
  logic [DataBits-1:0] data, data_q;
  logic step, is_flushing_q, needs_flush, is_last, is_flush_q, is_last_q, unused_step;

  almaif_pipeline #(.Stages(2)) pipeline (
      .clk_i, .rst_i, .in_valid_i(has_token), .in_ready_o(step), .out_valid_o(request_valid_o),
      .out_ready_i(request_ready_i), .step_o(unused_step)
  );

  assign {origins, all_begins, mask, slot} = token[BaseStart-1:0];
  assign pending_begins = all_begins & ~sent_q;
  assign later_begins = pending_begins & (pending_begins - 1'b1);
  assign first = pending_begins ^ later_begins;
  assign served = mask & ~sent_q & ~(later_begins | -later_begins);
  // With must_flush_i, each request is followed by one that flushes its line.
  assign needs_flush = must_flush_i && !is_flushing_q;
  assign is_last = later_begins == '0 && !needs_flush;
  assign is_token_done = has_token && step && is_last;

  always_comb begin
    origin   = IsContiguous ? origins[OffsetBits-1:0] : '0;
    distance = '0;
    for (int lane = 0; lane < Lanes; lane++) begin
      if (first[lane]) distance = distance | OffsetBits'(lane * Bytes);
      if (first[lane] && !IsContiguous) origin = origin | origins[(IsContiguous ? 0 : lane)*OffsetBits+:OffsetBits];
    end
  end

  if (IsAtomic) begin : g_operands
    logic [2*Lanes*Width-1:0] operands;
    logic [Width-1:0] operand, expected;

    assign operands = (2 * Lanes * Width)'(token[TokenBits-1:OperandsStart]);
    always_comb begin
      operand  = '0;
      expected = '0;
      for (int lane = 0; lane < Lanes; lane++) begin
        if (first[lane]) begin
          operand  = operand | operands[lane*Width+:Width];
          expected = expected | operands[(Lanes+lane)*Width+:Width];
        end
      end
    end
    assign data = DataBits'({64'(expected), 64'(operand)});
  end else if (Kind == almaif_memory_pkg::Store) begin : g_data
    logic [Positions*Width-1:0] stored;

    always_comb begin
      stored = token[OperandsStart+:Positions*Width];
      for (int lane = Positions; lane < Lanes; lane++) begin
        if (served[lane]) stored[lane%Positions*Width+:Width] = token[OperandsStart+lane*Width+:Width];
      end
    end
    assign data = {(DataBits / (Positions * Width)) {stored}};
  end else begin : g_no_data
    assign data = '0;
  end

  always_ff @(posedge clk_i) begin
    if (has_token && step) begin
      is_flushing_q <= needs_flush;
      if (!needs_flush) sent_q <= is_last ? '0 : sent_q | served;
      {slot_q, served_q, origin_q, distance_q, data_q} <= {slot, served, origin, distance, data};
      {is_flush_q, is_last_q} <= {is_flushing_q, is_last};
    end
    if (rst_i) {is_flushing_q, sent_q} <= '0;
  end

  if (IsBaseFixed) begin : g_fixed_base
    assign base_q = base_i;
  end else begin : g_own_base
    always_ff @(posedge clk_i) if (has_token && step) base_q <= token[BaseStart+:AddressWidth];
  end

  // Stage 3.
  almaif_memory_pkg::request_t request;
  almaif_memory_pkg::tag_t tag;
  logic [OffsetBits-1:0] offset;
  logic [Positions-1:0] positions;
  logic [Elements-1:0] elements;
  logic [LineBytes-1:0] strobe;
  logic [5:0] shift, amount;

  assign offset = origin_q + distance_q;
  assign shift  = (base_q[5:0] + (IsAtomic ? offset[5:0] : origin_q[5:0])) & 6'(LineBytes - Bytes);
  assign amount = -(shift >> $clog2(Bytes));

  always_comb begin
    positions = Positions'(IsAtomic);
    for (int lane = 0; lane < Lanes; lane += Positions) begin
      if (!IsAtomic) positions = positions | served_q[lane+:Positions];
    end
  end
  almaif_rotate #(.Width(1), .Count(Elements)) place (
      .amount_i(amount), .data_i(Elements'(positions)), .data_o(elements)
  );
  for (genvar element = 0; element < Elements; element++) begin : g_strobe
    assign strobe[element*Bytes+:Bytes] = {Bytes{elements[element]}};
  end

  assign tag.port = almaif_memory_pkg::PortBits'(Number);
  assign tag.slot = almaif_memory_pkg::SlotBits'(slot_q);
  assign tag.lanes = is_flush_q ? '0 : almaif_memory_pkg::MaxLanes'(served_q);
  assign tag.is_last = is_last_q;
  assign request.address = base_q + AddressWidth'(offset);
  assign request.shift = shift;
  assign request.strobe = almaif_memory_pkg::MaxLineBytes'(strobe);
  assign request.kind = is_flush_q ? almaif_memory_pkg::Flush : Kind;
  assign request.atomic = Atomic;
  assign request.is_wide = Bytes == 8;
  assign request.must_fetch = must_fetch_i;
  assign request.tag = tag;

  always_ff @(posedge clk_i) if (step) {request_o, request_data_o} <= {request, data_q};
endmodule
