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
    // base_i is the same for all tokens.
    parameter logic IsBaseFixed = 1'b1,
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
    input  logic [                      Lanes*Bytes*8-1:0] data_i,
    input  logic [                      Lanes*Bytes*8-1:0] expected_i,
    output logic                                           has_room_o,
    output logic                                           request_valid_o,
    input  logic                                           request_ready_i,
    output logic [     almaif_memory_pkg::RequestBits-1:0] request_o,
    output logic [                           DataBits-1:0] request_data_o,
    // Each kind of access uses only some of the tag and the response.
    // verilator lint_off UNUSEDSIGNAL
    input  logic                                           response_valid_i,
    input  logic [         almaif_memory_pkg::TagBits-1:0] response_tag_i,
    input  logic [                           DataBits-1:0] response_data_i,
    // The oldest token in the step's queue.
    input  logic [                      $clog2(Depth)-1:0] head_slot_i,
    output logic                                           is_answered_o,
    input  logic                                           fetch_i,
    input  logic                                           deliver_i,
    output logic [                      Lanes*Bytes*8-1:0] result_o
);
  localparam int SlotBits = $clog2(Depth);
  localparam int Width = Bytes * 8;
  // The lanes that fit in a line. Lane j has position j % Positions in the data of a response.
  localparam int Positions = Lanes < LineBytes / Bytes ? Lanes : LineBytes / Bytes;
  // A store has no results, so it only needs to know whether its mask was empty.
  localparam int KeptBits = Kind == almaif_memory_pkg::Store ? 1 : Lanes + 1;

  almaif_memory_pkg::tag_t response_tag;
  // verilator lint_on UNUSEDSIGNAL
  logic [KeptBits-1:0] head;
  logic [SlotBits:0] unused_count;
  logic issues, is_mine, has_head, head_has_requests, has_no_answer, unused_ready, unused_full;

  assign issues = valid_i && advance_i;
  almaif_request_builder #(
      .Lanes(Lanes), .Bytes(Bytes), .IsContiguous(IsContiguous), .IsBaseFixed(IsBaseFixed),
      .OffsetBits(OffsetBits), .Kind(Kind), .Atomic(Atomic), .SlotBits(SlotBits), .Number(Number),
      .LineBytes(LineBytes), .DataBits(DataBits)
  ) builder (.push_i(issues && mask_i != '0), .*);

  // A token with an empty mask makes no request, so only the others are counted as answered.
  almaif_buffered_fifo #(.Width(KeptBits), .Depth(Depth)) masks (
      .clk_i, .rst_i, .in_valid_i(issues), .in_ready_o(unused_ready), .in_data_i(KeptBits'({mask_i, mask_i != '0})),
      .out_valid_o(has_head), .out_ready_i(fetch_i), .out_data_o(head)
  );
  almaif_occupancy #(.Capacity(Depth)) answered (
      .clk_i, .rst_i, .enters_i(is_mine && response_tag.is_last), .leaves_i(fetch_i && head_has_requests),
      .count_o(unused_count), .is_empty_o(has_no_answer), .is_full_o(unused_full)
  );

  assign response_tag = response_tag_i;
  assign is_mine = response_valid_i && response_tag.port == almaif_memory_pkg::PortBits'(Number);
  assign head_has_requests = head[0];
  assign is_answered_o = has_head && (!head_has_requests || !has_no_answer);

  if (Kind == almaif_memory_pkg::Store) begin : g_no_results
    assign result_o = '0;
  end else begin : g_results
    logic [almaif_memory_pkg::MaxLanes-1:0] lanes;
    logic [SlotBits-1:0] slot;

    assign lanes = is_mine ? response_tag.lanes : '0;
    assign slot  = SlotBits'(response_tag.slot);
    for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
      localparam int Position = Kind == almaif_memory_pkg::Atomic ? 0 : lane % Positions;
      // A slot is fetched only after its last response.
      (* no_rw_check *) logic [Width-1:0] results[Depth];
      logic [Width-1:0] fetched_q;
      logic is_in_mask_q;

      always_ff @(posedge clk_i) begin
        if (lanes[lane]) results[slot] <= response_data_i[Position*Width+:Width];
        if (fetch_i) fetched_q <= results[head_slot_i];
        if (fetch_i) is_in_mask_q <= head[1+lane];
        if (deliver_i) result_o[lane*Width+:Width] <= is_in_mask_q ? fetched_q : '0;
      end
    end
    if (Lanes < almaif_memory_pkg::MaxLanes) begin : g_fewer
      logic unused;
      assign unused = ^lanes;
    end
  end
endmodule
