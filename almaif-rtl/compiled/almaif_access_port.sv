// One load, store or atomic operation of a compiled kernel. It turns a token into as few requests as it
// can, by joining neighbouring lanes whose addresses are consecutive within a line, and keeps the results
// until the step fetches the token. A lane outside the mask reads as zero.
//
// Lane j accesses base_i + (origin + j * Bytes), where the sum in brackets wraps at OffsetBits. Lanes are
// consecutive if their origins are equal. With IsContiguous the compiler has proved that, and gives one.
module almaif_access_port #(
    parameter int Lanes = 4,
    parameter int Bytes = 4,
    parameter logic IsContiguous = 1'b1,
    parameter int OffsetBits = 32,
    parameter logic [1:0] Kind = almaif_memory_pkg::Load,
    parameter logic [3:0] Atomic = almaif_memory_pkg::AtomicAdd,
    // The depth of the step's queue.
    parameter int Depth = 4,
    // The memory: this port's number there, its lines, and the width of its requests' and responses' data.
    parameter int Number = 0,
    parameter int LineBytes = 64,
    parameter int DataBits = 128
) (
    input  logic                                           clk_i,
    input  logic                                           rst_i,
    // Set if the buffer overlaps one in another cache, and an access there can come before, or after.
    input  logic                                           must_fetch_i,
    input  logic                                           must_flush_i,
    // The token at the step's last pipeline register. It stays until advance_i.
    input  logic                                           valid_i,
    input  logic                                           advance_i,
    input  logic [                      $clog2(Depth)-1:0] slot_i,
    input  logic [                              Lanes-1:0] mask_i,
    input  logic [           almaif_pkg::AddressWidth-1:0] base_i,
    input  logic [(IsContiguous ? 1 : Lanes)*OffsetBits-1:0] origins_i,
    // Each kind of access uses only some of the data, the tag and the response.
    // verilator lint_off UNUSEDSIGNAL
    input  logic [                      Lanes*Bytes*8-1:0] data_i,
    input  logic [                      Lanes*Bytes*8-1:0] expected_i,
    output logic                                           is_issued_o,
    output logic                                           request_valid_o,
    input  logic                                           request_ready_i,
    output logic [     almaif_memory_pkg::RequestBits-1:0] request_o,
    output logic [                           DataBits-1:0] request_data_o,
    input  logic                                           response_valid_i,
    input  logic [         almaif_memory_pkg::TagBits-1:0] response_tag_i,
    input  logic [                           DataBits-1:0] response_data_i,
    // The oldest token in the step's queue.
    input  logic [                      $clog2(Depth)-1:0] head_slot_i,
    output logic                                           is_answered_o,
    input  logic                                           fetch_i,
    output logic [                      Lanes*Bytes*8-1:0] result_o
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int SlotBits = $clog2(Depth);
  localparam int Width = Bytes * 8;
  localparam int Elements = LineBytes / Bytes;
  // The lanes that fit in a line. Lane j has position j % Positions in the data of a request or response.
  localparam int Positions = Lanes < Elements ? Lanes : Elements;
  localparam logic IsAtomic = Kind == almaif_memory_pkg::Atomic;

  almaif_memory_pkg::request_t request;
  almaif_memory_pkg::tag_t tag, response_tag;
  // verilator lint_on UNUSEDSIGNAL
  logic [Lanes-1:0] sent_q, pending, first, starts, later_starts, served;
  logic [OffsetBits-1:0] origin, distance, offset;
  logic [Positions-1:0] positions;
  logic [Elements-1:0] elements;
  logic [LineBytes-1:0] strobe;
  logic [5:0] shift, amount;
  logic is_flushing_q, needs_flush, is_last, is_sent, is_mine;

  // A request serves the first pending lane, and those after it up to the next that starts a request.
  for (genvar lane = 0; lane < Lanes; lane++) begin : g_starts
    if (IsAtomic || lane == 0) begin : g_always
      assign starts[lane] = 1'b1;
    end else begin : g_compared
      localparam int Own = IsContiguous ? 0 : lane * OffsetBits;
      localparam int Previous = IsContiguous ? 0 : Own - OffsetBits;
      logic [5:0] start;

      assign start = base_i[5:0] + origins_i[Own+:6];
      assign starts[lane] = origins_i[Own+:OffsetBits] != origins_i[Previous+:OffsetBits]
          || ((start ^ 6'(-lane * Bytes)) & 6'(LineBytes - Bytes)) == '0;
    end
  end
  assign pending = mask_i & ~sent_q;
  assign first = pending & -pending;
  assign later_starts = starts & (pending ^ -pending);
  assign served = pending & ~(later_starts | -later_starts);

  always_comb begin
    origin   = IsContiguous ? origins_i[OffsetBits-1:0] : '0;
    distance = '0;
    for (int lane = 0; lane < Lanes; lane++) begin
      if (first[lane]) distance = distance | OffsetBits'(lane * Bytes);
      if (first[lane] && !IsContiguous) origin = origin | origins_i[(IsContiguous ? 0 : lane)*OffsetBits+:OffsetBits];
    end
  end
  assign offset = origin + distance;
  assign shift = (base_i[5:0] + (IsAtomic ? offset[5:0] : origin[5:0])) & 6'(LineBytes - Bytes);

  always_comb begin
    positions = Positions'(IsAtomic);
    for (int lane = 0; lane < Lanes; lane += Positions) begin
      if (!IsAtomic) positions = positions | served[lane+:Positions];
    end
  end
  assign amount = -(shift >> $clog2(Bytes));
  almaif_rotate #(.Width(1), .Count(Elements)) place (
      .amount_i(amount), .data_i(Elements'(positions)), .data_o(elements)
  );
  for (genvar element = 0; element < Elements; element++) begin : g_strobe
    assign strobe[element*Bytes+:Bytes] = {Bytes{elements[element]}};
  end

  if (IsAtomic) begin : g_operands
    logic [Width-1:0] operand, expected;

    always_comb begin
      operand  = '0;
      expected = '0;
      for (int lane = 0; lane < Lanes; lane++) begin
        if (first[lane]) begin
          operand  = operand | data_i[lane*Width+:Width];
          expected = expected | expected_i[lane*Width+:Width];
        end
      end
    end
    assign request_data_o = DataBits'({64'(expected), 64'(operand)});
  end else if (Kind == almaif_memory_pkg::Store) begin : g_data
    logic [Positions*Width-1:0] data;

    always_comb begin
      data = data_i[Positions*Width-1:0];
      for (int lane = Positions; lane < Lanes; lane++) begin
        if (served[lane]) data[lane%Positions*Width+:Width] = data_i[lane*Width+:Width];
      end
    end
    assign request_data_o = {(DataBits / (Positions * Width)) {data}};
  end else begin : g_no_data
    assign request_data_o = '0;
  end

  // With must_flush_i, each request is followed by one that flushes its line.
  assign needs_flush = must_flush_i && !is_flushing_q;
  assign is_last = served == pending && !needs_flush;
  assign request_valid_o = valid_i && pending != '0;
  assign is_sent = request_valid_o && request_ready_i;
  assign is_issued_o = pending == '0 || (request_ready_i && is_last);

  assign tag.port = almaif_memory_pkg::PortBits'(Number);
  assign tag.slot = almaif_memory_pkg::SlotBits'(slot_i);
  assign tag.lanes = is_flushing_q ? '0 : almaif_memory_pkg::MaxLanes'(served);
  assign tag.is_last = is_last;
  assign request.address = base_i + AddressWidth'(offset);
  assign request.shift = shift;
  assign request.strobe = almaif_memory_pkg::MaxLineBytes'(strobe);
  assign request.kind = is_flushing_q ? almaif_memory_pkg::Flush : Kind;
  assign request.atomic = Atomic;
  assign request.is_wide = Bytes == 8;
  assign request.must_fetch = must_fetch_i;
  assign request.tag = tag;
  assign request_o = request;

  // A token with an empty mask makes no request, so only the others are counted as answered.
  logic [Lanes-1:0] masks[Depth];
  logic [Lanes-1:0] head_mask;
  logic [SlotBits:0] answered_q;

  assign response_tag = response_tag_i;
  assign is_mine = response_valid_i && response_tag.port == almaif_memory_pkg::PortBits'(Number);
  assign head_mask = masks[head_slot_i];
  assign is_answered_o = head_mask == '0 || answered_q != '0;

  always_ff @(posedge clk_i) begin
    if (valid_i) masks[slot_i] <= Kind == almaif_memory_pkg::Store ? Lanes'(mask_i != '0) : mask_i;
    if (is_sent) is_flushing_q <= needs_flush;
    if (is_sent && !needs_flush) sent_q <= sent_q | served;
    if (advance_i || rst_i) sent_q <= '0;
    answered_q <= answered_q + (SlotBits + 1)'(is_mine && response_tag.is_last)
        - (SlotBits + 1)'(fetch_i && head_mask != '0);
    if (rst_i) begin
      is_flushing_q <= 1'b0;
      answered_q <= '0;
    end
  end

  if (Kind == almaif_memory_pkg::Store) begin : g_no_results
    assign result_o = '0;
  end else begin : g_results
    logic [almaif_memory_pkg::MaxLanes-1:0] lanes;
    logic [SlotBits-1:0] slot;

    assign lanes = is_mine ? response_tag.lanes : '0;
    assign slot  = SlotBits'(response_tag.slot);
    for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
      localparam int Position = IsAtomic ? 0 : lane % Positions;
      // A slot is fetched only after its last response.
      (* no_rw_check *) logic [Width-1:0] results[Depth];

      always_ff @(posedge clk_i) begin
        if (lanes[lane]) results[slot] <= response_data_i[Position*Width+:Width];
        if (fetch_i) result_o[lane*Width+:Width] <= head_mask[lane] ? results[head_slot_i] : '0;
      end
    end
    if (Lanes < almaif_memory_pkg::MaxLanes) begin : g_fewer
      logic unused;
      assign unused = ^lanes;
    end
  end
endmodule
