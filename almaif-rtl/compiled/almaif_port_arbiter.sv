// Lets the access ports of one memory take turns, a token at a time.
module almaif_port_arbiter #(
    parameter int Ports = 2,
    parameter int DataBits = 128
) (
    input  logic                                            clk_i,
    input  logic                                            rst_i,
    input  logic [                               Ports-1:0] valid_i,
    output logic [                               Ports-1:0] ready_o,
    input  logic [Ports*almaif_memory_pkg::RequestBits-1:0] requests_i,
    input  logic [                      Ports*DataBits-1:0] data_i,
    output logic                                            valid_o,
    input  logic                                            ready_i,
    output logic [      almaif_memory_pkg::RequestBits-1:0] request_o,
    output logic [                            DataBits-1:0] data_o
);
  localparam int RequestBits = almaif_memory_pkg::RequestBits;

  if (Ports == 1) begin : g_single
    logic unused;

    assign unused = clk_i;
    assign valid_o = valid_i && !rst_i;
    assign ready_o = ready_i;
    assign request_o = requests_i;
    assign data_o = data_i;
  end else begin : g_shared
    logic [$clog2(Ports)-1:0] winner;
    // verilator lint_off UNUSEDSIGNAL
    almaif_memory_pkg::tag_t tag;
    // verilator lint_on UNUSEDSIGNAL
    logic is_granted;

    almaif_arbiter #(.Ports(Ports), .IsRegistered(1'b1)) arbiter (
        .clk_i, .rst_i, .request_i(valid_i), .done_i(ready_i && tag.is_last), .valid_o(is_granted),
        .winner_o(winner)
    );
    // A chain of choices would take twice the LUTs of this sum of products.
    always_comb begin
      request_o = '0;
      data_o = '0;
      for (int port = 0; port < Ports; port++) begin
        request_o = request_o | (32'(winner) == port ? requests_i[port*RequestBits+:RequestBits] : '0);
        data_o = data_o | (32'(winner) == port ? data_i[port*DataBits+:DataBits] : '0);
      end
    end
    assign tag = request_o[almaif_memory_pkg::TagBits-1:0];
    assign valid_o = is_granted && !rst_i;
    assign ready_o = Ports'(ready_i) << winner;
  end
endmodule
