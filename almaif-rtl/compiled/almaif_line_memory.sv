// The data of a cache or a scratchpad: block RAM of whole lines, which carries out one request a cycle
// and answers it two cycles later.
//
// An atomic operation writes its result three cycles after it reads. Meanwhile another one on exactly the
// same bytes gets that result forwarded. Any other request for those bytes waits, and so does a store in
// the cycle of that write.
module almaif_line_memory #(
    parameter int LineBytes = 64,
    parameter int Lines = 512,
    // The smallest element that any port accesses, in bytes, and the width of the ports' data.
    parameter int Granule = 4,
    parameter int DataBits = 512,
    parameter logic HasStores = 1'b1,
    parameter logic HasAtomics = 1'b0,
    // What the first ContentLines lines hold after configuration.
    parameter int ContentLines = 0,
    parameter logic [(ContentLines > 0 ? ContentLines : 1)*LineBytes*8-1:0] Contents = '0
) (
    input  logic                                      clk_i,
    input  logic                                      rst_i,
    input  logic                                      valid_i,
    output logic                                      ready_o,
    input  logic [                 $clog2(Lines)-1:0] line_i,
    input  logic [almaif_memory_pkg::RequestBits-1:0] request_i,
    // verilator lint_off UNUSEDSIGNAL
    input  logic [                      DataBits-1:0] data_i,
    // verilator lint_on UNUSEDSIGNAL
    // No atomic operation is under way.
    output logic                                      is_idle_o,
    // Writes a line as it is. It needs is_idle_o, and a cycle without a store.
    input  logic                                      fill_i,
    input  logic [                 $clog2(Lines)-1:0] fill_line_i,
    input  logic [             LineBytes/Granule-1:0] fill_strobe_i,
    input  logic [                   LineBytes*8-1:0] fill_data_i,
    // What line_i held in the cycle before, ahead of that cycle's write.
    output logic [                   LineBytes*8-1:0] line_data_o,
    output logic                                      response_valid_o,
    output logic [    almaif_memory_pkg::TagBits-1:0] response_tag_o,
    output logic [                      DataBits-1:0] response_data_o
);
  localparam int IndexBits = $clog2(Lines);
  localparam int LineBits = LineBytes * 8;
  localparam int Width = Granule * 8;
  localparam int Granules = LineBytes / Granule;
  localparam int WindowBits = DataBits < LineBits ? DataBits : LineBits;

  logic [LineBits-1:0] lines[Lines];
  // verilator lint_off UNUSEDSIGNAL
  almaif_memory_pkg::request_t request;
  logic [almaif_memory_pkg::MaxLineBytes-1:0] byte_strobe;
  // verilator lint_on UNUSEDSIGNAL
  logic [Granules-1:0] strobe, write_strobe, result_strobe;
  logic [IndexBits-1:0] write_line, result_line;
  logic [LineBits-1:0] write_data;
  logic [WindowBits-1:0] read_window, store_window;
  logic [almaif_memory_pkg::TagBits-1:0] tag_q;
  logic [63:0] result;
  logic [DataBits-1:0] forwarded;
  logic [5:0] amount, amount_q, store_amount;
  logic is_taken, is_reading_q, stores, has_result, is_forwarded;

  for (genvar line = 0; line < ContentLines; line++) begin : g_contents
    initial lines[line] = Contents[line*LineBits+:LineBits];
  end

  assign request = request_i;
  assign byte_strobe = request.strobe;
  for (genvar granule = 0; granule < Granules; granule++) begin : g_strobe
    assign strobe[granule] = byte_strobe[granule*Granule];
  end
  assign amount = request.shift >> $clog2(Granule);
  assign store_amount = -amount;
  assign is_taken = valid_i && ready_o;
  assign stores = HasStores && is_taken && request.kind == almaif_memory_pkg::Store;

  almaif_rotate #(.Width(Width), .Count(Granules), .Kept(WindowBits / Width)) read_rotate (
      .amount_i(amount_q), .data_i(line_data_o), .data_o(read_window)
  );
  if (HasStores) begin : g_stores
    almaif_rotate #(.Width(Width), .Count(WindowBits / Width)) store_rotate (
        .amount_i(store_amount), .data_i(data_i[WindowBits-1:0]), .data_o(store_window)
    );
  end else begin : g_no_stores
    logic unused;

    assign unused = ^store_amount;
    assign store_window = '0;
  end

  always_comb begin
    write_line = line_i;
    write_strobe = stores ? strobe : '0;
    write_data = {(LineBits / WindowBits) {store_window}};
    if (has_result) begin
      write_line = result_line;
      write_strobe = result_strobe;
      write_data = {(LineBits / 64) {result}};
    end
    if (fill_i || !(HasStores || HasAtomics)) begin
      write_line = fill_line_i;
      write_strobe = fill_i ? fill_strobe_i : '0;
      write_data = fill_data_i;
    end
  end

  always_ff @(posedge clk_i) begin
    for (int granule = 0; granule < Granules; granule++) begin
      if (write_strobe[granule]) lines[write_line][granule*Width+:Width] <= write_data[granule*Width+:Width];
    end
    line_data_o <= lines[line_i];
  end

  always_ff @(posedge clk_i) begin
    is_reading_q <= is_taken && !rst_i;
    amount_q <= amount;
    tag_q <= request.tag;
    response_valid_o <= is_reading_q;
    response_tag_o <= tag_q;
    if (is_reading_q) response_data_o <= is_forwarded ? forwarded : DataBits'(read_window);
  end

  if (HasAtomics) begin : g_atomics
    // The three stages are the RAM's output, the response, and the result. Index 0 is the first.
    localparam int OperandBits = 128 + 5;

    logic [2:0] valid_q, touches, repeats, repeats_q;
    logic [3*IndexBits-1:0] lines_q;
    logic [3*Granules-1:0] strobes_q;
    logic [2*OperandBits-1:0] operands_q;
    logic [63:0] operand, expected, computed, written_q;
    logic [3:0] operation;
    logic is_atomic, is_wide;

    assign is_atomic = request.kind == almaif_memory_pkg::Atomic;
    for (genvar stage = 0; stage < 3; stage++) begin : g_hazard
      assign touches[stage] = valid_q[stage] && lines_q[stage*IndexBits+:IndexBits] == line_i
          && (strobes_q[stage*Granules+:Granules] & strobe) != '0;
      assign repeats[stage] = touches[stage] && is_atomic && strobes_q[stage*Granules+:Granules] == strobe;
    end
    assign is_idle_o = valid_q == '0;
    assign ready_o = touches == repeats && !(has_result && request.kind == almaif_memory_pkg::Store);
    assign is_forwarded = repeats_q != '0;
    assign forwarded = DataBits'({repeats_q[0] ? computed : repeats_q[1] ? result : written_q});

    assign {operation, is_wide, expected, operand} = operands_q[OperandBits+:OperandBits];
    almaif_atomic_unit unit (
        .operation_i(operation), .is_wide_i(is_wide), .old_i(response_data_o[63:0]), .operand_i(operand),
        .expected_i(expected), .new_o(computed)
    );
    assign has_result = valid_q[2];
    assign result_line = lines_q[2*IndexBits+:IndexBits];
    assign result_strobe = strobes_q[2*Granules+:Granules];

    always_ff @(posedge clk_i) begin
      valid_q <= rst_i ? '0 : {valid_q[1:0], is_taken && is_atomic};
      lines_q <= {lines_q[2*IndexBits-1:0], line_i};
      strobes_q <= {strobes_q[2*Granules-1:0], strobe};
      operands_q <= {operands_q[OperandBits-1:0], request.atomic, request.is_wide, data_i[127:0]};
      repeats_q <= repeats;
      result <= computed;
      written_q <= result;
    end
  end else begin : g_no_atomics
    assign is_idle_o = 1'b1;
    assign ready_o = 1'b1;
    assign has_result = 1'b0;
    assign result_line = '0;
    assign result_strobe = '0;
    assign result = '0;
    assign is_forwarded = 1'b0;
    assign forwarded = '0;
  end
endmodule
