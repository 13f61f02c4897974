// On-chip memory for one local, private or constant array of a compiled kernel. Each work-group in flight
// has a part of its own, of group_lines_i lines, which is cleared before the work-group starts.
module almaif_scratchpad #(
    parameter int Ports = 1,
    parameter int Groups = 8,
    // These are as for almaif_line_memory.
    parameter int LineBytes = 64,
    parameter int Lines = 512,
    parameter int Granule = 4,
    parameter int DataBits = 512,
    parameter logic HasStores = 1'b1,
    parameter logic HasAtomics = 1'b0,
    parameter int ContentLines = 0,
    parameter logic [(ContentLines > 0 ? ContentLines : 1)*LineBytes*8-1:0] Contents = '0
) (
    input  logic                                            clk_i,
    input  logic                                            rst_i,
    // One cycle of clear_i starts to clear the part of clear_group_i.
    input  logic                                            clear_i,
    input  logic [                      $clog2(Groups)-1:0] clear_group_i,
    input  logic [                         $clog2(Lines):0] group_lines_i,
    output logic                                            is_clearing_o,
    input  logic [                               Ports-1:0] request_valid_i,
    output logic [                               Ports-1:0] request_ready_o,
    input  logic [Ports*almaif_memory_pkg::RequestBits-1:0] requests_i,
    input  logic [                      Ports*DataBits-1:0] request_data_i,
    output logic                                            response_valid_o,
    output logic [          almaif_memory_pkg::TagBits-1:0] response_tag_o,
    output logic [                            DataBits-1:0] response_data_o
);
  localparam int IndexBits = $clog2(Lines);

  almaif_memory_pkg::request_t request, clearing;
  logic [almaif_memory_pkg::RequestBits-1:0] chosen, request_q;
  logic [DataBits-1:0] data, data_q;
  logic [IndexBits-1:0] line_q, clear_line_q;
  logic [IndexBits:0] clear_left_q;
  logic [LineBytes*8-1:0] unused_line;
  logic is_chosen, valid_q, is_ready, has_room, unused_idle;

  almaif_port_arbiter #(.Ports(Ports), .DataBits(DataBits)) arbiter (
      .clk_i, .rst_i, .valid_i(request_valid_i), .ready_o(request_ready_o), .requests_i,
      .data_i(request_data_i), .valid_o(is_chosen), .ready_i(has_room && !is_clearing_o), .request_o(chosen),
      .data_o(data)
  );
  almaif_line_memory #(
      .LineBytes(LineBytes), .Lines(Lines), .Granule(Granule), .DataBits(DataBits), .HasStores(HasStores),
      .HasAtomics(HasAtomics), .ContentLines(ContentLines), .Contents(Contents)
  ) memory (
      .clk_i, .rst_i, .valid_i(valid_q), .ready_o(is_ready), .line_i(line_q), .request_i(request_q),
      .data_i(data_q), .is_idle_o(unused_idle), .fill_i(1'b0), .fill_line_i(IndexBits'(0)),
      .fill_strobe_i({(LineBytes / Granule) {1'b0}}), .fill_data_i({LineBytes{8'b0}}),
      .line_data_o(unused_line), .response_valid_o, .response_tag_o, .response_data_o
  );

  // A line is cleared by a store whose tag names no lanes, so that the ports ignore its response.
  assign clearing.address = '0;
  assign clearing.shift = '0;
  assign clearing.strobe = {almaif_memory_pkg::MaxLineBytes{1'b1}};
  assign clearing.kind = almaif_memory_pkg::Store;
  assign clearing.atomic = '0;
  assign clearing.is_wide = 1'b0;
  assign clearing.must_fetch = 1'b0;
  assign clearing.tag = '0;

  assign request = chosen;
  assign has_room = !valid_q || is_ready;

  always_ff @(posedge clk_i) begin
    if (has_room) valid_q <= is_chosen || is_clearing_o;
    if (has_room && is_clearing_o) begin
      request_q <= clearing;
      data_q <= '0;
      line_q <= clear_line_q;
      clear_line_q <= clear_line_q + 1'b1;
      clear_left_q <= clear_left_q - 1'b1;
      is_clearing_o <= clear_left_q != (IndexBits + 1)'(1);
    end else if (has_room && is_chosen) begin
      request_q <= request;
      data_q <= data;
      line_q <= IndexBits'(request.address >> $clog2(LineBytes));
    end
    if (clear_i) begin
      clear_line_q <= IndexBits'(32'(clear_group_i) * 32'(group_lines_i));
      clear_left_q <= group_lines_i;
      is_clearing_o <= group_lines_i != '0;
    end
    if (rst_i) begin
      valid_q <= 1'b0;
      is_clearing_o <= 1'b0;
    end
  end
endmodule
