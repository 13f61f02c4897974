// Takes a datapath's strided requests, and lists their rows. docs/new-kernel.md describes the requests.
//
// Ports:
//   base_i            The address of the buffer, whose elements have Size bytes.
//   valid_i to stride_i  A request. One with no rows or no elements is dropped.
//   row_*             A row: its address, and its number of elements less one.
//   idle_o            No request is inside.
//
// Timing: it gives one row a cycle, four cycles after the request at the earliest. ready_o is a register.
module almaif_rows #(
    parameter int Size = 4
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    input  logic                                valid_i,
    output logic                                ready_o,
    input  logic [                        31:0] offset_i,
    input  logic [                        31:0] count_i,
    input  logic [                        31:0] rows_i,
    input  logic [                        31:0] stride_i,
    output logic                                row_valid_o,
    input  logic                                row_ready_i,
    output logic [almaif_pkg::AddressWidth-1:0] row_address_o,
    output logic [                        31:0] row_length_o,
    output logic                                idle_o
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;

  // The next request, and what remains of the current one.
  logic [31:0] offset, count, rows, stride, offset_q, count_q, rows_q, stride_q, length_q;
  logic [AddressWidth-1:0] address_q;
  logic has_next, has_request_q, is_last_q, has_row_q, is_free, step;

  almaif_skid #(.Width(128)) requests (
      .clk_i, .rst_i, .in_valid_i(valid_i), .in_ready_o(ready_o), .in_data_i({offset_i, count_i, rows_i, stride_i}),
      .out_valid_o(has_next), .out_ready_i(step && is_free), .out_data_o({offset, count, rows, stride})
  );
  almaif_skid #(.Width(AddressWidth + 32)) results (
      .clk_i, .rst_i, .in_valid_i(has_row_q), .in_ready_o(step), .in_data_i({address_q, length_q}),
      .out_valid_o(row_valid_o), .out_ready_i(row_ready_i), .out_data_o({row_address_o, row_length_o})
  );

  assign is_free = !has_request_q || is_last_q;
  assign idle_o = !has_next && !has_request_q && !has_row_q && !row_valid_o;

  always_ff @(posedge clk_i) begin
    if (step) begin
      if (is_free) begin
        has_request_q <= has_next && rows != '0 && count != '0;
        {offset_q, count_q, rows_q, stride_q} <= {offset, count, rows, stride};
        is_last_q <= rows == 32'd1;
      end else begin
        offset_q <= offset_q + stride_q;
        rows_q <= rows_q - 1'b1;
        is_last_q <= rows_q == 32'd2;
      end
      has_row_q <= has_request_q;
      address_q <= base_i + (AddressWidth'(offset_q) << $clog2(Size));
      length_q <= count_q - 1'b1;
    end
    if (rst_i) {has_request_q, has_row_q} <= '0;
  end
endmodule
