// The data of a cache or a scratchpad: block RAM of whole lines, which carries out one request a cycle
// and answers it two cycles later. If a line has more than two granules it takes three, since there is no time
// to rotate the line in the cycle in which the RAM gives it.
//
// An atomic operation writes its result in the cycle after its response. Until then another one of the same width goes
// ahead, and gets that result forwarded if it has the same address. A load goes ahead too, and so counts as the
// earlier of the two: no work-item can yet know of the operation. Any other request waits. Whether one waits never
// depends on its address, since comparing addresses would take too much of the cycle.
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
  // The registers between a request and the rotation of its line. The first is the RAM's.
  localparam int ReadStages = Granules > 2 ? 2 : 1;

  logic [LineBits-1:0] lines[Lines];
  // verilator lint_off UNUSEDSIGNAL
  almaif_memory_pkg::request_t request;
  logic [almaif_memory_pkg::MaxLineBytes-1:0] byte_strobe;
  // verilator lint_on UNUSEDSIGNAL
  logic [Granules-1:0] strobe, write_strobe, result_strobe;
  logic [IndexBits-1:0] write_line, result_line;
  logic [LineBits-1:0] write_data, read_line;
  logic [WindowBits-1:0] read_window, store_window;
  logic [almaif_memory_pkg::TagBits-1:0] tag_q;
  logic [63:0] result;
  logic [DataBits-1:0] forwarded;
  logic [5:0] amount, amount_q, store_amount;
  logic [ReadStages-1:0] reading_q;
  logic is_taken, stores, has_result, is_forwarded;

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
  assign stores = HasStores && valid_i && is_idle_o && request.kind == almaif_memory_pkg::Store;

  almaif_rotate #(.Width(Width), .Count(Granules), .Kept(WindowBits / Width)) read_rotate (
      .amount_i(amount_q), .data_i(read_line), .data_o(read_window)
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

  if (ReadStages == 1) begin : g_direct
    assign read_line = line_data_o;
  end else begin : g_registered
    always_ff @(posedge clk_i) if (reading_q[0]) read_line <= line_data_o;
  end
  almaif_delay #(.Width(6 + almaif_memory_pkg::TagBits), .Stages(ReadStages)) reads (
      .clk_i, .step_i(1'b1), .data_i({amount, request.tag}), .data_o({amount_q, tag_q})
  );
  always_ff @(posedge clk_i) begin
    reading_q <= rst_i ? '0 : ReadStages'({reading_q, is_taken});
    response_valid_o <= reading_q[ReadStages-1];
    response_tag_o <= tag_q;
    if (reading_q[ReadStages-1]) response_data_o <= is_forwarded ? forwarded : DataBits'(read_window);
  end

  if (HasAtomics) begin : g_atomics
    // After those of the read, the stages are the response and the result. Index 0 is the first.
    localparam int Stages = ReadStages + 2;

    logic [Stages-1:0] valid_q, repeats, repeats_q;
    logic [Stages*IndexBits-1:0] lines_q;
    logic [Stages*Granules-1:0] strobes_q;
    // The results of the latest cycles, with the newest in the low bits.
    logic [(Stages-1)*64-1:0] results_q;
    logic [63:0] operand, expected, computed;
    logic [3:0] operation;
    logic is_atomic, is_wide, was_wide_q;

    assign is_atomic = request.kind == almaif_memory_pkg::Atomic;
    for (genvar stage = 0; stage < Stages; stage++) begin : g_repeats
      assign repeats[stage] = is_atomic && valid_q[stage] && lines_q[stage*IndexBits+:IndexBits] == line_i
          && strobes_q[stage*Granules+:Granules] == strobe;
    end
    assign ready_o = is_idle_o || request.kind == almaif_memory_pkg::Load
        || (is_atomic && request.is_wide == was_wide_q);

    almaif_delay #(.Width(Stages), .Stages(ReadStages)) repetitions (
        .clk_i, .step_i(1'b1), .data_i(repeats), .data_o(repeats_q)
    );
    assign is_forwarded = repeats_q != '0;
    always_comb begin
      forwarded = '0;
      for (int stage = Stages - 1; stage > 0; stage--) begin
        if (repeats_q[stage]) forwarded = DataBits'(results_q[(stage-1)*64+:64]);
      end
      if (repeats_q[0]) forwarded = DataBits'(computed);
    end

    almaif_delay #(.Width(5 + 128), .Stages(ReadStages + 1)) operands (
        .clk_i, .step_i(1'b1), .data_i({request.atomic, request.is_wide, data_i[127:0]}),
        .data_o({operation, is_wide, expected, operand})
    );
    almaif_atomic_unit unit (
        .operation_i(operation), .is_wide_i(is_wide), .old_i(response_data_o[63:0]), .operand_i(operand),
        .expected_i(expected), .new_o(computed)
    );
    assign has_result = valid_q[Stages-1];
    assign result = results_q[63:0];
    assign result_line = lines_q[(Stages-1)*IndexBits+:IndexBits];
    assign result_strobe = strobes_q[(Stages-1)*Granules+:Granules];

    always_ff @(posedge clk_i) begin
      valid_q <= rst_i ? '0 : {valid_q[Stages-2:0], is_taken && is_atomic};
      is_idle_o <= rst_i || (valid_q[Stages-2:0] == '0 && !(is_taken && is_atomic));
      if (is_taken && is_atomic) was_wide_q <= request.is_wide;
      lines_q <= {lines_q[(Stages-1)*IndexBits-1:0], line_i};
      strobes_q <= {strobes_q[(Stages-1)*Granules-1:0], strobe};
      results_q <= {results_q[(Stages-2)*64-1:0], computed};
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
